/* Opens a cgroup for perf events that count everything in it. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The innermost cgroup that holds all these pids (uint32_t) and that perf can count on, or -1. */
int pf_cgroup_open(const GArray *pids, GError **error);
