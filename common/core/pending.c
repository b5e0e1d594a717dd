#include "common/core/pending.h"

#include <string.h>

#include "common/units.h"

void pf_slot_locate(PfSlot *slot, PfSpace *space)
{
	const PfRegion *region = space ? pf_space_find(space, slot->address) : NULL;

	slot->fault.data = pf_place_in_region(region, slot->address);
	if (!region)
		return;
	slot->mapped = true;
	slot->shared = region->shared;
	slot->hugetlb = region->hugetlb;
	slot->userfaultfd = pf_space_has_userfaultfd(space);
	slot->prot = region->prot;
	slot->backing = region->backing;
}

void pf_slot_begin(PfSlot *slot, const PfEvent *event, const PfThread *thread,
		   const PfKernelNames *kernel, int64_t origin_ns)
{
	PfFault *fault = &slot->fault;

	slot->address = event->fault.address;
	slot->ip = event->fault.ip;
	slot->kernel_address = event->fault.kernel_address;
	slot->kernel_ip = event->fault.kernel_ip;
	slot->began_ns = event->time_ns;
	slot->watched = pf_thread_is_watched(thread);
	pf_slot_locate(slot, thread->space);

	/* With -a, other tasks fault while a command still waits at its gate. */
	fault->time_ns = origin_ns ? MAX(event->time_ns - origin_ns, 0) : 0;
	fault->latency_ns = PF_UNKNOWN;
	fault->pid = thread->pid;
	fault->tid = event->tid;
	fault->space = thread->space ? pf_space_id(thread->space) : 0;
	fault->cpu = event->cpu;
	memcpy(fault->comm, thread->comm, sizeof(fault->comm));
	if (thread->process)
		memcpy(fault->process, thread->process->comm, sizeof(fault->process));
	fault->kernel_mode = event->fault.kernel_mode;
	fault->code = fault->kernel_mode ? pf_place_in_kernel(kernel, slot->ip)
					 : pf_place_in_space(thread->space, slot->ip);
	fault->seen_by = event->type == PF_EVENT_TRACE ? PF_SEEN_FTRACE : PF_SEEN_PERF;
	fault->access = event->fault.access;
	fault->present = event->fault.present;
}
