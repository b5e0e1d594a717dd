#include "daemon/capture/engine.h"

#include <string.h>

#include "common/error.h"
#include "daemon/kernel/clock.h"

PfEngine *pf_engine_new(const PfEngineClass *class, const PfRequest *request)
{
	PfEngine *engine = g_malloc0(class->size);

	engine->class = class;
	engine->request = request;
	engine->plan = pf_ring_plan(&request->options, request->buffer_bytes);
	engine->rings = pf_ring_list_new();
	engine->merge = pf_merge_new(engine->rings, class->feed, engine);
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
