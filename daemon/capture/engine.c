#include "daemon/capture/engine.h"

#include "daemon/kernel/clock.h"
#include "daemon/kernel/machine.h"

/* These records are the evidence for most causes, so a tiny --buffer-size leaves them alone. */
#define LEAST_TASK_RING_BYTES (512 * PF_KIB)

PfEngine *pf_engine_new(const PfEngineClass *class, const PfRequest *request)
{
	PfEngine *engine = g_malloc0(class->size);

	engine->class = class;
	engine->request = request;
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
	pf_tasks_free(engine->tasks);
	for (PfResource r = 0; r < PF_RESOURCE_COUNT; r++)
		pf_quota_adjust(request->quota, request->owner.uid, r, -engine->held[r]);
	g_free(engine);
}

bool pf_engine_take(PfEngine *engine, PfResource resource, int64_t amount, GError **error)
{
	if (!pf_quota_take(engine->request->quota, engine->request->owner.uid, resource, amount,
			   error))
		return false;
	engine->held[resource] += amount;
	return true;
}

bool pf_engine_open_perf(PfEngine *engine, PfPerfSetup setup, GError **error)
{
	int64_t bytes = 0;

	setup.launched = engine->request->launched;
	setup.ring_bytes[PF_STREAM_TASKS] =
		MAX(engine->request->buffer_bytes / 4, LEAST_TASK_RING_BYTES);
	for (PfStream stream = 0; stream < PF_STREAM_COUNT; stream++)
		bytes += pf_perf_ring_size(setup.ring_bytes[stream]);
	if (!pf_engine_take(engine, PF_RESOURCE_BUFFER_MEMORY, bytes * pf_online_cpus(), error))
		return false;
	engine->perf = pf_perf_side_new(&setup, engine->rings, error);
	return engine->perf != NULL;
}

bool pf_engine_drain(PfEngine *engine)
{
	return pf_merge_drain(engine->merge, pf_now_ns());
}
