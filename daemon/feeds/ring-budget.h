/*
 * The size of each of a capture's rings, and whether they all fit. The kernel does not refuse a
 * ring that is too large: it kills processes to make room. So this is settled before any is made.
 */
#pragma once

#include "daemon/base/ring.h"
#include "daemon/feeds/request.h"

typedef struct {
	int64_t bytes[PF_STREAM_COUNT]; /* on each CPU; 0 where the capture has no such ring */
} PfRingPlan;

PfRingPlan pf_ring_plan(const PfOptions *options, int64_t buffer_bytes);
/* The bytes that a capture's rings take on a machine with so many online and offline CPUs. */
int64_t pf_ring_memory(const PfOptions *options, int64_t buffer_bytes, int64_t online,
		       int64_t offline);

/* The memory set aside for one capture's rings. */
typedef struct PfRingBudget PfRingBudget;

/* The error gives the sizes, and a --buffer-size that would fit. */
PfRingBudget *pf_ring_budget_new(const PfRequest *request, GError **error);
/* Says that the rings now exist, so that the kernel's own figures include them. */
void pf_ring_budget_spent(PfRingBudget *budget);
/* Call this after the rings have been freed. Accepts NULL. */
void pf_ring_budget_free(PfRingBudget *budget);
