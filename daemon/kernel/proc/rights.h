/* May this user look at that thread? The kernel's PTRACE_MODE_READ_REALCREDS rule, from /proc. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
	uid_t uid;
	gid_t gid;
} PfOwner;

/* PF_ERROR_DENIED says why not; PF_ERROR_NOT_FOUND means that the thread has gone. */
bool pf_rights_check(const PfOwner *owner, uint32_t tid, GError **error);
