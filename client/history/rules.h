/* From what is known of one page to the reason for its fault. doc/reasons.md has the evidence. */
#pragma once

#include "client/history/memory.h"

/* The page as it was just before the fault. */
typedef struct {
	uint8_t state;
	const PfPageBlock *block;
	const PfMappedRange *range; /* NULL if the log has no mapping there */
	bool is_child;
	bool has_changes; /* the log has forks and releases; the first release's does not */
} PfPageHistory;

/* Sets the fault's `reason` and `released_by`. */
void pf_find_reason(PfFault *fault, const PfPageHistory *page);
