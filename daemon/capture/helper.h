/* One of a capture's helper processes, which runs with the owner's ids. */
#pragma once

#include "daemon/base/datagram.h"
#include "daemon/feeds/request.h"

typedef struct {
	int pidfd;
	int socket_fd; /* to the helper */
} PfHelper;

#define PF_HELPER_NONE ((PfHelper){ -1, -1 })

/* `socket_type` is as for socketpair. `fds` are what the role needs besides that socket. */
bool pf_helper_start(PfHelper *helper, const char *role, const PfRequest *request, int socket_type,
		     const PfDescriptors *fds, GError **error);
/* Kills it, if it was started, and does not wait. */
void pf_helper_stop(PfHelper *helper);
/* Starts a helper as an unprivileged user, and waits for it to answer. */
bool pf_helper_check(GError **error);
/* Explains errno after a failure to make something that a helper needs. Returns false. */
bool pf_helper_fail(GError **error);
