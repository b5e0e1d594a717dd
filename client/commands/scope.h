/* What latency and stat share: a capture with a scope, and the lines around its result. */
#pragma once

#include "client/target/source.h"

/* Returns the daemon's result, borrowed from the source. */
json_object *pf_scope_run(PfArguments *arguments, PfSource *source, int *status, GError **error);
/* The same, from a source that has run. */
json_object *pf_scope_result(const PfSource *source, GError **error);
/* "200 calls of the system call read" */
char *pf_scope_describe(const PfSummary *summary, const json_object *result);
/* What the numbers leave out, if anything. */
void pf_scope_print_notes(PfOutput *output, const json_object *result);
/* With the version and the capture, and without the keys in `left_out`. */
void pf_scope_print_json(PfOutput *output, const PfSummary *summary, json_object *result,
			 const char *const *left_out);
