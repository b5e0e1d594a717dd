/*
 * With huge pages or fault-around, one fault maps many pages, so faults come a fixed distance (a
 * stride) apart. These counts only decide whether pfctl prints a note about that.
 */
#pragma once

#include "common/core/feed.h"

typedef struct {
	int64_t huge;	/* anonymous faults one huge page after the last */
	int64_t around; /* cached file reads one fault-around window after the last */
} PfStrides;

/* The pages of one thread's last faults of each kind. It starts zeroed. */
typedef struct {
	uint64_t anonymous;
	uint64_t cached;
} PfStrideState;

static inline void pf_strides_add(PfStrides *strides, PfStrideState *last, PfKind kind,
				  uint64_t address, PfPageSizes pages)
{
	const uint64_t window = 65536, page = address & ~(pages.base_bytes - 1);

	if (kind == PF_KIND_ANONYMOUS) {
		strides->huge += page == last->anonymous + pages.huge_bytes;
		last->anonymous = page;
	} else if (kind == PF_KIND_PAGE_CACHE) {
		strides->around += page == last->cached + window;
		last->cached = page;
	}
}
