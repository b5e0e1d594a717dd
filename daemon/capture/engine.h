/*
 * An engine connects feeds to the core, and the core's records to their tallies and the log. There
 * is one for faults and one for calls. It stays in its capture's thread.
 */
#pragma once

#include "daemon/feeds/process-feed.h"

/* What a capture has read and written so far. */
typedef struct {
	int64_t ftrace;
	int64_t perf;
	int64_t calls;
	int64_t log_bytes; /* taken from the owner's disk quota, and not given back here */
} PfProgress;

typedef struct {
	/* Returns the `engine` for the other functions. It borrows `process`. */
	void *(*create)(PfProcessFeed *process);
	bool (*arm)(void *engine, GError **error);
	/*
	 * Does the work that waits on time rather than on an event, or with `everything` all of it.
	 * Returns whether some is left. May be NULL.
	 */
	bool (*catch_up)(void *engine, bool everything);
	/* Whether going on would do harm. May be NULL. */
	bool (*must_stop)(void *engine);
	void (*stop)(void *engine);
	PfProgress (*progress)(const void *engine);
	/* Fills in all but the subject and the run. */
	void (*summarize)(const void *engine, PfSummary *summary);
	/* The process feed has been closed by then. */
	void (*free)(void *engine);
} PfEngineClass;

extern const PfEngineClass pf_fault_engine_class;
extern const PfEngineClass pf_call_engine_class;
