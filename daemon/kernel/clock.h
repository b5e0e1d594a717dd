#pragma once

#include <time.h>
#include <unistd.h>

#include "common/units.h"

static inline int64_t pf_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * PF_SECOND + now.tv_nsec;
}

/* The clock of both sides' timestamps. */
static inline int64_t pf_now_ns(void)
{
	return pf_clock_ns(CLOCK_MONOTONIC_RAW);
}

/* From /proc's clock ticks since boot. */
static inline int64_t pf_ticks_to_wall_ns(int64_t ticks)
{
	return pf_clock_ns(CLOCK_REALTIME) - pf_clock_ns(CLOCK_BOOTTIME) +
	       ticks * (PF_SECOND / sysconf(_SC_CLK_TCK));
}
