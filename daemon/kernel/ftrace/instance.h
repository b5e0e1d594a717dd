/*
 * Makes and removes ftrace instances. Sizing an instance and setting its clock each take the kernel
 * a grace period, so a service keeps one spare instance ready for a while after a capture. The
 * spare is always a new instance that has never traced anything, so nothing can pass through it
 * from one capture to the next.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct tracefs_instance;

typedef struct {
	int64_t buffer_bytes; /* on each CPU */
	const char *clock;    /* as trace_clock names it */
} PfInstanceSetup;

/* Returns a paused instance with no events on. It is the spare, if there is one. */
struct tracefs_instance *pf_instance_new(const PfInstanceSetup *setup, GError **error);
/* Removes the instance from the kernel. Its files must have been closed. Accepts NULL. */
void pf_instance_free(struct tracefs_instance *instance);
/* Reports errno as the failure of a write to `file`, and returns false. */
bool pf_instance_fail_write(const char *file, GError **error);

/* Sets how long a spare is kept. Until this is called, no spare is made. */
void pf_spare_set_lifetime(int64_t lifetime_ns);
/* Makes a spare, unless there is one already. This blocks while the kernel makes it. */
void pf_spare_prepare(const PfInstanceSetup *setup);
/* Removes the spare and waits for that. No other spare is made afterwards. */
void pf_spare_shut_down(void);
