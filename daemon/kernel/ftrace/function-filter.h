/* The function tracer behind -l. */
#pragma once

#include "daemon/kernel/ftrace/tracer.h"

/* Fails, with the reason, where the kernel has no function tracer or refuses it. */
bool pf_function_tracer_check(GError **error);

/*
 * Fills the instance's filter from glob patterns, each of which must match. Returns the names of
 * the functions, which the caller owns.
 */
char **pf_function_filter_set(PfTracer *tracer, const char *const *patterns, GError **error);
/* Only after the filter and the pids: without them the kernel would trace everything. */
bool pf_function_tracer_enable(PfTracer *tracer, GError **error);
