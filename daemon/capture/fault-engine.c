#include "daemon/capture/fault-engine.h"

#include "common/error.h"
#include "daemon/base/clock.h"
#include "daemon/capture/attach.h"
#include "daemon/capture/recorder.h"
#include "daemon/capture/settle.h"
#include "daemon/kernel/ftrace/function-filter.h"
#include "daemon/kernel/perf/clock.h"
#include "daemon/kernel/proc/kallsyms.h"
#include "daemon/kernel/proc/machine.h"
#include "daemon/kernel/proc/paging.h"

/* A fault that has been open this long no longer holds up the log. */
#define HORIZON_NS (500 * PF_MS)

/* In the order in which they are added to the perf side. */
typedef enum {
	COUNTER_MINOR,
	COUNTER_MAJOR,
	COUNTER_MINOR_BEFORE_EXEC,
	COUNTER_MAJOR_BEFORE_EXEC,
} Counter;

typedef struct {
	PfEngine base;
	PfTracer *tracer; /* NULL if ftrace is unavailable */
	char *ftrace_unavailable;
	bool sees_waits;
	PfKernelCache *kernel_names;
	PfReconciler *reconciler;
	PfSettler *settler;
	PfSwapIns swap_ins;
	PfRecorder *recorder; /* NULL if nobody wants the log */
	int64_t rusage_at_start;
	int64_t rusage_at_stop;
	PfPerfTotals faults_at_stop;
	int64_t huge_pages_at_start;
} FaultEngine;

static void feed(const PfEvent *event, void *data)
{
	FaultEngine *self = data;

	self->base.progress.ftrace += event->type == PF_EVENT_TRACE;
	self->base.progress.perf += event->type == PF_EVENT_SAMPLE;
	pf_reconciler_feed(self->reconciler, event);
}

static int64_t read_rusage(const FaultEngine *self)
{
	PfStat stat;

	return pf_process_stat(self->base.request->target, &stat) ? stat.faults : PF_UNKNOWN;
}

/* Returns the GError, if any. */
static void *create_tracer(void *data)
{
	FaultEngine *self = data;
	const PfRequest *request = self->base.request;
	GError *failure = NULL;

	self->tracer = pf_tracer_new(request->id, request->buffer_bytes, &failure);
	/* perf's side alone is still worth having, unless the request is about ftrace's. */
	if (failure && failure->code == PF_ERROR_UNSUPPORTED && !request->options.all_tasks &&
	    !pf_options_has_functions(&request->options)) {
		self->ftrace_unavailable = g_strdup(failure->message);
		g_clear_error(&failure);
	}
	return failure;
}

static bool open_perf(FaultEngine *self, GError **error)
{
	const PfRequest *request = self->base.request;
	const PfPerfSetup setup = {
		.stacks = request->options.stacks,
		.frequency_hz = request->options.perf_freq_hz,
	};

	if (!pf_engine_open_perf(&self->base, setup, error))
		return false;

	const Counter last = request->launched ? COUNTER_MAJOR_BEFORE_EXEC : COUNTER_MAJOR;

	for (Counter c = COUNTER_MINOR; c <= last; c++) {
		const bool minor = c == COUNTER_MINOR || c == COUNTER_MINOR_BEFORE_EXEC;
		struct perf_event_attr attr = pf_perf_attr(minor ? PERF_COUNT_SW_PAGE_FAULTS_MIN
								 : PERF_COUNT_SW_PAGE_FAULTS_MAJ);

		attr.remove_on_exec = c >= COUNTER_MINOR_BEFORE_EXEC;
		pf_perf_side_add_counter(self->base.perf, &attr);
	}
	return true;
}

/* Side by side, because each spends most of its time waiting for a grace period. */
static bool open_both_sides(FaultEngine *self, GError **error)
{
	GThread *helper = g_thread_try_new("instance", create_tracer, self, NULL);
	const bool opened = open_perf(self, error);
	g_autoptr(GError) failure = helper ? g_thread_join(helper) : create_tracer(self);

	if (!opened || !failure)
		return opened;
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

static void create_reconciler(FaultEngine *self)
{
	const PfRequest *request = self->base.request;

	self->kernel_names = pf_kernel_cache_new();
	self->settler = pf_settler_new();
	pf_swap_ins_read(&self->swap_ins);
	self->recorder = request->log_fd >= 0 ? pf_recorder_new(&self->base) : NULL;
	self->base.origin_ns = pf_now_ns();

	const PfReconcilerSetup setup = { .root_tid = request->target->pid,
					  .launched = request->launched,
					  .all_tasks = request->options.all_tasks,
					  .has_ftrace = self->tracer != NULL,
					  .minors_sampled = self->base.plan.bytes[PF_STREAM_MINOR],
					  .stacks = request->options.stacks,
					  .restricted = request->owner.uid != 0,
					  .user_limit = pf_user_limit(),
					  .kernel = { pf_kernel_cache_lookup, self->kernel_names },
					  .swap = { pf_swap_ins_between, &self->swap_ins },
					  .sink = self->recorder ? pf_recorder_add : NULL,
					  .sink_data = self->recorder };

	self->reconciler = pf_reconciler_new(&setup, self->base.tasks);
}

/* `functions` gets the names that -l matched. */
static bool prepare_ftrace(FaultEngine *self, char ***functions, GError **error)
{
	const PfOptions *options = &self->base.request->options;

	if (pf_clock_is_perfs() && !pf_tracer_set(self->tracer, "trace_clock", "perf", error))
		return false;
	if (pf_options_has_functions(options)) {
		*functions = pf_function_filter_set(self->tracer,
						    (const char *const *)options->functions, error);
		if (!*functions)
			return false;
	}
	self->sees_waits = pf_tracer_has_event(self->tracer, "syscalls/sys_exit_wait4");
	return (options->all_tasks || pf_attach_ftrace(&self->base, self->tracer, error)) &&
	       (!*functions || pf_function_tracer_enable(self->tracer, error)) &&
	       pf_tracer_open(self->tracer, self->base.rings, error);
}

/* perf comes on first and goes off last, so that every fault in the window has a sample. */
static bool arm(PfEngine *engine, GError **error)
{
	FaultEngine *self = (FaultEngine *)engine;
	g_auto(GStrv) functions = NULL;

	if (!pf_clock_choose(error) || !open_both_sides(self, error) ||
	    (self->tracer && !prepare_ftrace(self, &functions, error)))
		return false;
	self->huge_pages_at_start = pf_huge_page_faults();
	create_reconciler(self);
	for (char **name = functions; name && *name; name++)
		pf_reconciler_expect_function(self->reconciler, *name);
	if (!pf_attach_perf(engine, engine->request->options.all_tasks ? NULL : self->tracer,
			    error))
		return false;
	self->rusage_at_start = read_rusage(self);
	if (self->tracer && !pf_tracer_start(self->tracer, error))
		return false;
	pf_reconciler_armed(self->reconciler, pf_now_ns());
	return true;
}

static bool tend(PfEngine *engine, bool thorough)
{
	FaultEngine *self = (FaultEngine *)engine;
	const bool open = pf_settler_run(self->settler, engine, self->reconciler, thorough);

	pf_reconciler_expire(self->reconciler, pf_now_ns() - HORIZON_NS);
	return (self->recorder && pf_recorder_flush(self->recorder, thorough)) || open;
}

static void stop(PfEngine *engine)
{
	FaultEngine *self = (FaultEngine *)engine;

	/* Settled now, while both sides are on: later, a missing sample would prove nothing. */
	pf_engine_drain(engine);
	pf_settler_run(self->settler, engine, self->reconciler, true);
	engine->stopped_ns = pf_now_ns();
	pf_reconciler_stopped(self->reconciler, engine->stopped_ns);
	if (self->tracer)
		pf_tracer_stop(self->tracer);
	self->rusage_at_stop = read_rusage(self);
	self->faults_at_stop = pf_engine_stop_perf(engine);
	pf_reconciler_finish(self->reconciler);
	if (self->recorder)
		pf_recorder_flush(self->recorder, true);
}

static int64_t read_counter(const FaultEngine *self, Counter counter)
{
	return pf_perf_side_counter(self->base.perf, counter).value;
}

static void summarize_counters(const FaultEngine *self, PfSummary *summary)
{
	const PfPerfSide *perf = self->base.perf;
	const int64_t rusage = self->base.stopped_ns ? self->rusage_at_stop : read_rusage(self);

	/* A thread with two sets of events has doubled this, by how much nobody can say. */
	summary->kernel.minor =
		summary->pairing.duplicates ? PF_UNKNOWN : read_counter(self, COUNTER_MINOR);
	summary->kernel.major = read_counter(self, COUNTER_MAJOR);
	if (summary->pairing.duplicates && summary->kernel.major)
		summary->kernel.major = PF_UNKNOWN;

	const PfPerfTotals faults = self->base.stopped_ns
					    ? self->faults_at_stop
					    : pf_perf_side_totals(perf, PF_STREAM_FAULTS);

	summary->kernel.counter = faults.count;
	summary->kernel.perf_lost = faults.lost;
	summary->kernel.frequency_lost = pf_perf_side_totals(perf, PF_STREAM_FREQUENCY).lost;
	summary->kernel.outcomes_lost = pf_perf_side_totals(perf, PF_STREAM_MINOR).lost +
					pf_perf_side_totals(perf, PF_STREAM_MAJOR).lost;
	summary->kernel.rusage_moved = !self->base.stopped_ns && read_rusage(self) != rusage;
	if (self->rusage_at_start < 0)
		return;
	if (self->base.request->launched) {
		summary->kernel.rusage = rusage;
		summary->kernel.rusage_before_exec = self->rusage_at_start +
						     read_counter(self, COUNTER_MINOR_BEFORE_EXEC) +
						     read_counter(self, COUNTER_MAJOR_BEFORE_EXEC);
	} else {
		summary->kernel.rusage = rusage < 0 ? PF_UNKNOWN : rusage - self->rusage_at_start;
		summary->kernel.rusage_before_exec = 0;
	}
}

static void summarize(PfEngine *engine, PfSummary *summary)
{
	const FaultEngine *self = (const FaultEngine *)engine;

	pf_reconciler_summarize(self->reconciler, summary);
	summarize_counters(self, summary);
	summary->kernel.ftrace_unavailable = g_strdup(self->ftrace_unavailable);
	summary->kernel.ftrace_lost = self->tracer ? pf_tracer_lost(self->tracer) : PF_UNKNOWN;
	summary->kernel.children = pf_tasks_children(engine->tasks);
	summary->kernel.children_reaped =
		self->sees_waits ? pf_tasks_reaped(engine->tasks) : PF_UNKNOWN;
	if (summary->pairing.huge_strides && self->huge_pages_at_start >= 0)
		summary->kernel.huge_pages = pf_huge_page_faults() - self->huge_pages_at_start;
	if (self->recorder)
		pf_recorder_summarize(self->recorder, summary);
}

static void clear(PfEngine *engine)
{
	FaultEngine *self = (FaultEngine *)engine;

	pf_tracer_free(self->tracer);
	pf_reconciler_free(self->reconciler);
	pf_recorder_free(self->recorder);
	pf_settler_free(self->settler);
	pf_kernel_cache_free(self->kernel_names);
	g_free(self->ftrace_unavailable);
	pf_clock_release();
}

const PfEngineClass pf_fault_engine_class = {
	sizeof(FaultEngine), arm, feed, tend, stop, summarize, clear,
};
