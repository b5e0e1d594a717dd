#include "common/recording/decoder.h"

typedef struct {
	PfObject *object;
	uint64_t bias;
	uint64_t last_offset[2];
} Site;

typedef struct {
	uint64_t faults_before;
	PfChange change;
} PlacedChange;

typedef struct {
	GHashTable *known;
	GPtrArray *objects;
	GArray *sites;
	GArray *threads;
	GPtrArray *stacks;
	GArray *changes;
	guint changes_given;
	uint64_t count;
	PfCursor columns[PF_COLUMN_COUNT];
	uint64_t row[PF_COLUMN_COUNT];
	PfColumn varying[PF_COLUMN_COUNT];
	size_t varying_count;
	uint64_t last_traits;
} Block;

/* The longest time in nanoseconds. It is over a century, yet adding two cannot overflow. */
#define LONGEST_TIME ((UINT64_C(1) << 62) - 1)

static PfPlace place_at(const Site *site, uint64_t offset)
{
	const bool kernel = site->object && site->object->type == PF_OBJECT_KERNEL;

	return (PfPlace){ kernel ? 0 : site->bias + offset, offset, site->object };
}

static bool define_site(Block *block, PfCursor *body)
{
	const uint64_t number = pf_get_number(body);
	Site site = { .bias = pf_get_number(body) };

	if (number > block->objects->len)
		return false;
	site.object = number ? block->objects->pdata[number - 1] : NULL;
	g_array_append_val(block->sites, site);
	return true;
}

static void define_thread(Block *block, PfCursor *body)
{
	PfThreadRecord thread = { 0 };

	thread.pid = (uint32_t)pf_get_number(body);
	thread.tid = (uint32_t)pf_get_number(body);
	thread.space = (uint32_t)pf_get_number(body);
	g_strlcpy(thread.comm, pf_get_string(body), sizeof(thread.comm));
	/* The first release did not record the name of the process. */
	if (body->at != body->end)
		g_strlcpy(thread.process, pf_get_string(body), sizeof(thread.process));
	g_array_append_val(block->threads, thread);
}

static bool define_stack(Block *block, PfCursor *body)
{
	PfPlace frames[PF_MAX_FRAMES];
	uint32_t depth = 0;

	for (; body->at != body->end; depth++) {
		const uint64_t site = pf_get_number(body);

		if (site >= block->sites->len || depth == PF_MAX_FRAMES)
			return false;
		frames[depth] =
			place_at(&g_array_index(block->sites, Site, site), pf_get_number(body));
	}

	PfStack *stack = pf_stack_new(depth);

	for (uint32_t i = 0; i < depth; i++) {
		stack->frames[i] = frames[i];
		pf_object_ref(frames[i].object);
	}
	g_ptr_array_add(block->stacks, stack);
	return depth > 0;
}

static bool define_change(Block *block, PfCursor *body)
{
	const uint64_t type = pf_get_number(body);
	PlacedChange placed = { .faults_before = pf_get_number(body) };
	PfChange *change = &placed.change;

	change->time_ns = (int64_t)(pf_get_number(body) & LONGEST_TIME);
	change->space = (uint32_t)pf_get_number(body);

	const uint64_t site = pf_get_number(body);

	if (site >= block->sites->len)
		return false;
	change->start = place_at(&g_array_index(block->sites, Site, site), pf_get_number(body));
	change->length = pf_get_number(body);
	change->other = pf_get_number(body);
	change->value = pf_get_number(body);
	change->type = (PfChangeType)type;
	if (type < PF_CHANGE_TYPE_COUNT)
		g_array_append_val(block->changes, placed);
	return true;
}

static bool take_record(Block *block, uint64_t type, PfCursor *body)
{
	PfObject *object;

	switch (type) {
	case PF_RECORD_OBJECT:
		object = pf_get_object(body, block->known);
		g_ptr_array_add(block->objects, object);
		return object != NULL;
	case PF_RECORD_SITE:
		return define_site(block, body);
	case PF_RECORD_THREAD:
		define_thread(block, body);
		return true;
	case PF_RECORD_STACK:
		return define_stack(block, body);
	case PF_RECORD_CHANGE:
		return define_change(block, body);
	case PF_RECORD_COUNT:
		block->count = pf_get_number(body);
		return true;
	default:
		/* Any other type is from a later release, and is skipped. */
		if (type >= PF_RECORD_FIRST_COLUMN &&
		    type < PF_RECORD_FIRST_COLUMN + PF_COLUMN_COUNT)
			block->columns[type - PF_RECORD_FIRST_COLUMN] = *body;
		return true;
	}
}

static inline bool get_place(Block *block, uint64_t index, uint64_t step, bool is_code,
			     PfPlace *place)
{
	if (index >= block->sites->len)
		return false;

	Site *site = &g_array_index(block->sites, Site, index);

	site->last_offset[is_code] += pf_unzigzag(step);
	*place = place_at(site, site->last_offset[is_code]);
	return true;
}

/* Most columns of a busy block hold one number over and over, and need reading only once. */
static void find_varying(Block *block)
{
	for (PfColumn c = 0; c < PF_COLUMN_COUNT; c++) {
		PfCursor rest = block->columns[c];
		const uint8_t *start = rest.at;

		if (!start && c == PF_COLUMN_READ_PAGES)
			continue;
		block->row[c] = pf_get_number(&rest);

		const size_t width = (size_t)(rest.at - start), size = (size_t)(rest.end - start);

		if (!start || rest.overrun || size / width != block->count ||
		    memcmp(start, rest.at, size - width) != 0)
			block->varying[block->varying_count++] = c;
	}
}

/* Updates `fault`, which holds the previous fault of the block. */
static bool get_fault(Block *block, PfFault *fault)
{
	uint64_t *row = block->row;
	bool overrun = false;

	for (size_t i = 0; i < block->varying_count; i++) {
		const PfColumn c = block->varying[i];

		row[c] = pf_get_number(&block->columns[c]);
		overrun |= block->columns[c].overrun;
	}
	if (overrun || row[PF_COLUMN_THREAD] >= block->threads->len ||
	    row[PF_COLUMN_STACK] > block->stacks->len)
		return false;

	const PfThreadRecord *thread =
		&g_array_index(block->threads, PfThreadRecord, row[PF_COLUMN_THREAD]);

	fault->time_ns = (int64_t)(((uint64_t)fault->time_ns + pf_unzigzag(row[PF_COLUMN_TIME])) &
				   LONGEST_TIME);
	fault->skew_ns = (int64_t)(row[PF_COLUMN_SKEW] & LONGEST_TIME);
	fault->latency_ns = (int64_t)(row[PF_COLUMN_LATENCY] & LONGEST_TIME) - 1;
	fault->pid = thread->pid;
	fault->tid = thread->tid;
	fault->space = thread->space;
	memcpy(fault->comm, thread->comm, sizeof(fault->comm));
	memcpy(fault->process, thread->process, sizeof(fault->process));
	fault->read_pages = (uint32_t)row[PF_COLUMN_READ_PAGES];
	fault->cpu = (uint32_t)row[PF_COLUMN_CPU];
	fault->stack = row[PF_COLUMN_STACK] ? block->stacks->pdata[row[PF_COLUMN_STACK] - 1] : NULL;
	/* Packed traits of 0 unpack to a zeroed fault, so these two starting values agree. */
	if (row[PF_COLUMN_TRAITS] != block->last_traits &&
	    !pf_fault_unpack(fault, row[PF_COLUMN_TRAITS]))
		return false;
	block->last_traits = row[PF_COLUMN_TRAITS];
	return get_place(block, row[PF_COLUMN_DATA_SITE], row[PF_COLUMN_DATA_OFFSET], false,
			 &fault->data) &&
	       get_place(block, row[PF_COLUMN_CODE_SITE], row[PF_COLUMN_CODE_OFFSET], true,
			 &fault->code);
}

static inline void give_changes(Block *block, uint64_t faults_before, const PfLogSink *sink)
{
	for (; sink->change && block->changes_given < block->changes->len; block->changes_given++) {
		const PlacedChange *next =
			&g_array_index(block->changes, PlacedChange, block->changes_given);

		if (next->faults_before > faults_before)
			break;
		sink->change(&next->change, sink->data);
	}
}

bool pf_decode_faults(PfCursor records, GHashTable *objects, const PfLogSink *sink)
{
	g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(PlacedChange));
	g_autoptr(GPtrArray) numbered = g_ptr_array_new();
	g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(Site));
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(PfThreadRecord));
	g_autoptr(GPtrArray) stacks =
		g_ptr_array_new_with_free_func((GDestroyNotify)pf_stack_unref);
	Block block = { .known = objects,
			.objects = numbered,
			.sites = sites,
			.threads = threads,
			.stacks = stacks,
			.changes = changes };
	PfFault fault = { 0 };
	PfCursor body;
	uint64_t type;

	while (pf_get_record(&records, &type, &body))
		if (!take_record(&block, type, &body) || body.overrun)
			return false;
	if (records.overrun)
		return false;
	find_varying(&block);
	for (uint64_t i = 0; i < block.count; i++) {
		if (!get_fault(&block, &fault))
			return false;
		give_changes(&block, i, sink);
		sink->fault(&fault, sink->data);
	}
	give_changes(&block, UINT64_MAX, sink);
	return true;
}
