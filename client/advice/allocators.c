#include "client/advice/allocators.h"

#include <inttypes.h>
#include <string.h>

#include "client/history/ranges.h"

/* Facts about glibc's malloc on a 64-bit machine. */
#define LARGEST_MMAP_THRESHOLD (UINT64_C(32) << 20)
#define ARENA_BYTES (UINT64_C(64) << 20)
/* What malloc leaves at the top of a heap when it trims, with room to spare. */
#define TOP_PAD_BYTES (UINT64_C(256) << 10)
/* A file can claim any size, and sums of sizes must not overflow. */
#define MOST_BYTES (UINT64_C(1) << 48)

enum {
	CHUNK_ALIGNMENT = 16,
	CHUNK_SIZE_OFFSET = 8,
};

typedef struct {
	PfAllocator runtime; /* it has the anonymous memory that glibc's malloc has not */
	bool has_glibc_heap;
	uint64_t trimmed_start; /* the part of the heap that brk has ever released */
	uint64_t trimmed_end;
	GHashTable *blocks;   /* the addresses of the blocks that malloc has mapped, as a set */
	uint64_t block_bytes; /* how much of those is in use */
	uint64_t peak_bytes;  /* the most that has been */
	bool reuses_blocks;
} Space;

struct PfAllocators {
	PfSymbols *symbols;
	GHashTable *spaces;
	uint32_t latest_space;
	Space *latest;
	PfMapping *judged; /* the latest mapping whose first touch was looked at */
	bool is_block;	   /* and whether malloc made it */

	uint64_t kept_bytes; /* the most that one process would have to keep */
	uint64_t largest_block;
	bool needs_one_arena;
};

static void free_space(void *data)
{
	Space *space = data;

	g_hash_table_unref(space->blocks);
	g_free(space);
}

PfAllocators *pf_allocators_new(PfSymbols *symbols)
{
	PfAllocators *self = g_new0(PfAllocators, 1);

	self->symbols = symbols;
	self->spaces = g_hash_table_new_full(NULL, NULL, NULL, free_space);
	return self;
}

void pf_allocators_free(PfAllocators *self)
{
	g_clear_pointer(&self->judged, pf_mapping_unref);
	g_hash_table_unref(self->spaces);
	g_free(self);
}

static Space *space_of(PfAllocators *self, uint32_t number)
{
	if (self->latest && self->latest_space == number)
		return self->latest;
	self->latest_space = number;
	self->latest = g_hash_table_lookup(self->spaces, GUINT_TO_POINTER(number));
	if (!self->latest) {
		self->latest = g_new0(Space, 1);
		self->latest->blocks = g_hash_table_new(NULL, NULL);
		g_hash_table_insert(self->spaces, GUINT_TO_POINTER(number), self->latest);
	}
	return self->latest;
}

static bool is_library(const PfObject *object, const char *prefix)
{
	return object && object->type == PF_OBJECT_FILE &&
	       g_str_has_prefix(pf_short_name(object->name), prefix);
}

static bool is_named(PfAllocators *self, const PfPlace *place, uint32_t pid,
		     const char *const *names)
{
	const char *name = pf_symbols_code(self->symbols, place, pid);

	return name && g_strv_contains(names, name);
}

/* Whether glibc's malloc took the fault, as it does when it writes the header of a new chunk. */
static bool is_by_glibc_malloc(PfAllocators *self, const PfFault *fault)
{
	static const char *const inner[] = { "sysmalloc", "sysmalloc_mmap",
					     "sysmalloc_mmap.constprop.0", "_int_malloc", NULL };
	static const char *const outer[] = { "malloc",	       "calloc",
					     "realloc",	       "__libc_malloc",
					     "__libc_calloc",  "__libc_realloc",
					     "posix_memalign", "aligned_alloc",
					     "memalign",       NULL };

	if (fault->access != PF_ACCESS_WRITE || fault->kernel_mode)
		return false;
	if (is_named(self, &fault->code, fault->pid, inner))
		return true;
	if (!is_library(fault->code.object, "libc.so.6"))
		return false;
	/* A stripped library does not name malloc's inner functions. */
	if (!fault->stack)
		return fault->data.address % CHUNK_ALIGNMENT == CHUNK_SIZE_OFFSET;
	for (uint32_t i = 0; i < fault->stack->depth; i++) {
		const PfPlace *frame = &fault->stack->frames[i];

		if (frame->object != fault->code.object)
			break;
		if (is_named(self, frame, fault->pid, outer))
			return true;
	}
	return false;
}

static void note_kept(PfAllocators *self, const Space *space)
{
	const uint64_t trimmed = MIN(space->trimmed_end - space->trimmed_start, MOST_BYTES);
	const uint64_t blocks = space->reuses_blocks ? MIN(space->peak_bytes, MOST_BYTES) : 0;

	self->kept_bytes = MAX(self->kept_bytes, (space->has_glibc_heap ? trimmed : 0) + blocks);
}

void pf_allocators_see_change(PfAllocators *self, const PfChange *change)
{
	const uint64_t start = change->start.address;
	Space *space = space_of(self, change->space);

	if (change->type == PF_CHANGE_END) {
		g_hash_table_remove(self->spaces, GUINT_TO_POINTER(change->space));
		self->latest = NULL;
	} else if (change->type == PF_CHANGE_FORK) {
		const Space *parent = space_of(self, (uint32_t)change->other);

		space->runtime = parent->runtime;
		space->has_glibc_heap = parent->has_glibc_heap;
	} else if (change->type == PF_CHANGE_MAP) {
		if (is_library(change->start.object, "libjvm.so"))
			space->runtime = PF_ALLOCATOR_JVM;
		else if (!space->runtime && is_library(change->start.object, "libjemalloc.so"))
			space->runtime = PF_ALLOCATOR_JEMALLOC;
	} else if (change->type == PF_CHANGE_SHRINK_HEAP) {
		space->trimmed_start =
			space->trimmed_end ? MIN(space->trimmed_start, start) : start;
		space->trimmed_end = MAX(space->trimmed_end, start + change->length);
		note_kept(self, space);
	} else if (change->type == PF_CHANGE_UNMAP &&
		   g_hash_table_remove(space->blocks, GSIZE_TO_POINTER(start))) {
		space->block_bytes -= MIN(change->length, space->block_bytes);
	}
}

static bool is_heap(const PfFault *fault)
{
	return fault->data.object && strcmp(fault->data.object->name, "[heap]") == 0;
}

/* An arena is reserved whole, at a multiple of its size, and malloc writes its header first. */
bool pf_is_in_thread_arena(const PfFault *fault)
{
	const PfMapping *mapping = fault->range ? fault->range->mapping : NULL;

	return mapping && mapping->is_touched && mapping->bytes >= ARENA_BYTES &&
	       mapping->bytes <= 2 * ARENA_BYTES && fault->range->protection &&
	       mapping->first_touch.data.address % ARENA_BYTES < 4096 &&
	       !mapping->first_touch.first_thread && !is_heap(fault);
}

static void judge_mapping(PfAllocators *self, Space *space, const PfFault *fault)
{
	PfMapping *mapping = fault->range->mapping;
	const PfFault *first = &mapping->first_touch;

	g_clear_pointer(&self->judged, pf_mapping_unref);
	self->judged = g_rc_box_acquire(mapping);
	self->is_block = false;
	if (mapping->backing != PF_BACKING_ANONYMOUS || !mapping->is_touched || is_heap(fault))
		return;

	const char *name =
		space->runtime ? NULL : pf_symbols_code(self->symbols, &first->code, first->pid);

	if (name && g_str_has_prefix(name, "runtime."))
		space->runtime = PF_ALLOCATOR_GO;
	self->is_block = is_by_glibc_malloc(self, first);
	if (self->is_block && first->time_ns == fault->time_ns &&
	    g_hash_table_add(space->blocks, GSIZE_TO_POINTER(mapping->start.address))) {
		space->block_bytes += mapping->bytes;
		space->peak_bytes = MAX(space->peak_bytes, space->block_bytes);
	}
}

void pf_allocators_see_fault(PfAllocators *self, const PfFault *fault)
{
	if (!fault->range || fault->range->mapping->backing != PF_BACKING_ANONYMOUS)
		return;

	Space *space = space_of(self, fault->space);

	if (fault->range->mapping != self->judged)
		judge_mapping(self, space, fault);
	if (!space->has_glibc_heap && is_heap(fault))
		space->has_glibc_heap = is_by_glibc_malloc(self, fault);
	if (fault->reason != PF_REASON_GIVEN_BACK)
		return;
	if (self->is_block) {
		space->reuses_blocks = true;
		self->largest_block = MAX(self->largest_block, fault->range->mapping->bytes);
		/* A thread's arena cannot grow past its size, and is unmapped when it empties. */
		self->needs_one_arena |= !fault->first_thread && space->peak_bytes >= ARENA_BYTES;
	}
	note_kept(self, space);
}

PfAllocator pf_allocator_of(PfAllocators *self, const PfFault *fault)
{
	if (!fault->range || fault->range->mapping->backing != PF_BACKING_ANONYMOUS)
		return PF_ALLOCATOR_OTHER;

	const Space *space = space_of(self, fault->space);

	if (is_heap(fault) ? space->has_glibc_heap : self->is_block)
		return PF_ALLOCATOR_GLIBC;
	return space->runtime;
}

/*
 * Setting either threshold stops malloc from raising the other by itself, so both are set. Older
 * releases ignore an mmap_threshold above the largest, and there only mmap_max helps.
 */
char *pf_allocators_tunables(const PfAllocators *self)
{
	const uint64_t trim = UINT64_C(1) << g_bit_storage(self->kept_bytes + TOP_PAD_BYTES);
	GString *text = g_string_new(NULL);

	g_string_printf(text, "glibc.malloc.trim_threshold=%" PRIu64, trim);
	if (self->largest_block >= LARGEST_MMAP_THRESHOLD)
		g_string_append(text, ":glibc.malloc.mmap_max=0");
	else
		g_string_append_printf(text, ":glibc.malloc.mmap_threshold=%" PRIu64,
				       MIN(trim, LARGEST_MMAP_THRESHOLD));
	if (self->needs_one_arena)
		g_string_append(text, ":glibc.malloc.arena_max=1");
	return g_string_free(text, FALSE);
}
