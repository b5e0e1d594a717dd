/*
 * The default report. In one pass, it groups the faults by process, kind, memory and code. Each of
 * these groupings is called a side.
 */
#pragma once

#include "client/analysis/groups.h"

typedef enum {
	PF_SIDE_PROCESS,
	PF_SIDE_KIND,
	PF_SIDE_MEMORY,
	PF_SIDE_CODE,
	PF_SIDE_COUNT,
} PfSide;

/* Counts how many stacks reach the start of their thread. To begin, zero it and set `symbols`. */
typedef struct {
	PfSymbols *symbols;
	int64_t taken;
	int64_t cut_short;
	int64_t observer;	/* faults that our own stack walks took */
	int64_t other_profiler; /* faults that another tool's walks took */
} PfStackQuality;

typedef struct {
	PfGroups *sides[PF_SIDE_COUNT];
	PfStackQuality stacks;
	int64_t repeats; /* faults on a page that had faulted before in that address space */

	GHashTable *pages;
	struct PfPageRun *recent_run;
} PfOverview;

PfOverview *pf_overview_new(PfSymbols *symbols);
void pf_overview_free(PfOverview *overview);
/* A PfFaultFunc. */
void pf_overview_add(const PfFault *fault, void *data);
const char *pf_side_title(PfSide side);

void pf_stack_quality_add(PfStackQuality *quality, const PfFault *fault);
/* NULL if no stack was taken. */
char *pf_stack_quality_sentence(const PfStackQuality *quality);
/* Says that another tool's stack walks took `faults` faults. Returns NULL if they took none. */
char *pf_other_profiler_sentence(int64_t faults);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfOverview, pf_overview_free)
