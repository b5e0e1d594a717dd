/*
 * The kprobe that stands in for the page fault tracepoints. Its definition is global, so it is
 * named after its capture, and the sweep for leftovers knows it. It costs nothing until an instance
 * or a perf event enables it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct PfFaultProbe PfFaultProbe;

/* Whether tracefs can be read, and has no page fault tracepoints. */
bool pf_fault_probe_is_needed(void);

/* PF_ERROR_UNSUPPORTED means that this kernel has no ftrace side. */
PfFaultProbe *pf_fault_probe_new(int64_t capture_id, GError **error);
/* Call this after its instance and its perf events have gone. Accepts NULL. */
void pf_fault_probe_free(PfFaultProbe *probe);
/* As "system/event", or NULL if `probe` is. Borrowed. */
const char *pf_fault_probe_event(const PfFaultProbe *probe);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfFaultProbe, pf_fault_probe_free)
