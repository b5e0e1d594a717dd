/* Finds the cgroups of a process. Nothing is ever moved. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
	char *mount;  /* of the hierarchy, or NULL if it is not mounted */
	char *path;   /* below that, or NULL if the process has gone */
	bool unified; /* cgroup v2 */
} PfCgroup;

/* The cgroup of `pid` in the hierarchy that has `controller`. */
PfCgroup pf_cgroup_find(uint32_t pid, const char *controller);
void pf_cgroup_clear(PfCgroup *cgroup);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PfCgroup, pf_cgroup_clear)
