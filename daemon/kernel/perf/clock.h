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

/* Sets the calling thread's clock for sampling, until it calls pf_clock_release. */
bool pf_clock_choose(GError **error);
void pf_clock_release(void);
bool pf_clock_is_perfs(void);
