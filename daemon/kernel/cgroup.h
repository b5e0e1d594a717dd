/* The cgroup that perf knows a process by. Nothing is ever moved. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A descriptor for PERF_FLAG_PID_CGROUP: of its own cgroup, or the nearest above that perf takes.
 */
int pf_cgroup_open(uint32_t pid, GError **error);
