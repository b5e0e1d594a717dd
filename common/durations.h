/* The lengths of any number of calls, in fixed memory. */
#pragma once

#include "common/fault.h"
#include "common/json.h"

enum {
	PF_SLOWEST = 5,
};

typedef struct {
	int64_t duration_ns;
	int64_t time_ns; /* of its start, since the capture's */
	uint32_t pid;
	uint32_t tid;
	char comm[PF_COMM_SIZE];
} PfTimedCall;

typedef struct PfDurations PfDurations;

PfDurations *pf_durations_new(void);
void pf_durations_free(PfDurations *durations);
void pf_durations_add(PfDurations *durations, const PfTimedCall *call);
void pf_durations_merge(PfDurations *durations, const PfDurations *more);
int64_t pf_durations_count(const PfDurations *durations);
/* By nearest rank; exact below 512 ns, and within 0.2% above. PF_UNKNOWN if there are none. */
int64_t pf_durations_percentile(const PfDurations *durations, int64_t percent);

/* Sets calls, total_ns, min_ns, p50_ns, p99_ns, max_ns, buckets and slowest: see doc/json.md. */
void pf_durations_to_json(const PfDurations *durations, json_object *json);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfDurations, pf_durations_free)
