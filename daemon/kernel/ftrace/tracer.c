#include "daemon/kernel/ftrace/tracer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <tracefs.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/units.h"
#include "daemon/kernel/ftrace/leftovers.h"
#include "daemon/kernel/ftrace/ring.h"
#include "daemon/kernel/proc/machine.h"

struct PfTracer {
	struct tracefs_instance *instance;
	PfTraceFormats *formats;
	int switch_fd; /* tracing_on, held open so that stopping cannot fail */
	uint32_t cpus;
};

static bool fail_on(const char *file, GError **error)
{
	const int code = errno;

	return pf_check_file_limit(code, error) &&
	       pf_fail(error, PF_ERROR_FAILED,
		       "ftrace refused a write to %s: %s; see 'pfctl doctor'", file,
		       g_strerror(code));
}

/* Never truncates: that would open a pid filter to every task. */
bool pf_tracer_set(PfTracer *tracer, const char *file, const char *value, GError **error)
{
	pf_autofd int fd =
		tracefs_instance_file_open(tracer->instance, file, O_WRONLY | O_APPEND | O_CLOEXEC);

	return (fd >= 0 && pf_write_all(fd, value, strlen(value))) || fail_on(file, error);
}

static bool create_instance(PfTracer *tracer, int64_t capture_id, GError **error)
{
	g_autofree char *name = pf_kernel_state_name(capture_id, '-');
	struct tracefs_instance *instance = tracefs_instance_create(name);

	if (!instance)
		return pf_fail(error,
			       errno == EACCES || errno == EPERM ? PF_ERROR_DENIED
								 : PF_ERROR_FAILED,
			       "cannot create an ftrace instance: %s; pfdiffd needs root and a "
			       "writable tracefs",
			       g_strerror(errno));
	if (!tracefs_instance_is_new(instance)) {
		tracefs_instance_free(instance);
		return pf_fail(error, PF_ERROR_FAILED,
			       "ftrace instance %s already exists; remove it with rmdir", name);
	}
	tracer->instance = instance;
	tracer->switch_fd =
		tracefs_instance_file_open(instance, "tracing_on", O_WRONLY | O_CLOEXEC);
	return (tracer->switch_fd >= 0 && pf_write_all(tracer->switch_fd, "0", 1)) ||
	       fail_on("tracing_on", error);
}

static bool set_options(PfTracer *tracer, GError **error)
{
	/* A new instance copies the top level's options, whatever another tool has made them. */
	static const struct {
		const char *file;
		const char *value;
	} options[] = {
		{ "options/overwrite", "1" }, /* the other mode drops events and leaves no mark */
		{ "options/stacktrace", "0" },
		{ "options/userstacktrace", "0" },
		{ "options/event-fork", "1" },
		{ "options/function-fork", "1" },
		{ "options/function-trace", "1" },
		{ "options/record-cmd", "0" },
		{ "options/record-tgid", "0" },
		{ "buffer_percent", "0" }, /* polled only while idle, to wake at the first event */
		/* Newer kernels take shmdt's address for a string, and fault it in to read it. */
		{ "syscall_user_buf_size", "0" },
		{ "trace_clock", "mono_raw" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
		if (tracefs_file_exists(tracer->instance, options[i].file) &&
		    !pf_tracer_set(tracer, options[i].file, options[i].value, error))
			return false;
	return true;
}

/*
 * The top-level buffer has a few pages until its first use. Before Linux 6.7, resizing any instance
 * marks it as grown without growing it, and trace-cmd then loses events until the next boot. A
 * write to an event switch makes the kernel grow it first, as it does for any other tracer.
 */
static bool let_top_level_grow(PfTracer *tracer, GError **error)
{
	return pf_tracer_set(tracer, "events/enable", "0", error);
}

PfTracer *pf_tracer_new(int64_t capture_id, int64_t buffer_bytes, GError **error)
{
	g_autoptr(PfTracer) tracer = g_new0(PfTracer, 1);
	g_autofree char *kib = g_strdup_printf("%" PRId64, buffer_bytes / PF_KIB);

	tracer->switch_fd = -1;
	tracer->cpus = pf_cpu_limit();
	tracer->formats = pf_trace_formats_load(error);
	if (!tracer->formats || !create_instance(tracer, capture_id, error) ||
	    !set_options(tracer, error) || !let_top_level_grow(tracer, error))
		return NULL;
	if (!pf_tracer_set(tracer, "buffer_size_kb", kib, NULL)) {
		if (pf_check_file_limit(errno, error))
			pf_fail(error, PF_ERROR_LIMIT,
				"the kernel has no memory for ftrace buffers of %s on each CPU; lower "
				"--buffer-size",
				pf_format_quantity(buffer_bytes, PF_UNIT_BYTES).text);
		return NULL;
	}
	return g_steal_pointer(&tracer);
}

/*
 * Removing an instance with events still on waits for a lazy grace period, a quarter of a second
 * on Linux 7.3. The fork event goes first: the pid filter shares its tracepoint, and dropping one
 * of two probes waits too, but only if another tracepoint has just lost its last.
 */
static void disable_events(PfTracer *tracer)
{
	pf_tracer_set(tracer, "events/sched/sched_process_fork/enable", "0", NULL);
	pf_tracer_set(tracer, "events/enable", "0", NULL);
}

void pf_tracer_free(PfTracer *tracer)
{
	if (!tracer)
		return;
	pf_close(&tracer->switch_fd);
	if (tracer->instance)
		disable_events(tracer);
	/* Someone may be reading one of its files; failing that, the next start sweeps it. */
	for (int tries = 0; tracer->instance && tries < 20; tries++) {
		if (tracefs_instance_destroy(tracer->instance) == 0 || errno != EBUSY)
			break;
		g_usleep(50 * G_TIME_SPAN_MILLISECOND);
	}
	tracefs_instance_free(tracer->instance);
	pf_trace_formats_free(tracer->formats);
	g_free(tracer);
}

struct tracefs_instance *pf_tracer_instance(const PfTracer *tracer)
{
	return tracer->instance;
}

bool pf_tracer_has_event(const PfTracer *tracer, const char *event)
{
	return g_strv_contains(pf_trace_formats_events(tracer->formats), event);
}

bool pf_tracer_follow(PfTracer *tracer, const GArray *tids, bool functions, GError **error)
{
	g_autoptr(GString) list = g_string_new(NULL);

	for (guint i = 0; i < tids->len; i++)
		g_string_append_printf(list, "%u ", g_array_index(tids, uint32_t, i));
	return pf_tracer_set(tracer, "set_event_pid", list->str, error) &&
	       (!functions || pf_tracer_set(tracer, "set_ftrace_pid", list->str, error));
}

static GHashTable *read_filter(const PfTracer *tracer, const char *file)
{
	g_autofree char *text = tracefs_instance_file_read(tracer->instance, file, NULL);
	GHashTable *tids = g_hash_table_new(NULL, NULL);
	char *at = text;

	for (guint64 tid; at && (tid = g_ascii_strtoull(at, &at, 10));)
		g_hash_table_add(tids, GSIZE_TO_POINTER(tid));
	return tids;
}

void pf_tracer_list_followed(const PfTracer *tracer, bool functions, GArray *tids)
{
	g_autoptr(GHashTable) events = read_filter(tracer, "set_event_pid");
	g_autoptr(GHashTable) calls = functions ? read_filter(tracer, "set_ftrace_pid") : NULL;
	GHashTableIter iter;
	void *key;

	g_hash_table_iter_init(&iter, events);
	while (g_hash_table_iter_next(&iter, &key, NULL)) {
		const uint32_t tid = GPOINTER_TO_UINT(key);

		if (!calls || g_hash_table_contains(calls, key))
			g_array_append_val(tids, tid);
	}
}

bool pf_tracer_open(PfTracer *tracer, GPtrArray *rings, GError **error)
{
	for (const char *const *event = pf_trace_formats_events(tracer->formats); *event; event++) {
		g_autofree char *file = g_strdup_printf("events/%s/enable", *event);
		g_autofree char *filter_file = g_strdup_printf("events/%s/filter", *event);
		g_autofree char *filter = pf_trace_event_filter(*event);

		if ((filter && !pf_tracer_set(tracer, filter_file, filter, error)) ||
		    !pf_tracer_set(tracer, file, "1", error))
			return false;
	}
	for (uint32_t cpu = 0; cpu < tracer->cpus; cpu++) {
		PfRing *ring = pf_trace_ring_new(tracer->instance, tracer->formats, cpu, error);

		if (!ring)
			return false;
		g_ptr_array_add(rings, ring);
	}
	return true;
}

bool pf_tracer_start(PfTracer *tracer, GError **error)
{
	return pf_write_all(tracer->switch_fd, "1", 1) || fail_on("tracing_on", error);
}

void pf_tracer_stop(PfTracer *tracer)
{
	pf_write_all(tracer->switch_fd, "0", 1);
}

int64_t pf_tracer_lost(const PfTracer *tracer)
{
	int64_t lost = 0;

	for (uint32_t cpu = 0; cpu < tracer->cpus; cpu++)
		lost += pf_trace_ring_lost(tracer->instance, cpu);
	return lost;
}
