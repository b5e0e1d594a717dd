/* A trace.dat's records as events, read with libtracecmd. */
#pragma once

#include "client/import/foreign.h"

/* Whether the library can read the whole file. Only then is it safe to open. */
bool pf_trace_events_try(int fd, GError **error);
PfForeign *pf_trace_events_open(int fd, GError **error);
