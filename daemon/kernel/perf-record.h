/* perf ring records turned into events. The layouts here and the attributes must agree. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/reconcile/event.h"

/* Every event in a stream's ring is opened with these. */
uint64_t pf_perf_sample_type(PfStream stream, bool stacks);
#define PF_PERF_GROUP_FORMAT                                                                       \
	(PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

typedef struct {
	PfStream stream;
	bool stacks;
	char build_id[41]; /* holds the last event's */
} PfPerfDecoder;

/*
 * `record` is aligned to 8 bytes, and as long as its header says. False for a record that is of no
 * interest or malformed. Sets no CPU and no wall time; a gap's `records` are this record's own.
 */
bool pf_perf_decode(PfPerfDecoder *decoder, const struct perf_event_header *record, PfEvent *event);
