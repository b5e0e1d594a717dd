/*
 * Closes what clients sent, away from the main loop. Closing a FUSE file waits for its server,
 * which may never answer. Closing a socket releases the descriptors still queued in it, and
 * releasing one that lingers waits too. Each user has threads of their own for this, two at most.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Takes `fd`, which may be -1, and returns at once. */
void pf_closer_discard(uid_t uid, int fd);
/* Closes a client's connection in the same way. The client sees the hang-up at once. */
void pf_closer_hang_up(uid_t uid, int socket_fd);
/*
 * Returns true while so many of the user's descriptors are waiting to be closed that the daemon
 * should accept no more from that user.
 */
bool pf_closer_is_jammed(uid_t uid);

/* This never calls into the file's driver, so it cannot block on a client's descriptor. */
bool pf_is_pidfd(int fd);
