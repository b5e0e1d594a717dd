#include "daemon/reconcile/space.h"

#include <string.h>
#include <sys/mman.h>

enum {
	MOST_REGIONS = 400000,
};

struct PfSpace {
	PfSpaceBudget *budget;
	uint32_t id;
	GTree *regions; /* PfRegion, as both key and value */
	/* Faults alternate between the data and the code that touches it. */
	const PfRegion *recent[2];
	uint64_t program_break;
};

bool pf_space_budget_is_low(const PfSpaceBudget *budget)
{
	return budget->regions > MOST_REGIONS / 4 * 3;
}

/* Regions never overlap, so a range that compares equal to one overlaps it. */
static int compare(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const PfRegion *x = a, *y = b;

	if (x->end <= y->start)
		return -1;
	return x->start >= y->end;
}

static void free_region(void *data)
{
	PfRegion *region = data;

	pf_object_unref(region->object);
	g_free(region);
}

static void add(PfSpace *space, const PfRegion *region)
{
	if (space->budget->regions == MOST_REGIONS) {
		space->budget->exceeded = true;
		return;
	}

	PfRegion *copy = g_memdup2(region, sizeof(*region));

	space->budget->regions++;
	pf_object_ref(copy->object);
	g_tree_insert(space->regions, copy, copy);
}

static gboolean copy_region(void *region, void *unused G_GNUC_UNUSED, void *space)
{
	add(space, region);
	return FALSE;
}

PfSpace *pf_space_new(PfSpaceBudget *budget, const PfSpace *from)
{
	PfSpace *space = g_rc_box_new0(PfSpace);

	space->budget = budget;
	space->id = ++budget->spaces;
	space->regions = g_tree_new_full(compare, NULL, free_region, NULL);
	if (from) {
		space->program_break = from->program_break;
		g_tree_foreach(from->regions, copy_region, space);
	}
	return space;
}

PfSpace *pf_space_ref(PfSpace *space)
{
	return g_rc_box_acquire(space);
}

static void clear_space(void *data)
{
	const PfSpace *space = data;

	space->budget->regions -= (uint32_t)g_tree_nnodes(space->regions);
	g_tree_unref(space->regions);
}

void pf_space_unref(PfSpace *space)
{
	if (space)
		g_rc_box_release_full(space, clear_space);
}

uint32_t pf_space_id(const PfSpace *space)
{
	return space->id;
}

const PfRegion *pf_space_find(PfSpace *space, uint64_t address)
{
	for (size_t i = 0; i < G_N_ELEMENTS(space->recent); i++)
		if (space->recent[i] && address >= space->recent[i]->start &&
		    address < space->recent[i]->end)
			return space->recent[i];
	if (address == UINT64_MAX)
		return NULL;

	const PfRegion key = { .start = address, .end = address + 1 };
	const PfRegion *region = g_tree_lookup(space->regions, &key);

	if (region) {
		space->recent[1] = space->recent[0];
		space->recent[0] = region;
	}
	return region;
}

void pf_space_unmap(PfSpace *space, uint64_t start, uint64_t length)
{
	const PfRegion hole = { .start = start, .end = start + pf_page_up(length) };
	PfRegion *old;

	space->recent[0] = space->recent[1] = NULL;
	while (hole.start < hole.end && (old = g_tree_lookup(space->regions, &hole))) {
		PfRegion below = *old, above = *old;

		g_tree_steal(space->regions, old);
		space->budget->regions--;
		below.end = hole.start;
		above.start = hole.end;
		above.offset += hole.end - old->start;
		if (below.start < below.end)
			add(space, &below);
		if (above.start < above.end)
			add(space, &above);
		free_region(old);
	}
}

void pf_space_insert(PfSpace *space, const PfRegion *region)
{
	if (region->start >= region->end || region->end > pf_page_up(region->end))
		return;
	pf_space_unmap(space, region->start, region->end - region->start);
	add(space, region);
}

static bool is_anonymous(const char *name)
{
	return !*name || strcmp(name, "//anon") == 0 || strcmp(name, "[heap]") == 0 ||
	       strcmp(name, "[stack]") == 0 || g_str_has_prefix(name, "[anon:");
}

static PfBacking file_backing(const char *name)
{
	if (g_str_has_prefix(name, "/dev/zero") || g_str_has_prefix(name, "/anon_hugepage"))
		return PF_BACKING_ANONYMOUS;
	if (g_str_has_prefix(name, "/memfd:") || g_str_has_prefix(name, "/dev/shm/") ||
	    g_str_has_prefix(name, "/SYSV"))
		return PF_BACKING_SHMEM;
	return g_str_has_prefix(name, "/dev/") ? PF_BACKING_OTHER : PF_BACKING_FILE;
}

/* A loader puts .bss right behind the file's writable data. The symbol table has the last word. */
static bool adopt_as_bss(PfSpace *space, PfRegion *region)
{
	const PfRegion *data = pf_space_find(space, region->start - 1);

	if (!data || data->object->type != PF_OBJECT_FILE || data->shared ||
	    !(data->prot & PROT_WRITE))
		return false;
	region->offset = data->offset + (region->start - data->start);
	region->object = pf_object_new(PF_OBJECT_BSS, data->object->name, data->object->build_id,
				       data->object->inode, data->object->mapped_wall_ns);
	return true;
}

void pf_space_map(PfSpace *space, const PfMapEvent *map, int64_t time_ns)
{
	PfRegion region = { .start = map->start,
			    .end = map->start + map->length,
			    .offset = map->start,
			    .mapped_ns = time_ns,
			    .prot = map->prot,
			    .shared = map->shared,
			    .backing = PF_BACKING_ANONYMOUS };

	if (is_anonymous(map->name)) {
		if (map->name[0] == '[')
			region.object = pf_object_new_named(PF_OBJECT_ANONYMOUS, map->name);
		else if (!adopt_as_bss(space, &region))
			region.object = pf_object_new_named(PF_OBJECT_ANONYMOUS, "[anon]");
	} else if (map->name[0] == '/' && map->name[1] != '/') {
		region.object = pf_object_new(PF_OBJECT_FILE, map->name, map->build_id, map->inode,
					      map->wall_ns);
		region.offset = map->offset;
		region.backing = file_backing(map->name);
	} else {
		region.object = pf_object_new_named(PF_OBJECT_SPECIAL, map->name);
		region.backing = PF_BACKING_OTHER;
	}
	pf_space_insert(space, &region);
	pf_object_unref(region.object);
}

/* perf reports no shrinking, and newer kernels do not yet call the first growth the heap. */
void pf_space_set_break(PfSpace *space, uint64_t address, int64_t time_ns)
{
	const uint64_t old = space->program_break, end = pf_page_up(address);

	if (old && end > old) {
		const PfMapEvent heap = { .start = old,
					  .length = end - old,
					  .prot = PROT_READ | PROT_WRITE,
					  .name = "[heap]" };
		const PfRegion *last = pf_space_find(space, end - 1);

		/* If a call was lost, `old` is stale: trust only what perf has just mapped. */
		if (last && last->start <= old && last->backing == PF_BACKING_ANONYMOUS)
			pf_space_map(space, &heap, time_ns);
	} else if (end < old) {
		pf_space_unmap(space, end, old - end);
	}
	space->program_break = end;
}
