/*
 * The two tracepoints at a scope's entry and return. A probe is defined in tracefs and opened as a
 * tracepoint, because an inherited kprobe or uprobe PMU event would make the target's forks fail.
 */
#pragma once

#include "common/options.h"

typedef struct {
	PfScope scope;
	const char *name;
	int file_fd; /* these two are for a user function */
	uint64_t offset;
} PfProbeSite;

typedef struct {
	uint64_t enter_id;
	uint64_t exit_id;

	/* Private to probes.c. */
	char *prefix;
	unsigned defined;
} PfProbes;

/* `label` tells one capture's pairs apart. */
PfProbes *pf_probes_new(int64_t capture_id, const char *label, const PfProbeSite *site,
			GError **error);
/* After every perf event on them has been closed. */
void pf_probes_free(PfProbes *probes);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfProbes, pf_probes_free)
