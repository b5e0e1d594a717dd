#include "daemon/kernel/ftrace/leftovers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

#include "daemon/kernel/ftrace/format.h"
#include "daemon/kernel/proc/machine.h"
#include "daemon/kernel/proc/process.h"

char *pf_kernel_state_name(int64_t number, char separator)
{
	const uint32_t pid = (uint32_t)getpid();

	return g_strdelimit(g_strdup_printf("pfdiff-%u-%" PRId64 "-%" PRId64, pid,
					    pf_pid_start_ticks(pid), number),
			    "-", separator);
}

static bool is_leftover(const char *name)
{
	g_auto(GStrv) parts = g_strsplit_set(name, "-_", 0);
	guint64 pid, start_ticks;

	return g_strv_length(parts) == 4 && g_str_equal(parts[0], "pfdiff") &&
	       g_ascii_string_to_unsigned(parts[1], 10, 1, INT32_MAX, &pid, NULL) &&
	       g_ascii_string_to_unsigned(parts[2], 10, 0, INT64_MAX, &start_ticks, NULL) &&
	       g_ascii_string_to_unsigned(parts[3], 10, 0, INT64_MAX, NULL, NULL) &&
	       pf_pid_start_ticks((uint32_t)pid) != (int64_t)start_ticks;
}

static int sweep_instance(const char *name, void *removed)
{
	struct tracefs_instance *instance =
		is_leftover(name) ? tracefs_instance_alloc(NULL, name) : NULL;

	if (instance && tracefs_instance_destroy(instance) == 0)
		++*(unsigned *)removed;
	tracefs_instance_free(instance);
	return 0;
}

static unsigned sweep_probes(enum tracefs_dynevent_type type)
{
	struct tracefs_dynevent **events = tracefs_dynevent_get_all(type, NULL);
	unsigned removed = 0;

	for (struct tracefs_dynevent **event = events; event && *event; event++) {
		char *group = NULL;

		tracefs_dynevent_info(*event, &group, NULL, NULL, NULL, NULL);
		if (group && is_leftover(group) && tracefs_dynevent_destroy(*event, false) == 0)
			removed++;
		free(group);
	}
	tracefs_dynevent_list_free(events);
	return removed;
}

unsigned pf_sweep_leftovers(void)
{
	unsigned removed = 0;

	/* From a child namespace, every daemon on the host would look dead. */
	if (!pf_check_pid_namespace(NULL) || !pf_tracefs_check(NULL))
		return 0;
	tracefs_instances_walk(sweep_instance, &removed);
	/* Asked for several types at once, libtracefs lists nothing if the kernel lacks one. */
	removed += sweep_probes(TRACEFS_DYNEVENT_KPROBE);
	removed += sweep_probes(TRACEFS_DYNEVENT_KRETPROBE);
	removed += sweep_probes(TRACEFS_DYNEVENT_UPROBE);
	removed += sweep_probes(TRACEFS_DYNEVENT_URETPROBE);
	return removed;
}
