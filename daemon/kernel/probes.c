#include "daemon/kernel/probes.h"

#include <errno.h>
#include <inttypes.h>
#include <tracefs.h>

#include "common/error.h"
#include "common/text.h"
#include "daemon/kernel/event-names.h"
#include "daemon/kernel/kallsyms.h"
#include "daemon/kernel/leftovers.h"
#include "daemon/kernel/machine.h"
#include "daemon/kernel/trace-format.h"

static const char *const ends[] = { "enter", "exit" };

static bool fail_syscall(const char *name, GError **error)
{
	char **events = tracefs_system_events(NULL, "syscalls");
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	for (char **event = events; event && *event; event++)
		if (g_str_has_prefix(*event, "sys_enter_"))
			g_strv_builder_add(builder, *event + strlen("sys_enter_"));
	tracefs_list_free(events);

	g_auto(GStrv) known = g_strv_builder_end(builder);
	g_autofree char *near = pf_text_suggest(name, (const char *const *)known);

	if (!known[0])
		return pf_fail(
			error, PF_ERROR_UNSUPPORTED,
			"this kernel has no syscall tracepoints; it needs CONFIG_FTRACE_SYSCALLS");
	return pf_fail(error, PF_ERROR_NOT_FOUND, "no system call is called '%s'%s", name,
		       *near ? near : "; see syscalls(2)");
}

static bool find_syscall(PfProbes *probes, const char *name, GError **error)
{
	/* Inside the kernel, a few are not called what syscalls(2) calls them. */
	static const char *const renamed[][2] = {
		{ "stat", "newstat" },	 { "fstat", "newfstat" },      { "lstat", "newlstat" },
		{ "uname", "newuname" }, { "sendfile", "sendfile64" }, { "umount2", "umount" },
	};
	const char *inner = name;

	for (size_t i = 0; i < G_N_ELEMENTS(renamed); i++)
		if (strcmp(name, renamed[i][0]) == 0)
			inner = renamed[i][1];

	g_autofree char *enter = g_strconcat("sys_enter_", inner, NULL);
	g_autofree char *exit = g_strconcat("sys_exit_", inner, NULL);
	const int64_t enter_id = pf_tracepoint_id("syscalls", enter),
		      exit_id = pf_tracepoint_id("syscalls", exit);

	probes->enter_id = (uint64_t)enter_id;
	probes->exit_id = (uint64_t)exit_id;
	return (enter_id >= 0 && exit_id >= 0) || fail_syscall(name, error);
}

/* Only a name that the kernel itself lists is ever written to tracefs. */
static bool check_kernel_function(const char *name, GError **error)
{
	g_auto(GStrv) known = pf_kallsyms_names();
	unsigned count = 0;

	for (char **function = known; *function; function++)
		count += strcmp(*function, name) == 0;
	if (count == 1)
		return true;
	if (count > 1)
		return pf_fail(error, PF_ERROR_UNSUPPORTED,
			       "%u kernel functions are called %s; choose its caller or its callee",
			       count, name);

	g_autofree char *near = pf_text_suggest(name, (const char *const *)known);

	return pf_fail(error, PF_ERROR_NOT_FOUND,
		       "the kernel has no function '%s', or has inlined it%s", name,
		       *near ? near : "; see /proc/kallsyms");
}

static bool define(PfProbes *probes, const PfProbeSite *site, GError **error)
{
	const bool kernel = site->scope == PF_SCOPE_KERNEL_FUNCTION;
	const char *file = kernel ? "kprobe_events" : "uprobe_events";
	g_autofree char *place = kernel ? g_strdup(site->name)
					: g_strdup_printf("/proc/self/fd/%d:0x%" PRIx64,
							  site->file_fd, site->offset);
	/* By default a return probe follows only a few calls at once. */
	const char *const kinds[] = { "p", kernel ? "r4096" : "r" };
	uint64_t *ids[] = { &probes->enter_id, &probes->exit_id };

	if (!tracefs_file_exists(NULL, file))
		return pf_fail(error, PF_ERROR_UNSUPPORTED,
			       "this kernel has no %s; it needs %s. --syscall works without",
			       kernel ? "kprobes" : "uprobes",
			       kernel ? "CONFIG_KPROBE_EVENTS" : "CONFIG_UPROBE_EVENTS");
	if (kernel && !check_kernel_function(site->name, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		g_autofree char *event = g_strconcat(probes->prefix, ends[i], NULL);
		g_autofree char *command = g_strdup_printf("%s:%s %s\n", kinds[i], event, place);
		g_auto(GStrv) names = g_strsplit(event, "/", 2);

		if (tracefs_instance_file_append(NULL, file, command) <= 0)
			return pf_check_file_limit(errno, error) &&
			       pf_fail(error, PF_ERROR_UNSUPPORTED,
				       "the kernel refuses to probe %s, as it does code that tracing "
				       "itself needs; choose its caller, or see error_log in tracefs",
				       site->name);
		probes->defined++;
		*ids[i] = (uint64_t)pf_tracepoint_id(names[0], names[1]);
	}
	return true;
}

PfProbes *pf_probes_new(int64_t capture_id, const char *label, const PfProbeSite *site,
			GError **error)
{
	g_autoptr(PfProbes) probes = g_new0(PfProbes, 1);
	g_autofree char *group = pf_kernel_state_name(capture_id, '_');

	probes->prefix = g_strdup_printf("%s/%s_", group, label);
	if (!pf_tracefs_check(error) ||
	    !(site->scope == PF_SCOPE_SYSCALL ? find_syscall(probes, site->name, error)
					      : define(probes, site, error)))
		return NULL;
	return g_steal_pointer(&probes);
}

void pf_probes_free(PfProbes *probes)
{
	if (!probes)
		return;
	for (size_t i = 0; i < MIN(probes->defined, G_N_ELEMENTS(ends)); i++) {
		g_autofree char *event = g_strconcat(probes->prefix, ends[i], NULL);

		/* An exiting child's inherited event can hold it for a moment more. */
		for (int tries = 0; tries < 20 && !pf_remove_probe(event) && errno != ENOENT;
		     tries++)
			g_usleep(50 * G_TIME_SPAN_MILLISECOND);
	}
	g_free(probes->prefix);
	g_free(probes);
}
