/*
 * The meaning of a call to handle_mm_fault, as a kprobe records it. Kernels without the page fault
 * tracepoints, such as arm64's, have nothing nearer to a fault that can be probed.
 */
#pragma once

#include "common/core/event.h"

/* The bits of the kernel's enum fault_flag that matter here. */
enum {
	PF_FAULT_FLAG_WRITE = 0x01,
	PF_FAULT_FLAG_TRIED = 0x20,
	PF_FAULT_FLAG_USER = 0x40,
	PF_FAULT_FLAG_REMOTE = 0x80,
	PF_FAULT_FLAG_INSTRUCTION = 0x100,
	PF_FAULT_FLAG_VMA_LOCK = 0x1000,
};

#define PF_FAULT_FUNCTION "handle_mm_fault"
#define PF_FAULT_EVENT "mm_fault" /* the kprobe's name in the commands that a ledger prints */
#define PF_FAULT_ARGUMENTS "address=$arg2:x64 flags=$arg3:x32"

/* Event filters for the calls from user mode, and for each mode's faults that are not retries. */
#define PF_FAULT_FILTER_USER "flags & 0x40"
#define PF_FAULT_FILTER_FIRST "regs != 0 && !(flags & 0x20)"
#define PF_FAULT_FILTER_FIRST_USER PF_FAULT_FILTER_FIRST " && " PF_FAULT_FILTER_USER
#define PF_FAULT_FILTER_FIRST_KERNEL PF_FAULT_FILTER_FIRST " && !(" PF_FAULT_FILTER_USER ")"

/*
 * Returns the ip of a call's fault. Without registers the probe could not read it, and its field
 * holds whatever was in the buffer before.
 */
static inline uint64_t pf_fault_call_ip(uint64_t registers, uint64_t ip)
{
	return registers ? ip : 0;
}

/* `registers` is the address of the faulting code's registers, or 0 if nothing faulted. */
static inline void pf_fault_call_read_flags(PfFaultEvent *fault, uint64_t flags, uint64_t registers)
{
	fault->kernel_mode = !(flags & PF_FAULT_FLAG_USER);
	fault->access = flags & PF_FAULT_FLAG_WRITE ? PF_ACCESS_WRITE : PF_ACCESS_READ;
	if (flags & PF_FAULT_FLAG_INSTRUCTION)
		fault->access = PF_ACCESS_EXEC;
	fault->call = (PfHandlerCall){ .has_no_fault = !registers,
				       .is_remote = flags & PF_FAULT_FLAG_REMOTE,
				       .was_tried = flags & PF_FAULT_FLAG_TRIED,
				       .locks_one_mapping = flags & PF_FAULT_FLAG_VMA_LOCK };
}
