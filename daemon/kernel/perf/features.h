/*
 * The parts of perf_event_open that Linux 5.10 lacks. Distributions add them to old kernels, so the
 * kernel is asked and its version is not.
 */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

typedef enum {
	PF_PERF_PAGE_SIZES,	/* PERF_SAMPLE_DATA_PAGE_SIZE, from Linux 5.11 */
	PF_PERF_REMOVE_ON_EXEC, /* from 5.13 */
	PF_PERF_LOST_COUNTS,	/* PERF_FORMAT_LOST, from 6.0 */
	PF_PERF_FEATURE_COUNT,
} PfPerfFeature;

/* False only if the kernel has refused the feature. Any other failure is left to the real event. */
bool pf_perf_has(PfPerfFeature feature);
void pf_perf_request(struct perf_event_attr *attr, PfPerfFeature feature);
