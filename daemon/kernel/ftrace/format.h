/* The formats of this kernel's tracepoints, read from tracefs. */
#pragma once

#include "daemon/kernel/perf/record.h"

/*
 * Mounts tracefs if need be. Fails with PF_ERROR_UNSUPPORTED, and the reason, if this kernel
 * cannot trace page faults. `kprobe` is the event that replaces their tracepoints, or NULL.
 */
PfTraceFormats *pf_trace_formats_load(const char *kprobe, GError **error);

/* Mounts tracefs if need be, and checks that it may be used. */
bool pf_tracefs_check(GError **error);

/* False if this kernel lacks that tracepoint. */
bool pf_trace_find_cgroup_moves(PfMoveTracepoint *moves);
