/* Waiting for pfdiffd: says so when it shows no sign of life, and knows when to give up. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* One wait. Set the first three members, and leave the rest zero. */
typedef struct {
	const char *socket_path; /* of a service, or NULL */
	pid_t private_pid;	 /* of a private daemon, or 0 */
	bool endless;		 /* giving up would lose a capture, so only a signal ends it */

	int64_t began_us;
	int64_t alive_us;
	int64_t interrupted_us;
	bool said_silent;
	bool said_busy;
	bool pinging;
	int ping_fd;
} PfPatience;

/*
 * Sleeps until `fd` has one of `events`, or for a moment; `fd` may be -1. Fails when it is time to
 * give up. The caller tries its operation again after each call.
 */
bool pf_patience_wait(PfPatience *patience, int fd, short events, GError **error);
void pf_patience_clear(PfPatience *patience);

/* A connection that does not block, or -1 with errno set: EAGAIN if the backlog is full. */
int pf_connect_socket(const char *path);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PfPatience, pf_patience_clear)
