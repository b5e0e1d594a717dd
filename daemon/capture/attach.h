/* Gets both sides onto every thread of a process that may be starting more all the while. */
#pragma once

#include "daemon/capture/engine.h"
#include "daemon/kernel/ftrace/tracer.h"

/* Lists the target's threads in the pid filters. */
bool pf_attach_ftrace(PfEngine *engine, PfTracer *tracer, GError **error);
/*
 * Opens perf on each thread that has not inherited it, and tells the engine of the thread and its
 * mappings. `filter`, if not NULL, knows of children forked since pf_attach_ftrace.
 */
bool pf_attach_perf(PfEngine *engine, const PfTracer *filter, GError **error);
