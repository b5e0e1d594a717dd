/* The rules: from what is known about one fault to its cause, outcome and kind. */
#pragma once

#include "common/core/pending.h"

/*
 * Dropped records of one stream. A gap is announced as it begins, so one overlaps the time from
 * T to now exactly if `until_ns` >= T.
 */
typedef struct {
	int64_t until_ns;
	int64_t records;
	int64_t claimed;
	int64_t claimed_by_user;
} PfLoss;

/* What holds for the whole capture. Times are those of the events. */
typedef struct {
	PfSight sight;
	bool mappings_dropped;
	int64_t armed_ns;   /* both sides are on from here... */
	int64_t stopped_ns; /* ...to here */
	PfLoss loss[PF_STREAM_COUNT];
} PfEvidence;

/* A thread's past faults. */
typedef struct {
	int64_t last_fault_ns;
	bool traced; /* ever */
} PfHistory;

/*
 * Whose stack walk a traced fault is, or PF_CAUSE_NONE. `open` is the fault that the thread was in,
 * or NULL.
 */
PfCause pf_cause_of_stack_walk(const PfEvidence *evidence, const PfEvent *event, PfPending *open);
/* Whether a walk at that time is for the sample of `open`, which has one faulting walk at most. */
bool pf_claim_own_walk(const PfEvidence *evidence, PfPending *open, int64_t time_ns);
/* Why a traced fault cannot get a sample, or PF_CAUSE_NONE if one may follow. */
PfCause pf_cause_when_traced(const PfThread *thread, const PfFaultEvent *fault, bool before_exec,
			     PfCause stack_walk);
/* Why none followed after all. `cut_off`: the capture stopped while the thread was running. */
PfCause pf_cause_without_sample(PfEvidence *evidence, PfThread *thread, const PfPending *pending,
				bool cut_off);
PfCause pf_cause_without_trace(PfEvidence *evidence, const PfThread *thread,
			       const PfHistory *history, int64_t time_ns);

/* For a fault that no record ended. */
PfOutcome pf_infer_outcome(const PfEvidence *evidence, const PfPending *pending, bool cut_off);
PfKind pf_infer_kind(const PfEvidence *evidence, const PfPending *pending);
