/* One frame's registers, and the copy of the stack from which its caller's are recovered. */
#pragma once

#include "common/fault.h"
#include "daemon/helper/rule.h"

typedef struct {
	const PfStackCopy *copy;
	const PfArchitecture *architecture;
	uint64_t registers[PF_MOST_REGISTERS + 1]; /* by DWARF's numbers, with the ip last */
	uint32_t unknown;			   /* a bit for each that could not be recovered */
	/* Why the last read or rule failed. */
	PfStackEnd failure;
} PfFrame;

/* The innermost frame. It borrows `copy`, whose machine must not be PF_MACHINE_NONE. */
PfFrame pf_frame_from_copy(const PfStackCopy *copy);

/* These set `failure` when they fail. */
bool pf_frame_register(PfFrame *frame, uint64_t number, uint64_t *value);
bool pf_frame_read(PfFrame *frame, uint64_t address, uint64_t *word);
