/* One CPU's ftrace ring, read a page at a time from trace_pipe_raw. */
#pragma once

#include "daemon/base/ring.h"
#include "daemon/kernel/ftrace/format.h"

struct tracefs_instance;

/* Borrows the instance and the formats. The instance cannot be removed while the ring is open. */
PfRing *pf_trace_ring_new(struct tracefs_instance *instance, const PfTraceFormats *formats,
			  uint32_t cpu, GError **error);
/* Events overwritten or dropped on that CPU so far. */
int64_t pf_trace_ring_lost(struct tracefs_instance *instance, uint32_t cpu);
