/* How much more memory the daemon can take before something is killed for it. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* MemAvailable in bytes, or PF_UNKNOWN. */
int64_t pf_machine_headroom(void);
/*
 * What the tightest limit on the daemon's cgroup, or on one above it, leaves. Page cache counts as
 * free. Sets *folder to that cgroup, which the caller owns. PF_UNKNOWN if there is no limit.
 */
int64_t pf_cgroup_headroom(char **folder);
