#include "daemon/base/datagram.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union {
	struct cmsghdr header;
	char room[CMSG_SPACE(PF_DATAGRAM_MOST_FDS * sizeof(int))];
} Control;

bool pf_datagram_send(int socket_fd, const void *data, size_t size, const PfDescriptors *sent)
{
	const size_t bytes = sent->count * sizeof(int);
	Control control = { .room = { 0 } };
	struct iovec part = { (void *)data, size };
	const struct msghdr message = { .msg_iov = &part,
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = bytes ? CMSG_SPACE(bytes) : 0 };

	control.header.cmsg_len = CMSG_LEN(bytes);
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), sent->fds, bytes);
	return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL)) >= 0;
}

ssize_t pf_datagram_receive(int socket_fd, void *data, size_t room, PfDescriptors *received)
{
	Control control = { .room = { 0 } };
	struct iovec part = { data, room };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, 0));

	received->count = 0;
	if (size >= 0 && control.header.cmsg_type == SCM_RIGHTS) {
		received->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(received->fds, CMSG_DATA(&control.header), received->count * sizeof(int));
	}
	return size;
}
