#include "daemon/reconcile/memory.h"

void pf_memory_call_clear(PfMemoryCall *call)
{
	pf_object_unref(g_steal_pointer(&call->remapping.object));
}

static void begin_remap(PfSpace *space, PfMemoryCall *call, const PfEvent *event)
{
	const PfRegion *region = pf_space_find(space, event->map.start);

	pf_object_unref(g_steal_pointer(&call->remapping.object));
	if (!region)
		return;
	call->remap = event->map;
	call->remapping = *region;
	call->remapping.offset += event->map.start - region->start;
	call->remapping.mapped_ns = event->time_ns;
	pf_object_ref(region->object);
}

static void end_remap(PfSpace *space, PfMemoryCall *call, const PfEvent *event)
{
	g_autoptr(PfObject) object = g_steal_pointer(&call->remapping.object);
	const PfRegion *old = pf_space_find(space, call->remap.start);
	PfRegion moved = call->remapping;

	if (!object || (int64_t)event->map.start < 0)
		return;
	/* Another thread may already have mapped something new in the old place. */
	if (old && old->mapped_ns <= moved.mapped_ns && !call->remap.keep_old)
		pf_space_unmap(space, call->remap.start, call->remap.length);
	moved.object = object;
	moved.start = event->map.start;
	moved.end = moved.start + pf_page_up(call->remap.new_length);
	moved.mapped_ns = event->time_ns;
	if (object->type == PF_OBJECT_ANONYMOUS)
		moved.offset = moved.start;
	pf_space_insert(space, &moved);
}

void pf_memory_apply(PfSpace *space, PfMemoryCall *call, const PfEvent *event)
{
	if (event->type == PF_EVENT_MAP) {
		pf_space_map(space, &event->map, event->time_ns);
	} else if (event->type == PF_EVENT_UNMAP) {
		/* An unaligned munmap fails. */
		if (event->map.start == pf_page_up(event->map.start))
			pf_space_unmap(space, event->map.start, event->map.length);
	} else if (event->type == PF_EVENT_REMAP_ENTER) {
		begin_remap(space, call, event);
	} else if (event->type == PF_EVENT_REMAP_EXIT) {
		end_remap(space, call, event);
	} else if (event->type == PF_EVENT_BRK) {
		pf_space_set_break(space, event->map.start, event->time_ns);
	}
}
