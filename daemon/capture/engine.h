/*
 * The kernel-facing half of a capture: rings in, a summary out. There is one engine for faults and
 * one for scopes; this is what they share. An engine stays in its capture's thread.
 */
#pragma once

#include "common/summary.h"
#include "daemon/base/quota.h"
#include "daemon/capture/merge.h"
#include "daemon/capture/ring-budget.h"
#include "daemon/kernel/perf/side.h"
#include "daemon/kernel/proc/process.h"
#include "daemon/kernel/proc/rights.h"
#include "daemon/reconcile/tasks.h"

/* What was asked for, and by whom. */
typedef struct {
	int64_t id;
	PfOwner owner;
	PfProcess *target;
	bool launched; /* the target waits at a gate before its exec */
	char **argv;
	PfOptions options;
	int64_t buffer_bytes;
	int binary_fd; /* the file of a user function, or -1 */
	int log_fd;    /* where faults are recorded, or -1 */
	PfQuota *quota;
	int cancelled; /* set atomically once the capture has been asked to stop */
} PfRequest;

typedef struct PfEngine PfEngine;

typedef struct {
	size_t size;
	/* After a failure, `clear` undoes what was done. */
	bool (*arm)(PfEngine *engine, GError **error);
	PfEventFunc feed;
	/* Between drains. `thorough`: a summary is about to be taken. True if work is left over. */
	bool (*tend)(PfEngine *engine, bool thorough);
	void (*stop)(PfEngine *engine);
	void (*summarize)(PfEngine *engine, PfSummary *summary);
	/* The rings have been closed by then. */
	void (*clear)(PfEngine *engine);
} PfEngineClass;

/* What a waiting client is shown. */
typedef struct {
	int64_t ftrace;
	int64_t perf;
	int64_t calls;
} PfProgress;

struct PfEngine {
	const PfEngineClass *class;
	const PfRequest *request;
	PfRingPlan plan;
	PfRingBudget *budget;
	GPtrArray *rings;
	PfMerge *merge;
	PfTasks *tasks;
	PfPerfSide *perf;
	int64_t origin_ns;
	int64_t stopped_ns; /* 0 while it runs */
	bool must_stop;	    /* `tend` has found that going on would do harm */
	int64_t log_bytes;  /* taken from the owner's disk quota, and not given back here */
	PfProgress progress;
	int64_t held[PF_RESOURCE_COUNT];
};

PfEngine *pf_engine_new(const PfEngineClass *class, const PfRequest *request);
void pf_engine_free(PfEngine *engine);

/* Sets memory aside for the rings, and runs the class's `arm`. */
bool pf_engine_arm(PfEngine *engine, GError **error);
/* Fails once the capture has been asked to stop. For use between the slow steps of arming. */
bool pf_engine_check_wanted(const PfEngine *engine, GError **error);
/* From the owner's quota, until the engine is freed. Also fails if it is no longer wanted. */
bool pf_engine_take(PfEngine *engine, PfResource resource, int64_t amount, GError **error);
/* Opens the perf rings of the plan. It fills in `launched` and `ring_bytes` of `setup`. */
bool pf_engine_open_perf(PfEngine *engine, PfPerfSetup setup, GError **error);
/* Feeds all that has happened so far. Returns whether there was anything. */
bool pf_engine_drain(PfEngine *engine);
/* Turns perf off and feeds the last events. Returns the page-fault totals that go with them. */
PfPerfTotals pf_engine_stop_perf(PfEngine *engine);
/* Adds the duration, the thread time and what was left running, given the state and the losses. */
void pf_engine_summarize_run(const PfEngine *engine, PfSummary *summary);
