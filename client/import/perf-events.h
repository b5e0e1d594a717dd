/* A perf.data's records as events. */
#pragma once

#include "client/import/foreign.h"

PfForeign *pf_perf_events_open(int fd, GError **error);
