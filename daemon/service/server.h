/* The daemon's main loop: the socket, signals, systemd's notices and housekeeping. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
	const char *config_path; /* NULL for the default */
	const char *socket_path;
	const char *state_dir;
	int private_fd; /* one connection to serve instead of a socket, or -1 */
} PfServerSetup;

/* Returns after SIGTERM or SIGINT, with nothing left in the kernel. */
bool pf_server_run(const PfServerSetup *setup, GError **error);
