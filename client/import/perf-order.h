/*
 * A perf.data's records by time. perf writes one CPU's ring after another's, in rounds. When a
 * round ends, nothing can still come that is older than the end of the round before it.
 */
#pragma once

#include "client/import/perf-sample.h"

typedef struct PfPerfOrder PfPerfOrder;

/* Borrows the file. */
PfPerfOrder *pf_perf_order_new(PfPerfFile *file);
void pf_perf_order_free(PfPerfOrder *order);

/*
 * Both results are valid until the next call. A sample has only its header, as the rest is in
 * `fields`. NULL at the end, or with `error` set.
 */
const struct perf_event_header *pf_perf_order_next(PfPerfOrder *order, const PfPerfFields **fields,
						   GError **error);
