#include "daemon/scope/scope-engine.h"

#include "common/fd.h"
#include "daemon/base/clock.h"
#include "daemon/capture/attach.h"
#include "daemon/kernel/ftrace/format.h"
#include "daemon/kernel/ftrace/probes.h"
#include "daemon/kernel/perf/cgroup.h"
#include "daemon/kernel/perf/clock.h"
#include "daemon/kernel/perf/event-names.h"
#include "daemon/kernel/perf/group.h"
#include "daemon/kernel/proc/machine.h"
#include "daemon/scope/calibrate.h"
#include "daemon/scope/counters.h"
#include "daemon/scope/meter.h"

typedef struct {
	PfEngine base;
	PfCounters *counters;
	size_t entries; /* the index of the inherited counter of entries */
	PfProbes *probes;
	PfProbeCost cost;
	PfPerfGroup *group;
	PfMeter *meter;
	int64_t armed_ns;
	bool doubled; /* a thread may have two sets of inherited counters */
} ScopeEngine;

static void feed(const PfEvent *event, void *data)
{
	ScopeEngine *self = data;

	self->doubled |= event->type == PF_EVENT_ATTACHED && event->task.late;
	pf_meter_feed(event, self->meter);
}

/* Inherited counters: one for each event's total, and last one for the entries, wherever made. */
static bool open_totals(ScopeEngine *self, GError **error)
{
	const struct perf_event_attr entries = pf_tracepoint_attr(self->probes->enter_id);

	/* Faults are sampled only to keep the probes' own out of a count of faults. */
	if (!pf_counters_user_faults(self->counters))
		self->base.plan.bytes[PF_STREAM_FAULTS] = 0;
	if (self->base.request->owner.uid == 0)
		self->base.plan.bytes[PF_STREAM_OWN_ENTRIES] = 0;
	if (!pf_engine_open_perf(&self->base, (PfPerfSetup){ .entry_id = self->probes->enter_id },
				 error))
		return false;
	pf_counters_add_totals(self->counters, self->base.perf);
	self->entries = pf_perf_side_add_counter(self->base.perf, &entries);
	return true;
}

static bool open_group(ScopeEngine *self, GError **error)
{
	const PfRequest *request = self->base.request;
	pf_autofd int cgroup = pf_cgroup_open(request->target->pid, error);
	const PfGroupSetup setup = { .cgroup_fd = cgroup,
				     .enter_id = self->probes->enter_id,
				     .exit_id = self->probes->exit_id,
				     .user_stack = request->options.scope == PF_SCOPE_USER_FUNCTION,
				     .counters = pf_counters_attrs(self->counters),
				     .ring_bytes = self->base.plan.bytes[PF_STREAM_SCOPE] };

	if (cgroup < 0 || !pf_engine_check_wanted(&self->base, error))
		return false;
	self->group = pf_perf_group_new(&setup, self->base.rings, error);
	return self->group != NULL;
}

/* The group is on for longer than the totals, and they for longer than the window. */
static bool arm(PfEngine *engine, GError **error)
{
	ScopeEngine *self = (ScopeEngine *)engine;
	const PfRequest *request = engine->request;
	const PfOptions *options = &request->options;
	const PfProbeSite site = { options->scope,	 options->scope_name,
				   request->binary_fd,	 (uint64_t)options->scope_offset,
				   options->scope_exits, .may_be_rewritten = true };

	if (!pf_clock_choose(error) || !pf_tracefs_check(error) ||
	    !(self->counters = pf_counters_new(request, error)) ||
	    !(self->probes = pf_probes_new(request->id, "scope", &site, error)))
		return false;
	self->cost = pf_calibrate(request->id, options, pf_counters_attrs(self->counters));
	if (!open_totals(self, error) || !open_group(self, error))
		return false;
	engine->origin_ns = pf_now_ns();

	const PfMeterSetup setup = { .launched = request->launched,
				     .scope = options->scope,
				     .entry_offset = site.offset,
				     .exits = site.exits,
				     .restricted = request->owner.uid != 0,
				     .cpus = pf_cpu_limit(),
				     .counters = pf_counters_attrs(self->counters)->len,
				     .fault_counters = pf_counters_user_faults(self->counters) };

	self->meter = pf_meter_new(&setup, engine->tasks);
	if (!pf_attach_perf(engine, NULL, error))
		return false;
	self->armed_ns = pf_now_ns();
	pf_meter_set_window(self->meter, self->armed_ns, INT64_MAX);
	return true;
}

static bool tend(PfEngine *engine, bool thorough G_GNUC_UNUSED)
{
	const ScopeEngine *self = (const ScopeEngine *)engine;

	engine->progress.calls = pf_meter_result(self->meter)->calls.completed;
	engine->must_stop = pf_probes_block_a_writer(self->probes);
	return false;
}

static void stop(PfEngine *engine)
{
	ScopeEngine *self = (ScopeEngine *)engine;

	engine->stopped_ns = pf_now_ns();
	pf_meter_set_window(self->meter, self->armed_ns, engine->stopped_ns);
	pf_perf_side_disable(engine->perf);
	pf_perf_group_disable(self->group);
	pf_engine_drain(engine);
	pf_meter_finish(self->meter);
}

static void set_durations(const PfMeter *meter, json_object *json)
{
	const PfDurations *nested = pf_meter_result(meter)->calls.nested;
	g_autoptr(PfDurations) durations = pf_meter_outermost(meter);

	pf_json_set_count(json, "outermost_calls", pf_durations_count(durations));
	pf_durations_to_json(durations, pf_json_set_object(json, "outermost"));
	pf_durations_to_json(nested, pf_json_set_object(json, "nested"));
	pf_durations_merge(durations, nested);
	pf_durations_to_json(durations, json);
}

static void summarize(PfEngine *engine, PfSummary *summary)
{
	const ScopeEngine *self = (const ScopeEngine *)engine;
	const PfMeterResult *result = pf_meter_result(self->meter);
	const int64_t hits = pf_perf_group_hits(self->group);
	/* While it runs, the kernel's counts are ahead of what has been read. */
	const int64_t lost = engine->stopped_ns && hits >= 0 ? hits - result->samples : PF_UNKNOWN;
	const int64_t entries = pf_perf_side_counter(engine->perf, self->entries).value;
	const int64_t missed =
		lost == 0 && !self->doubled ? MAX(entries - result->entries, 0) : PF_UNKNOWN;
	const PfCounted counted = { .inside = hits >= 0 ? result->calls.inside : NULL,
				    .cost = &self->cost,
				    .probe_faults = result->probe_faults,
				    .doubled = self->doubled };
	json_object *json = summary->scope = json_object_new_object();

	set_durations(self->meter, json);
	pf_json_set_count(json, "unfinished", result->unfinished + result->calls.open);
	pf_json_set_count(json, "unmatched", result->unmatched);
	pf_json_set_count(json, "lost", lost);
	pf_json_set_count(json, "broken", result->broken);
	pf_json_set_count(json, "left_by_jump", result->left_by_jump);
	/* After a loss of task records, nothing shows that a missed call was made elsewhere. */
	pf_json_set_count(json, "unfollowed", result->tasks_lost && missed ? PF_UNKNOWN : missed);
	pf_json_set_count(json, "unidentified", result->tasks_lost ? missed : 0);
	pf_json_set_bool(json, "detached", result->detached);
	pf_json_set_bool(json, "stopped_for_writer", engine->must_stop);
	pf_json_set_bool(json, "counters_fit", hits >= 0);
	pf_json_set_count(json, "probe_cost_ns", self->cost.duration_ns);
	pf_json_set_count(json, "probe_faults", result->probe_faults);
	pf_counters_to_json(self->counters, &counted, json);
}

static void clear(PfEngine *engine)
{
	ScopeEngine *self = (ScopeEngine *)engine;

	pf_perf_group_free(self->group);
	pf_probes_free(self->probes);
	pf_meter_free(self->meter);
	pf_counters_free(self->counters);
	pf_clock_release();
}

const PfEngineClass pf_scope_engine_class = {
	sizeof(ScopeEngine), arm, feed, tend, stop, summarize, clear,
};
