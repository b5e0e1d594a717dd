/* Gives up the daemon's privileges, before any user's file is touched. See doc/security.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
} PfIdentity;

typedef enum {
	/* It may open, for reading, what the owner could. It looks into no file. */
	PF_CONFINE_OPENER,
	/* It has no capability, and can use only the descriptors that it is given. */
	PF_CONFINE_READER,
} PfConfinement;

bool pf_confine(const PfIdentity *owner, PfConfinement confinement);
