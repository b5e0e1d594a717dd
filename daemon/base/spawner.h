/*
 * Starts programs from a thread that has a table of descriptors to itself. A child of any other
 * thread would inherit, and then close, the files that clients have sent. Closing a FUSE file can
 * block for ever, and that child would meanwhile hold every capture's kernel objects.
 */
#pragma once

#include <glib.h>

#include "daemon/base/datagram.h"

/* Call it before the first client is accepted. The thread lasts as long as the daemon. */
void pf_spawner_init(void);

/*
 * The program gets no environment, /dev/null as its standard streams, and `fds` from number 3 on.
 * It needs no reaping. Returns a pidfd, or -1 with errno set.
 */
int pf_spawn(char *const *argv, const PfDescriptors *fds);
