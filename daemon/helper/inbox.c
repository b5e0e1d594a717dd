#include "daemon/helper/inbox.h"

#include <sys/stat.h>

#include "daemon/base/datagram.h"

bool pf_inbox_receive(PfDelivery *delivery)
{
	PfDescriptors received;
	struct stat info;

	delivery->fd = -1;
	delivery->version[0] = '\0';
	if (pf_datagram_receive(PF_READER_FILES_FD, &delivery->message, sizeof(delivery->message),
				&received) <= 0)
		return false;
	if (received.count)
		delivery->fd = received.fds[0];
	if (received.count && fstat(delivery->fd, &info) == 0)
		g_snprintf(delivery->version, sizeof(delivery->version), "%lx %lx %lx.%lx",
			   info.st_dev, info.st_ino, info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
	return true;
}
