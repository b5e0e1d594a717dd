/* The meaning of an x86 fault's addresses and error code. No code past the feeds knows them. */
#pragma once

#include "common/core/event.h"

/* The vsyscall page lies among the kernel's addresses, but its faults take the user's path. */
static inline bool pf_x86_is_kernel_address(uint64_t address, uint64_t user_limit)
{
	const uint64_t vsyscall_page = 0xffffffffff600000;

	return address >= user_limit && address - vsyscall_page >= 4096;
}

/* `user_limit` is the first address that is not the user's. */
static inline PfFaultEvent pf_x86_fault(uint64_t address, uint64_t ip, uint64_t user_limit)
{
	return (PfFaultEvent){ .address = address,
			       .ip = ip,
			       .kernel_address = pf_x86_is_kernel_address(address, user_limit),
			       .kernel_ip = pf_x86_is_kernel_address(ip, user_limit) };
}

static inline void pf_x86_read_error_code(PfFaultEvent *fault, uint64_t code)
{
	const uint64_t present = 1 << 0, write = 1 << 1, fetch = 1 << 4;

	fault->present = code & present;
	fault->access = code & write ? PF_ACCESS_WRITE : PF_ACCESS_READ;
	if (code & fetch)
		fault->access = PF_ACCESS_EXEC;
}
