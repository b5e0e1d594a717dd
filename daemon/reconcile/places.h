/* Addresses and callchains turned into places, with the mappings of the moment. */
#pragma once

#include "common/fault.h"
#include "daemon/reconcile/space.h"

/* The function that holds a kernel address: borrowed, and never NULL. */
typedef PfObject *(*PfKernelLookup)(uint64_t address, uint64_t *offset, void *data);

typedef struct {
	PfKernelLookup lookup;
	void *data;
} PfKernelNames;

/* Each result holds a reference to its object. `region` and `space` may be NULL. */
PfPlace pf_place_in_region(const PfRegion *region, uint64_t address);
PfPlace pf_place_in_space(PfSpace *space, uint64_t address);
PfPlace pf_place_in_kernel(const PfKernelNames *kernel, uint64_t address);

/* NULL for an empty callchain. A user frame at or above `user_limit` ends it. */
PfStack *pf_stack_from_callchain(const PfFaultEvent *fault, PfSpace *space,
				 const PfKernelNames *kernel, uint64_t user_limit);
