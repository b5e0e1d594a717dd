/*
 * The clock of both sides' timestamps. That is CLOCK_MONOTONIC_RAW, which is the same on every CPU.
 *
 * But some kernels, such as 6.12, stamp a fault or a context switch once for all the perf events
 * that sample it, with the clock of the first. There a capture uses perf's default clock if stable,
 * so that neither it nor a perf record beside it gets the other's times.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "common/units.h"

static inline int64_t pf_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * PF_SECOND + now.tv_nsec;
}

/* Sets the calling thread's clock for sampling, until it calls pf_clock_release. */
bool pf_clock_choose(GError **error);
void pf_clock_release(void);
bool pf_clock_is_perfs(void);

/* Reads the calling thread's clock. Two threads may have different ones. */
int64_t pf_now_ns(void);
/* Added to a recent time, this gives CLOCK_REALTIME. */
int64_t pf_wall_offset_ns(void);

/* From /proc's clock ticks since boot. */
static inline int64_t pf_ticks_to_wall_ns(int64_t ticks)
{
	return pf_clock_ns(CLOCK_REALTIME) - pf_clock_ns(CLOCK_BOOTTIME) +
	       ticks * (PF_SECOND / sysconf(_SC_CLK_TCK));
}
