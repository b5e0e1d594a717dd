#include "daemon/capture/engine.h"

#include <string.h>

#include "common/error.h"
#include "daemon/base/clock.h"

enum {
	/* If the counter still moves after this many tries, the ledger shows the gap. */
	MOST_DISABLES = 16,
};

static void feed(const PfEvent *event, void *data)
{
	PfEngine *engine = data;

	if (event->type < PF_EVENT_GAP && pf_tasks_find(engine->tasks, event->tid))
		pf_tasks_note_activity(engine->tasks, event->time_ns);
	engine->class->feed(event, engine);
}

PfEngine *pf_engine_new(const PfEngineClass *class, const PfRequest *request)
{
	PfEngine *engine = g_malloc0(class->size);

	engine->class = class;
	engine->request = request;
	engine->plan = pf_ring_plan(&request->options, request->buffer_bytes);
	engine->rings = pf_ring_list_new();
	engine->merge = pf_merge_new(engine->rings, feed, engine);
	engine->tasks = pf_tasks_new();
	return engine;
}

void pf_engine_free(PfEngine *engine)
{
	const PfRequest *request = engine->request;

	pf_merge_free(engine->merge);
	pf_perf_side_free(engine->perf);
	g_ptr_array_unref(engine->rings);
	engine->class->clear(engine);
	pf_ring_budget_free(engine->budget);
	pf_tasks_free(engine->tasks);
	for (PfResource r = 0; r < PF_RESOURCE_COUNT; r++)
		pf_quota_adjust(request->quota, request->owner.uid, r, -engine->held[r]);
	g_free(engine);
}

bool pf_engine_check_wanted(const PfEngine *engine, GError **error)
{
	return !g_atomic_int_get(&engine->request->cancelled) ||
	       pf_fail(error, PF_ERROR_FAILED, "the capture was stopped before it had started");
}

bool pf_engine_arm(PfEngine *engine, GError **error)
{
	const PfRequest *request = engine->request;
	const PfRingRequest rings = { &request->options, request->buffer_bytes, request->quota,
				      request->owner.uid, &request->cancelled };

	engine->budget = pf_ring_budget_new(&rings, error);
	if (!engine->budget || !pf_engine_check_wanted(engine, error) ||
	    !engine->class->arm(engine, error))
		return false;
	pf_ring_budget_spent(engine->budget);
	return true;
}

bool pf_engine_take(PfEngine *engine, PfResource resource, int64_t amount, GError **error)
{
	if (!pf_engine_check_wanted(engine, error) ||
	    !pf_quota_take(engine->request->quota, engine->request->owner.uid, resource, amount,
			   error))
		return false;
	engine->held[resource] += amount;
	return true;
}

bool pf_engine_open_perf(PfEngine *engine, PfPerfSetup setup, GError **error)
{
	setup.launched = engine->request->launched;
	memcpy(setup.ring_bytes, engine->plan.bytes, sizeof(setup.ring_bytes));
	/* These two belong to the tracer and to the scope's group. */
	setup.ring_bytes[PF_STREAM_FTRACE] = setup.ring_bytes[PF_STREAM_SCOPE] = 0;
	if (!pf_engine_check_wanted(engine, error))
		return false;
	engine->perf = pf_perf_side_new(&setup, engine->rings, error);
	return engine->perf != NULL;
}

bool pf_engine_drain(PfEngine *engine)
{
	return pf_merge_drain(engine->merge, pf_now_ns());
}

/*
 * A task that is inside fork can copy an event just before it is disabled, and its child then goes
 * on counting. So the totals are final only if they were the same on both sides of a drain.
 */
PfPerfTotals pf_engine_stop_perf(PfEngine *engine)
{
	PfPerfTotals before, after;
	int tries = 0;

	do {
		pf_perf_side_disable(engine->perf);
		before = pf_perf_side_totals(engine->perf, PF_STREAM_FAULTS);
		pf_engine_drain(engine);
		after = pf_perf_side_totals(engine->perf, PF_STREAM_FAULTS);
	} while ((before.count != after.count || before.lost != after.lost) &&
		 ++tries < MOST_DISABLES);
	return after;
}

/* /proc confirms each, because the record of an exit can be lost. */
static int64_t count_left_running(const PfEngine *engine)
{
	g_autoptr(GList) threads = pf_tasks_list(engine->tasks);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	PfStat stat;

	for (const GList *item = threads; item; item = item->next) {
		const PfThread *thread = item->data;

		if (thread->pid && pf_thread_is_alive(thread) &&
		    pf_thread_stat(thread->tid, &stat) && stat.state != 'Z')
			g_hash_table_add(pids, GUINT_TO_POINTER(thread->pid));
	}
	return g_hash_table_size(pids);
}

void pf_engine_summarize_run(const PfEngine *engine, PfSummary *summary)
{
	const bool exited = summary->run.state == PF_STATE_EXITED;
	const int64_t start_ns = pf_tasks_start_ns(engine->tasks);
	const int64_t last_ns = pf_tasks_last_ns(engine->tasks);
	int64_t end_ns = engine->stopped_ns ? MAX(engine->stopped_ns, last_ns) : pf_now_ns();

	/* The daemon hears of an exit some time after the kernel has recorded it. */
	if (exited && pf_tasks_saw_exit(engine->tasks))
		end_ns = last_ns;
	summary->run.duration_ns = start_ns ? MAX(end_ns - start_ns, 0) : 0;
	if (summary->run.tasks_lost == 0)
		summary->run.thread_time_ns = pf_tasks_thread_time_ns(engine->tasks, end_ns);
	if (exited && summary->subject.launched)
		summary->run.left_running = count_left_running(engine);
}
