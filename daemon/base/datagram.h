/* Messages with descriptors, on a socket that keeps their boundaries. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum {
	PF_DATAGRAM_MOST_FDS = 4,
};

typedef struct {
	size_t count;
	int fds[PF_DATAGRAM_MOST_FDS];
} PfDescriptors;

/* The sender keeps its own descriptors open. False leaves errno. */
bool pf_datagram_send(int socket_fd, const void *data, size_t size, const PfDescriptors *sent);
/* Returns as recv does. The caller owns the descriptors, which stay open across an exec. */
ssize_t pf_datagram_receive(int socket_fd, void *data, size_t room, PfDescriptors *received);
