/* The call chain in one of perf's samples. */
#pragma once

#include <linux/perf_event.h>

#include "common/core/event.h"

/* Reads one mode's frames if their marker stands at `*at`, and moves `*at` past them. */
static inline PfCallChain pf_callchain_take(const uint64_t **at, const uint64_t *end,
					    uint64_t marker, uint64_t address_limit)
{
	if (*at == end || **at != marker)
		return (PfCallChain){ 0 };

	PfCallChain chain = { .addresses = ++*at };

	for (; *at < end && **at < address_limit; ++*at)
		chain.count++;
	return chain;
}

/*
 * perf's callchain is a count and that many words: the kernel's frames and then the user's, each
 * after a marker. The user's come from the target's memory, so a marker among them means nothing.
 */
static inline void pf_callchain_split(const uint64_t *callchain, uint64_t user_limit,
				      PfFaultEvent *fault)
{
	const uint64_t *at = callchain + 1, *end = at + callchain[0];

	fault->kernel_chain = pf_callchain_take(&at, end, (uint64_t)PERF_CONTEXT_KERNEL,
						(uint64_t)PERF_CONTEXT_MAX);
	fault->user_chain = pf_callchain_take(&at, end, (uint64_t)PERF_CONTEXT_USER, user_limit);
}
