/*
 * Wakes the rules when a process gets a name or a cgroup is made. The kernel tells of both, so
 * nothing runs while nothing happens.
 */
#pragma once

#include <stdbool.h>
#include <systemd/sd-event.h>

#include "daemon/kernel/perf/execs.h"

typedef struct {
	/* `execs` holds PfExec, and `lost` counts the records that the kernel dropped. */
	void (*execs)(const GArray *execs, int64_t lost, void *data);
	void (*cgroups)(void *data);
	void *data;
} PfLookoutSink;

typedef struct PfLookout PfLookout;

PfLookout *pf_lookout_new(sd_event *loop, const PfLookoutSink *sink);
void pf_lookout_free(PfLookout *lookout);
/* Each of these holds kernel objects only while it is wanted. */
bool pf_lookout_want_execs(PfLookout *lookout, bool wanted, GError **error);
bool pf_lookout_want_cgroups(PfLookout *lookout, bool wanted, GError **error);
