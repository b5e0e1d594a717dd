/* The tracepoints that a capture takes, and their records decoded by the kernel's format files. */
#pragma once

#include <glib.h>
#include <stddef.h>

#include "daemon/kernel/perf/record.h"

typedef struct PfTraceFormats PfTraceFormats;

/*
 * Mounts tracefs if need be. Fails with PF_ERROR_UNSUPPORTED, and the reason, if this kernel
 * cannot trace page faults.
 */
PfTraceFormats *pf_trace_formats_load(GError **error);
void pf_trace_formats_free(PfTraceFormats *formats);

/* Mounts tracefs if need be, and checks that it may be used. */
bool pf_tracefs_check(GError **error);

/* These fire often, and outside faults too, so a capture takes them only if it asks. */
#define PF_TRACE_PAGE_ALLOCATED "kmem/mm_page_alloc"
#define PF_TRACE_PAGE_FREED "kmem/mm_page_free"
#define PF_TRACE_PAGE_CACHED "filemap/mm_filemap_add_to_page_cache"

/* Whether this kernel has "system/event", with the fields that are needed. */
bool pf_trace_formats_has(const PfTraceFormats *formats, const char *event);
/* The tracepoints that every capture takes and this kernel has, as "system/event". Borrowed. */
const char *const *pf_trace_formats_events(const PfTraceFormats *formats);
/* What perf needs to sample the two fault tracepoints. */
PfFaultTracepoints pf_trace_formats_faults(const PfTraceFormats *formats);
/* False if this kernel lacks that tracepoint. */
bool pf_trace_find_cgroup_moves(PfMoveTracepoint *moves);
/* The filter that keeps one of them from flooding the ring, or NULL. The caller owns it. */
char *pf_trace_event_filter(const char *event);
/* False for a record that says nothing of interest. Sets neither time nor CPU. */
bool pf_trace_decode(const PfTraceFormats *formats, const void *record, size_t size,
		     PfEvent *event);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfTraceFormats, pf_trace_formats_free)
