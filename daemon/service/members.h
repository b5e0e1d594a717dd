/* Whether a user who is not connected is still a member. Rules and resumed watches ask this. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef enum {
	PF_MEMBERSHIP_PENDING, /* ask again when `notify_fd` is signalled */
	PF_MEMBERSHIP_HELD,
	PF_MEMBERSHIP_LOST,
} PfMembership;

typedef struct PfMembers PfMembers;

PfMembers *pf_members_new(int notify_fd);
void pf_members_free(PfMembers *members);
/* For a member, this appends the groups (gid_t) of their account to `groups`. It never blocks. */
PfMembership pf_members_check(PfMembers *members, const char *group, uid_t uid, GArray *groups);
