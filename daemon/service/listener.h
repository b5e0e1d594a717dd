/* The listening socket: systemd's, or one bound here. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
	int fd;
	char *bound_path; /* NULL for systemd's, which is never unlinked */
} PfListener;

/* Anyone may connect, so that those outside the group can be told how to join. */
bool pf_listener_open(PfListener *listener, const char *path, GError **error);
void pf_listener_close(PfListener *listener);
