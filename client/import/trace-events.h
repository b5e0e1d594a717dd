/* A trace.dat's records as events, read with libtracecmd. */
#pragma once

#include "client/import/foreign.h"

PfForeign *pf_trace_events_open(int fd, GError **error);
