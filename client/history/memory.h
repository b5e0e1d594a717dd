/* The history of one address space, as the log's changes shape it. */
#pragma once

#include "client/history/pages.h"
#include "client/history/ranges.h"

typedef struct {
	PfRanges *ranges;
	PfPages *pages;
	unsigned page_shift;
	bool is_child; /* a fork made it */
} PfMemory;

PfMemory *pf_memory_new(unsigned page_shift);
PfMemory *pf_memory_fork(PfMemory *parent);
void pf_memory_free(PfMemory *memory);

/* Takes a change of a range. */
void pf_memory_change(PfMemory *memory, const PfChange *change);
/* After a loss, anything may have happened to any page. */
void pf_memory_forget(PfMemory *memory);

/* Whether it is the process's own memory, with no file behind it. */
static inline bool pf_mapping_is_private_anonymous(const PfMapping *mapping)
{
	return mapping->backing == PF_BACKING_ANONYMOUS && !mapping->shared;
}
