/* The ranges of a process that are registered with a userfaultfd, as /proc/PID/smaps has them. */
#pragma once

#include "common/core/feed.h"

/* Reading smaps walks the target's page tables, so a capture may spend only so much time on it. */
typedef struct {
	int64_t paid_until_ns;
} PfSmapsBudget;

/* For PfRegistrationCheck. `data` is a PfSmapsBudget, which starts zeroed. */
int64_t pf_thread_read_registrations(uint32_t tid, GArray *ranges, void *data);
