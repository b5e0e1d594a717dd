/* One client: one call at a time, and nothing more is read until its reply has been taken. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/service/methods.h"

/* What all connections share. */
typedef struct {
	sd_event *loop;
	PfConfig *config;
	PfQuota *quota;
	PfRegistry *registry;
	PfRules *rules;
	PfJob *doctor;
	PfJob *group_lookup;
	GPtrArray *connections;
	bool is_private; /* the loop ends with its one connection */
} PfService;

typedef struct PfConnection PfConnection;

/* Takes `fd`. The connection adds itself to the service, and removes itself when it ends. */
void pf_connection_open(PfService *service, int fd);
/* Also forgets the captures that were only this client's. */
void pf_connection_close(PfConnection *connection);
/* Lets a waiting call check whether it can go on. This may close the connection. */
void pf_connection_resume(PfConnection *connection);
