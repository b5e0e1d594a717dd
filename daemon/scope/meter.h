/*
 * Pairs each entry into a scope with its own return, and adds up what the counters did between.
 * Like the reconciler, it takes events in time order and makes no system call.
 *
 * Each sample has all of one CPU's counters, and one comes at every entry, return and context
 * switch. So the rise since that CPU's last sample belongs to the sampled thread alone.
 */
#pragma once

#include "common/durations.h"
#include "common/options.h"
#include "daemon/reconcile/tasks.h"

typedef struct {
	bool launched; /* count from the root's exec */
	bool nests;    /* a system call does not */
	bool restricted;
	uint32_t cpus;
	uint32_t counters;
	uint32_t fault_counters; /* a bit for each that a fault on the [uprobes] page raises */
	int64_t origin_ns;
} PfMeterSetup;

typedef struct {
	PfDurations *durations;
	int64_t inside[PF_MAX_COUNTERS]; /* over the outermost calls that returned */
	int64_t samples;
	int64_t entries;      /* by the target, also outside the window */
	int64_t unfinished;   /* entered, and never returned */
	int64_t unmatched;    /* returned, and never entered */
	int64_t broken;	      /* under way while samples were lost */
	int64_t probe_faults; /* left out of `inside` */
	bool detached;
} PfMeterResult;

typedef struct PfMeter PfMeter;

/* Borrows `tasks`, and keeps it up to date. */
PfMeter *pf_meter_new(const PfMeterSetup *setup, PfTasks *tasks);
void pf_meter_free(PfMeter *meter);

/* Only calls within the window count. It is empty at first. */
void pf_meter_set_window(PfMeter *meter, int64_t from_ns, int64_t until_ns);
/* A PfEventFunc. */
void pf_meter_feed(const PfEvent *event, void *data);
const PfMeterResult *pf_meter_result(const PfMeter *meter);
/* Calls entered and not yet returned. */
int64_t pf_meter_open_calls(const PfMeter *meter);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfMeter, pf_meter_free)
