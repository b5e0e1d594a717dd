/* Counts the calls of -l functions, and sorts them by the fault that each belongs to. */
#pragma once

#include "common/core/places.h"
#include "common/summary.h"

typedef struct PfCalls PfCalls;

/* The functions called so far within one thread's current fault. Zeroed is empty. */
typedef struct {
	GPtrArray *rows;
} PfCallsInFault;

PfCalls *pf_calls_new(const PfKernelNames *kernel);
void pf_calls_free(PfCalls *calls);

/* Gives a function its row even if it is never called. */
void pf_calls_expect(PfCalls *calls, const char *name);
/* Whether this call proves that no hardware fault is under way, as get_user_pages' does. */
bool pf_calls_is_outside_fault(const PfCalls *calls, const PfEvent *event);
/* `in_fault` is NULL for a call outside any fault. */
void pf_calls_add(PfCalls *calls, const PfEvent *event, bool first_thread,
		  PfCallsInFault *in_fault);
void pf_calls_add_other_task(PfCalls *calls, const PfEvent *event);
/* Appends PfFunctionRow, by name. */
void pf_calls_export(const PfCalls *calls, GArray *rows);

void pf_calls_in_fault_clear(PfCallsInFault *in_fault);
