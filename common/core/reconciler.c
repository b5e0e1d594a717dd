#include "common/core/reconciler.h"

#include <string.h>

#include "common/core/evidence.h"
#include "common/core/function-counts.h"
#include "common/core/strides.h"

/* What pairing keeps for one thread. */
typedef struct {
	PfThread *thread;
	PfSlot *open;
	PfSlot *early_walk; /* a stack walk in the open fault that came ahead of any sample */
	bool settled_as_minor;
	PfHistory history;
	PfStrideState strides;
	PfCallsInFault calls;
	GList link;
} Lane;

struct PfReconciler {
	PfReconcilerSetup setup;
	PfTasks *tasks;
	GQueue lanes;
	PfEvidence evidence;
	PfQueue queue;
	PfCalls *calls;
	PfTally tally;
	PfStrides strides;
	int64_t duplicates;
	int64_t late_majors;
	int64_t unlogged;
};

static void conclude(PfReconciler *self, PfSlot *slot)
{
	const PfPolicy *policy = &self->setup.policy;
	const bool shown = pf_policy_allows(policy, slot->proven, slot->began_ns);

	self->unlogged += !shown;
	pf_policy_hide_addresses(policy, &slot->fault, slot->kernel_address, slot->kernel_ip);
	pf_tally_add(&self->tally, &slot->fault, shown);
	pf_queue_close(&self->queue, slot, shown);
}

static void close_early_walk(PfReconciler *self, Lane *lane)
{
	PfSlot *walk = g_steal_pointer(&lane->early_walk);

	if (!walk)
		return;
	if (pf_claim_own_walk(&self->evidence, lane->open, walk->began_ns))
		walk->fault.cause = PF_CAUSE_OBSERVER;
	conclude(self, walk);
}

static void close_fault(PfReconciler *self, Lane *lane, bool cut_off)
{
	close_early_walk(self, lane);

	PfSlot *slot = g_steal_pointer(&lane->open);

	if (!slot)
		return;

	PfFault *fault = &slot->fault;

	if (fault->seen_by == PF_SEEN_FTRACE && fault->cause == PF_CAUSE_NONE)
		fault->cause =
			pf_cause_without_sample(&self->evidence, lane->thread, slot, cut_off);
	if (fault->outcome == PF_OUTCOME_UNKNOWN)
		fault->outcome = pf_infer_outcome(&self->evidence, slot, cut_off);
	fault->kind = pf_infer_kind(&self->evidence, slot);
	pf_strides_add(&self->strides, &lane->strides, fault->kind, slot->address,
		       self->setup.sight.pages);
	pf_calls_in_fault_clear(&lane->calls);
	conclude(self, slot);
}

static void retire_lane(PfThread *thread, void *data)
{
	PfReconciler *self = data;
	Lane *lane = g_steal_pointer(&thread->user);

	close_fault(self, lane, false);
	g_queue_unlink(&self->lanes, &lane->link);
	g_free(lane);
}

static Lane *lane_of(PfReconciler *self, PfThread *thread)
{
	if (!thread->user) {
		Lane *lane = g_new0(Lane, 1);

		lane->thread = thread;
		lane->link.data = lane;
		g_queue_push_tail_link(&self->lanes, &lane->link);
		thread->user = lane;
	}
	return thread->user;
}

static PfSlot *begin_fault(PfReconciler *self, const PfThread *thread, const PfEvent *event)
{
	PfSlot *slot = pf_queue_open(&self->queue);

	pf_slot_begin(slot, event, thread, &self->setup.sight.kernel,
		      pf_tasks_start_ns(self->tasks));
	slot->fault.first_thread = event->tid == self->setup.root_tid;
	return slot;
}

static void count_other_task(PfReconciler *self, const PfEvent *event)
{
	static const PfThread stranger;
	PfSlot slot = { .fault.cause = PF_CAUSE_OTHER_TASK };

	pf_slot_begin(&slot, event, &stranger, &self->setup.sight.kernel,
		      pf_tasks_start_ns(self->tasks));
	pf_tally_add(&self->tally, &slot.fault,
		     pf_policy_allows(&self->setup.policy, false, event->time_ns));
	pf_fault_clear(&slot.fault);
}

/* perf stamps a sample, walks the stack and only then writes the sample, so it can be read last. */
static bool may_precede_its_sample(const PfReconciler *self, const Lane *lane, const PfEvent *event,
				   PfCause cause)
{
	return cause == PF_CAUSE_OTHER_PROFILER && self->setup.sight.stack_walks &&
	       !event->fault.interrupt && lane->open && !lane->open->sampled_ns;
}

static void feed_trace(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	/* These come on top of whatever the thread was doing, perhaps another fault. */
	const bool nested = event->fault.atomic || event->fault.interrupt;
	const PfCause stack_walk = pf_cause_of_stack_walk(&self->evidence, event, lane->open);
	const PfCause cause = pf_cause_when_traced(
		lane->thread, &event->fault,
		self->setup.sight.starts_at_exec && !pf_tasks_saw_exec(self->tasks), stack_walk);

	if (!nested)
		close_fault(self, lane, false);

	PfSlot *slot = begin_fault(self, lane->thread, event);

	slot->proven = pf_policy_records_prove(self->tasks, lane->thread);
	slot->fault.cause = cause;
	lane->history.traced = true;
	if (nested) {
		slot->fault.outcome = PF_OUTCOME_FAILED;
		slot->fault.kind = PF_KIND_REFUSED;
		if (may_precede_its_sample(self, lane, event, cause)) {
			close_early_walk(self, lane);
			lane->early_walk = slot;
		} else {
			conclude(self, slot);
		}
		return;
	}
	lane->open = slot;
	lane->history.last_fault_ns = event->time_ns;
}

static bool is_same_fault(const PfSlot *slot, const PfFaultEvent *fault)
{
	return slot && slot->address == fault->address && slot->ip == fault->ip &&
	       slot->fault.kernel_mode == fault->kernel_mode;
}

static void begin_untraced(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	close_fault(self, lane, false);
	lane->open = begin_fault(self, lane->thread, event);
	lane->open->proven = true;
	lane->open->fault.cause = pf_cause_without_trace(&self->evidence, lane->thread,
							 &lane->history, event->time_ns);
	lane->history.last_fault_ns = event->time_ns;
}

static void feed_sample(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	PfThread *thread = lane->thread;
	const bool same = is_same_fault(lane->open, &event->fault);

	if (same && lane->open->sampled_ns && thread->doubled) {
		self->duplicates++;
		lane->open->walked = false;
		return;
	}
	if (!same || lane->open->sampled_ns)
		begin_untraced(self, lane, event);

	PfSlot *slot = lane->open;

	/* A sample proves that perf is on the thread, whatever the task records have said. */
	if (slot->fault.seen_by == PF_SEEN_FTRACE) {
		slot->fault.seen_by = PF_SEEN_BOTH;
		slot->fault.cause = PF_CAUSE_NONE;
		slot->fault.skew_ns = MAX(event->time_ns - slot->began_ns, 0);
	}
	if (thread->cover == PF_COVER_NONE)
		thread->cover = PF_COVER_DOUBTFUL;
	thread->exited = false;
	slot->watched = slot->proven = true;
	slot->sampled_ns = event->time_ns;
	close_early_walk(self, lane);
	slot->fault.pid = event->pid;
	if (event->fault.kernel_chain.count || event->fault.user_chain.count)
		pf_queue_set_stack(&self->queue, slot,
				   pf_stack_from_chains(&event->fault, thread->space,
							&self->setup.sight.kernel));
}

/* It can come before or after the period-1 sample of the same fault. */
static void feed_frequency_sample(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	if (!is_same_fault(lane->open, &event->fault) ||
	    (lane->open->fault.sampled && !lane->thread->doubled))
		begin_untraced(self, lane, event);
	lane->open->fault.sampled = true;
}

static void feed_outcome(PfReconciler *self, Lane *lane, const PfEvent *event, PfOutcome outcome)
{
	PfSlot *slot = lane->open;

	if (!slot || (outcome != PF_OUTCOME_FAILED && slot->address != event->fault.address)) {
		self->late_majors += outcome == PF_OUTCOME_MAJOR && lane->settled_as_minor;
		lane->settled_as_minor = false;
		return;
	}
	lane->settled_as_minor = false;
	slot->fault.outcome = outcome;
	slot->ended_ns = event->time_ns;
	if (self->setup.sight.minor_ends)
		slot->fault.latency_ns =
			MAX(event->time_ns - MAX(slot->began_ns, slot->sampled_ns), 0);
	close_fault(self, lane, false);
}

static void feed_call(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	if (pf_calls_is_outside_fault(self->calls, event))
		close_fault(self, lane, false);
	pf_calls_add(self->calls, event, event->tid == self->setup.root_tid,
		     lane->open ? &lane->calls : NULL);
}

static void feed_task_event(PfReconciler *self, const PfEvent *event)
{
	PfThread *thread = pf_tasks_find(self->tasks, event->tid);
	Lane *lane = thread ? thread->user : NULL;
	PfSlot *slot = lane ? lane->open : NULL;
	/* The stack grows inside the fault that asks for it. */
	const bool grows = slot && !slot->mapped && event->type == PF_EVENT_MAP &&
			   strcmp(event->map.name, "[stack]") == 0;

	/* A thread's own system call or exit shows that its last fault is over. */
	if (slot && !grows && event->type != PF_EVENT_RENAME && !event->from_proc)
		close_fault(self, lane, false);
	pf_tasks_apply(self->tasks, event);
	self->evidence.mappings_dropped = pf_tasks_dropped_mappings(self->tasks);
	if (grows)
		pf_slot_locate(slot, thread->space);
}

static void feed_gap(PfReconciler *self, const PfEvent *event)
{
	PfLoss *loss = &self->evidence.loss[event->gap.stream];

	loss->until_ns = MAX(loss->until_ns, event->gap.until_ns);
	loss->records += event->gap.records;
	pf_tasks_apply(self->tasks, event);
}

static void feed_fault_event(PfReconciler *self, Lane *lane, const PfEvent *event)
{
	switch (event->type) {
	case PF_EVENT_TRACE:
		feed_trace(self, lane, event);
		break;
	case PF_EVENT_SAMPLE:
		feed_sample(self, lane, event);
		break;
	case PF_EVENT_FREQUENCY_SAMPLE:
		feed_frequency_sample(self, lane, event);
		break;
	case PF_EVENT_MINOR:
		feed_outcome(self, lane, event, PF_OUTCOME_MINOR);
		break;
	case PF_EVENT_MAJOR:
		feed_outcome(self, lane, event, PF_OUTCOME_MAJOR);
		break;
	case PF_EVENT_SIGNAL:
		feed_outcome(self, lane, event, PF_OUTCOME_FAILED);
		break;
	case PF_EVENT_CALL:
		feed_call(self, lane, event);
		break;
	default:
		break;
	}
}

static bool is_other_task(PfReconciler *self, const PfEvent *event)
{
	const PfEvidence *evidence = &self->evidence;

	if (event->pid || pf_tasks_find(self->tasks, event->tid))
		return false;
	/* A thread that died as it was listed stays in the pid filter, and its number is reused. */
	return self->setup.sight.all_tasks || (event->time_ns - PF_SECOND > evidence->armed_ns &&
					       !evidence->loss[PF_STREAM_TASKS].records &&
					       !evidence->loss[PF_STREAM_FTRACE].records);
}

void pf_reconciler_feed(const PfEvent *event, void *reconciler)
{
	PfReconciler *self = reconciler;

	switch (pf_event_topic(event->type)) {
	case PF_TOPIC_FAULT:
		pf_tasks_apply(self->tasks, event);
		if (!is_other_task(self, event))
			feed_fault_event(self, lane_of(self, pf_tasks_ensure(self->tasks, event)),
					 event);
		else if (event->type == PF_EVENT_TRACE)
			count_other_task(self, event);
		else if (event->type == PF_EVENT_CALL)
			pf_calls_add_other_task(self->calls, event);
		break;
	case PF_TOPIC_LOSS:
		feed_gap(self, event);
		break;
	case PF_TOPIC_THREAD:
	case PF_TOPIC_MEMORY:
		feed_task_event(self, event);
		break;
	case PF_TOPIC_SCOPE:
		break;
	}
}

PfReconciler *pf_reconciler_new(const PfReconcilerSetup *setup, PfTasks *tasks)
{
	PfReconciler *self = g_new0(PfReconciler, 1);

	self->setup = *setup;
	self->tasks = tasks;
	self->evidence = (PfEvidence){ .sight = setup->sight,
				       .armed_ns = INT64_MAX,
				       .stopped_ns = INT64_MAX };
	self->queue = (PfQueue){ .sink = setup->sink, .sink_data = setup->sink_data };
	self->calls = pf_calls_new(&setup->sight.kernel);
	pf_tasks_on_retire(tasks, retire_lane, self);
	return self;
}

void pf_reconciler_free(PfReconciler *self)
{
	if (!self)
		return;
	self->queue.sink = NULL;
	pf_tasks_clear(self->tasks);
	pf_queue_clear(&self->queue);
	pf_calls_free(self->calls);
	pf_tally_clear(&self->tally);
	g_free(self);
}

void pf_reconciler_armed(PfReconciler *self, int64_t time_ns)
{
	self->evidence.armed_ns = self->setup.policy.checked_ns = time_ns;
}

void pf_reconciler_stopped(PfReconciler *self, int64_t time_ns)
{
	self->evidence.stopped_ns = time_ns;
}

void pf_reconciler_expect_function(PfReconciler *self, const char *name)
{
	pf_calls_expect(self->calls, name);
}

/* A record will close it, however long it sleeps, as under userfaultfd. */
static bool awaits_its_end(const PfReconciler *self, const PfSlot *slot)
{
	return self->setup.sight.minor_ends && slot->sampled_ns && !slot->fault.kernel_mode;
}

void pf_reconciler_list_open(const PfReconciler *self, GArray *open)
{
	for (const GList *item = self->lanes.head; item; item = item->next) {
		const Lane *lane = item->data;

		if (lane->open && !awaits_its_end(self, lane->open)) {
			const PfOpenFault fault = { lane->thread->tid, lane->open->began_ns };

			g_array_append_val(open, fault);
		}
	}
}

void pf_reconciler_settle(PfReconciler *self, const PfOpenFault *open)
{
	const PfThread *thread = pf_tasks_find(self->tasks, open->tid);
	Lane *lane = thread ? thread->user : NULL;

	if (lane && lane->open && lane->open->began_ns == open->began_ns) {
		lane->settled_as_minor = true;
		close_fault(self, lane, false);
	}
}

void pf_reconciler_expire(PfReconciler *self, int64_t time_ns)
{
	pf_queue_expire(&self->queue, time_ns);
}

void pf_reconciler_finish(PfReconciler *self)
{
	for (const GList *item = self->lanes.head; item; item = item->next) {
		Lane *lane = item->data;

		close_fault(self, lane, !lane->thread->exited);
	}
}

void pf_reconciler_summarize(const PfReconciler *self, PfPairing *pairing)
{
	pf_tally_copy(&pairing->tally, &self->tally);
	pf_calls_export(self->calls, pairing->functions);
	pairing->pending = 0;
	for (const GList *item = self->lanes.head; item; item = item->next) {
		const PfSlot *slot = ((const Lane *)item->data)->open;

		/* Once it has its sample, a fault's row is certain; only its outcome is not. */
		if (slot && slot->sampled_ns)
			pf_tally_add(&pairing->tally, &slot->fault, false);
		else if (slot)
			pairing->pending++;
	}
	pairing->mappings_dropped = self->evidence.mappings_dropped;
	pairing->duplicates = self->duplicates;
	pairing->late_majors = self->late_majors;
	pairing->unlogged = self->unlogged;
	pairing->huge_strides = self->strides.huge;
	pairing->around_strides = self->strides.around;
}
