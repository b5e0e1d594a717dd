#include "daemon/reconcile/places.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>

PfPlace pf_place_in_region(const PfRegion *region, uint64_t address)
{
	if (!region)
		return (PfPlace){ address, address, NULL };
	return (PfPlace){ address, address - region->start + region->offset,
			  pf_object_ref(region->object) };
}

PfPlace pf_place_in_space(PfSpace *space, uint64_t address)
{
	return pf_place_in_region(space ? pf_space_find(space, address) : NULL, address);
}

PfPlace pf_place_in_kernel(const PfKernelNames *kernel, uint64_t address)
{
	PfPlace place = { 0 };

	place.object = pf_object_ref(kernel->lookup(address, &place.offset, kernel->data));
	return place;
}

PfStack *pf_stack_from_callchain(const PfFaultEvent *fault, PfSpace *space,
				 const PfKernelNames *kernel, uint64_t user_limit)
{
	PfPlace frames[PF_MAX_FRAMES];
	uint32_t depth = 0;
	bool in_kernel = false;
	uint64_t back = 0;

	for (uint32_t i = 0; i < fault->depth && depth < PF_MAX_FRAMES; i++) {
		const uint64_t frame = fault->frames[i];

		if (frame >= (uint64_t)PERF_CONTEXT_MAX) {
			in_kernel = frame == (uint64_t)PERF_CONTEXT_KERNEL;
			back = 0;
			continue;
		}
		if (!in_kernel && frame >= user_limit)
			break;

		/* A return address can lie past its function's end; the call itself cannot. */
		const PfRegion *region =
			space && !in_kernel ? pf_space_find(space, frame - back) : NULL;

		/* From the first caller that is not code, the walk has only read garbage. */
		if (!in_kernel && back && !(region && (region->prot & PROT_EXEC)))
			break;
		frames[depth++] = in_kernel ? pf_place_in_kernel(kernel, frame - back)
					    : pf_place_in_region(region, frame - back);
		back = 1;
	}
	if (!depth)
		return NULL;

	PfStack *stack = pf_stack_new(depth);

	memcpy(stack->frames, frames, depth * sizeof(*frames));
	return stack;
}
