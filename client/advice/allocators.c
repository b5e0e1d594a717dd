#include "client/advice/allocators.h"

#include <inttypes.h>
#include <string.h>

#include "client/history/ranges.h"
#include "client/symbols/runtime.h"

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
	ARENA_HEADER_BYTES = 48,
	THREAD_HEADER_BYTES = 8192,
	SYSMALLOC_BYTES = 4096, /* the code that gets memory from the kernel is no longer */
	JUDGEMENTS = 251,
};

typedef enum {
	USE_OTHER,
	USE_HEAP,
	USE_BLOCK, /* glibc's malloc mapped it for one allocation */
	USE_ARENA,
	USE_THREAD_STACK,
} Use;

typedef struct {
	PfMapping *mapping;
	Use use;
} Judgement;

typedef struct {
	PfAllocator runtime; /* it has the anonymous memory that glibc's malloc has not */
	bool has_glibc_heap;
	uint64_t in_sysmalloc;	/* the instruction that wrote the heap's first header, or 0 */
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
	Judgement judgements[JUDGEMENTS]; /* of recent mappings */
	uint32_t streak;
	bool is_settled;       /* the rest of that streak can show nothing new */
	Use use;	       /* of the latest fault's memory */
	PfAllocator allocator; /* likewise */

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
	for (size_t i = 0; i < JUDGEMENTS; i++)
		g_clear_pointer(&self->judgements[i].mapping, pf_mapping_unref);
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
	const bool is_at_size = fault->data.address % CHUNK_ALIGNMENT == CHUNK_SIZE_OFFSET;

	if (fault->access != PF_ACCESS_WRITE || fault->kernel_mode)
		return false;
	if (is_named(self, &fault->code, fault->pid, inner))
		return true;
	if (!pf_is_library(fault->code.object, "libc"))
		return false;
	/* A stripped library does not name malloc's inner functions. */
	if (!fault->stack)
		return is_at_size;
	for (uint32_t i = 0; i < fault->stack->depth; i++) {
		const PfPlace *frame = &fault->stack->frames[i];

		if (frame->object != fault->code.object)
			break;
		/* The aligned allocators leave no frame of their own, and memset calls nothing. */
		if ((i > 0 && is_at_size) || is_named(self, frame, fault->pid, outer))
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
		space->in_sysmalloc = parent->in_sysmalloc;
	} else if (change->type == PF_CHANGE_MAP) {
		if (pf_is_library(change->start.object, "libjvm"))
			space->runtime = PF_ALLOCATOR_JVM;
		else if (!space->runtime && pf_is_library(change->start.object, "libjemalloc"))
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

/* An arena is reserved without access, opened up as it grows, and has a header at its start. */
static bool is_arena(const PfMappedRange *range)
{
	const PfFault *first = &range->mapping->first_touch;

	return range->is_protected && range->mapping->bytes >= ARENA_BYTES &&
	       range->mapping->bytes <= 2 * ARENA_BYTES &&
	       first->data.address % ARENA_BYTES < ARENA_HEADER_BYTES &&
	       pf_is_library(first->code.object, "libc");
}

/* Before version 2.34, glibc kept its threads in a library of their own. */
static bool is_threads_library(const PfObject *object)
{
	return pf_is_library(object, "libc") || pf_is_library(object, "libpthread");
}

/* glibc opens up all of a thread's stack but its guard, and describes the thread at its top. */
static bool is_thread_stack(const PfMappedRange *range)
{
	const PfMapping *mapping = range->mapping;
	const PfFault *first = &mapping->first_touch;

	return range->is_protected && range->start > mapping->start.address &&
	       mapping->start.address + mapping->bytes - first->data.address <=
		       THREAD_HEADER_BYTES &&
	       is_threads_library(first->code.object);
}

/*
 * Some builds, such as Debian 11's, begin a mapped block's header at its first byte, where memset
 * might write too. With no names or stack, only nearness to known code tells the two apart.
 */
static bool is_header_of_block(const Space *space, const PfMapping *mapping)
{
	const PfFault *first = &mapping->first_touch;

	return space->in_sysmalloc && first->access == PF_ACCESS_WRITE &&
	       first->data.address == mapping->start.address &&
	       first->code.address - space->in_sysmalloc + SYSMALLOC_BYTES < 2 * SYSMALLOC_BYTES;
}

static Use find_use(PfAllocators *self, Space *space, const PfFault *fault)
{
	const PfFault *first = &fault->range->mapping->first_touch;

	if (fault->data.object && strcmp(fault->data.object->name, "[heap]") == 0)
		return USE_HEAP;
	if (!fault->range->mapping->is_touched)
		return USE_OTHER;
	if (is_arena(fault->range))
		return USE_ARENA;
	if (is_thread_stack(fault->range))
		return USE_THREAD_STACK;
	if (is_by_glibc_malloc(self, first) || is_header_of_block(space, fault->range->mapping))
		return fault->range->is_protected ? USE_ARENA : USE_BLOCK;

	const char *name =
		space->runtime ? NULL : pf_symbols_code(self->symbols, &first->code, first->pid);

	if (name && g_str_has_prefix(name, "runtime."))
		space->runtime = PF_ALLOCATOR_GO;
	return USE_OTHER;
}

static Use use_of(PfAllocators *self, Space *space, const PfFault *fault)
{
	PfMapping *mapping = fault->range->mapping;
	Judgement *known = &self->judgements[GPOINTER_TO_SIZE(mapping) % JUDGEMENTS];

	if (known->mapping == mapping)
		return known->use;
	g_clear_pointer(&known->mapping, pf_mapping_unref);
	*known = (Judgement){ g_rc_box_acquire(mapping), find_use(self, space, fault) };
	if (known->use == USE_BLOCK && mapping->first_touch.time_ns == fault->time_ns &&
	    g_hash_table_add(space->blocks, GSIZE_TO_POINTER(mapping->start.address))) {
		space->block_bytes += mapping->bytes;
		space->peak_bytes = MAX(space->peak_bytes, space->block_bytes);
	}
	return known->use;
}

static void judge_fault(PfAllocators *self, const PfFault *fault)
{
	self->use = USE_OTHER;
	self->is_settled = true;
	if (!fault->range || fault->range->mapping->backing != PF_BACKING_ANONYMOUS)
		return;

	Space *space = space_of(self, fault->space);

	self->use = use_of(self, space, fault);
	if (self->use == USE_HEAP && !space->has_glibc_heap && is_by_glibc_malloc(self, fault)) {
		space->has_glibc_heap = true;
		if (fault->data.address == fault->range->mapping->start.address + CHUNK_SIZE_OFFSET)
			space->in_sysmalloc = fault->code.address;
	}
	/* These two go by each fault's address. */
	self->is_settled = self->use == USE_HEAP ? space->has_glibc_heap : self->use != USE_ARENA;
	if (fault->reason != PF_REASON_GIVEN_BACK)
		return;
	if (self->use == USE_ARENA) {
		self->kept_bytes = MAX(self->kept_bytes, fault->data.address % ARENA_BYTES);
		/* No threshold keeps a thread's further arenas from being unmapped once empty. */
		self->needs_one_arena |= fault->released_by == PF_RELEASE_MUNMAP;
	} else if (self->use == USE_BLOCK) {
		space->reuses_blocks = true;
		self->largest_block = MAX(self->largest_block, fault->range->mapping->bytes);
		self->needs_one_arena |= !fault->first_thread && space->peak_bytes >= ARENA_BYTES;
	}
	note_kept(self, space);
}

static PfAllocator find_allocator(PfAllocators *self, const PfFault *fault)
{
	if (!fault->range || fault->range->mapping->backing != PF_BACKING_ANONYMOUS ||
	    (fault->data.object && fault->data.object->type == PF_OBJECT_BSS))
		return PF_ALLOCATOR_OTHER;

	const Space *space = space_of(self, fault->space);

	if (self->use == USE_HEAP)
		return space->has_glibc_heap ? PF_ALLOCATOR_GLIBC : PF_ALLOCATOR_OTHER;
	if (self->use == USE_THREAD_STACK)
		return PF_ALLOCATOR_OTHER;
	if (self->use != USE_OTHER)
		return PF_ALLOCATOR_GLIBC;
	/* A library may bring jemalloc along without its taking malloc's place. */
	if (space->runtime == PF_ALLOCATOR_JEMALLOC && space->has_glibc_heap)
		return PF_ALLOCATOR_OTHER;
	return space->runtime;
}

void pf_allocators_see_fault(PfAllocators *self, const PfFault *fault)
{
	if (pf_continues_streak(fault, &self->streak) && self->is_settled)
		return;
	judge_fault(self, fault);
	self->allocator = find_allocator(self, fault);
}

PfAllocator pf_allocators_owner(const PfAllocators *self)
{
	return self->allocator;
}

bool pf_allocators_in_heap(const PfAllocators *self)
{
	return self->use == USE_HEAP;
}

bool pf_allocators_in_thread_stack(const PfAllocators *self)
{
	return self->use == USE_THREAD_STACK;
}

bool pf_allocators_in_arena(const PfAllocators *self)
{
	return self->use == USE_ARENA;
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
