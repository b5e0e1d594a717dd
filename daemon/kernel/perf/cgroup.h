/* Opens a cgroup for perf events that count everything in it. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Opens the cgroup of `pid`, or the nearest one above it that perf accepts. Returns -1 on error. */
int pf_cgroup_open(uint32_t pid, GError **error);
