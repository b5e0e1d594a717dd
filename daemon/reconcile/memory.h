/* Follows the records and system calls that change an address space. */
#pragma once

#include "daemon/reconcile/space.h"

/* The call that a thread is in, kept until its result is known. Starts zeroed. */
typedef struct {
	PfRegion remapping;
	PfMapEvent remap;
} PfMemoryCall;

void pf_memory_call_clear(PfMemoryCall *call);
/* Takes one thread's memory events, in time order. */
void pf_memory_apply(PfSpace *space, PfMemoryCall *call, const PfEvent *event);
