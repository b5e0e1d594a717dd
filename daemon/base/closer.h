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
/* The same for a client's connection, which the client sees closed at once. */
void pf_closer_hang_up(uid_t uid, int socket_fd);
/* True while so many of the user's descriptors wait that no more should be taken from them. */
bool pf_closer_is_jammed(uid_t uid);

/* It asks nothing of the file's driver, so it is safe with any descriptor. */
bool pf_is_pidfd(int fd);
