#include "client/history/pages.h"

#include <string.h>

enum {
	ENTRY_BYTES = 32, /* in the table of each address space that has the block */
	BLOCK_STEPS = 4,  /* going through a block's pages */
};

typedef struct {
	PfPageBlock block;
	PfHistoryCost *cost;
	uint32_t refs;
	bool is_forked; /* its pages have not been marked so yet */
} Shared;

struct PfPages {
	GHashTable *blocks; /* by number */
	PfHistoryCost *cost;
	uint64_t recent_number;
	Shared *recent;
};

static void unref(void *data)
{
	Shared *shared = data;

	shared->cost->bytes -= ENTRY_BYTES;
	if (--shared->refs > 0)
		return;
	shared->cost->bytes -= (int64_t)sizeof(*shared);
	g_free(shared);
}

static void insert(PfPages *pages, void *number, Shared *shared)
{
	pages->cost->bytes += ENTRY_BYTES + (shared->refs++ ? 0 : (int64_t)sizeof(*shared));
	pages->cost->steps++;
	g_hash_table_insert(pages->blocks, number, shared);
}

PfPages *pf_pages_new(PfPages *parent, PfHistoryCost *cost)
{
	PfPages *pages = g_new0(PfPages, 1);
	GHashTableIter iter;
	void *number, *value;

	pages->blocks = g_hash_table_new_full(NULL, NULL, NULL, unref);
	pages->cost = cost;
	if (!parent)
		return pages;
	parent->recent = NULL;
	g_hash_table_iter_init(&iter, parent->blocks);
	while (g_hash_table_iter_next(&iter, &number, &value)) {
		Shared *shared = value;

		shared->is_forked = true;
		insert(pages, number, shared);
	}
	return pages;
}

void pf_pages_free(PfPages *pages)
{
	g_hash_table_unref(pages->blocks);
	g_free(pages);
}

PfPageBlock *pf_pages_block(PfPages *pages, uint64_t page)
{
	const uint64_t number = page / PF_BLOCK_PAGES;

	if (pages->recent && pages->recent_number == number)
		return &pages->recent->block;

	Shared *shared = g_hash_table_lookup(pages->blocks, GSIZE_TO_POINTER(number));

	if (!shared || shared->refs > 1) {
		Shared *own = g_new0(Shared, 1);

		if (shared)
			*own = *shared;
		own->refs = 0;
		own->cost = pages->cost;
		shared = own;
		insert(pages, GSIZE_TO_POINTER(number), own);
	}
	for (size_t i = 0; shared->is_forked && i < PF_BLOCK_PAGES; i++)
		shared->block.pages[i] |= PF_PAGE_FORKED;
	shared->is_forked = false;
	pages->recent_number = number;
	pages->recent = shared;
	return &shared->block;
}

bool pf_block_note_fault(PfPageBlock *block, uint32_t space, uint64_t page)
{
	uint32_t *word = &block->faulted[page % PF_BLOCK_PAGES / 32];
	const uint32_t bit = UINT32_C(1) << page % 32;

	/* A child inherits the block, but not its parent's faults. */
	if (block->faulted_in != space)
		memset(block->faulted, 0, sizeof(block->faulted));
	block->faulted_in = space;

	const bool has_faulted = *word & bit;

	*word |= bit;
	return has_faulted;
}

/* The numbers of the blocks that exist in a range. It may span terabytes and hold very few. */
static GArray *list_blocks(const PfPages *pages, uint64_t first, uint64_t end)
{
	const uint64_t low = first / PF_BLOCK_PAGES, high = (end - 1) / PF_BLOCK_PAGES;
	GArray *numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	GHashTableIter iter;
	void *key;

	if (first >= end)
		return numbers;
	pages->cost->steps +=
		BLOCK_STEPS * (int64_t)MIN(high - low + 1, g_hash_table_size(pages->blocks));
	if (high - low < g_hash_table_size(pages->blocks)) {
		for (uint64_t number = low; number <= high; number++)
			if (g_hash_table_contains(pages->blocks, GSIZE_TO_POINTER(number)))
				g_array_append_val(numbers, number);
		return numbers;
	}
	g_hash_table_iter_init(&iter, pages->blocks);
	while (g_hash_table_iter_next(&iter, &key, NULL)) {
		const uint64_t number = GPOINTER_TO_SIZE(key);

		if (number >= low && number <= high)
			g_array_append_val(numbers, number);
	}
	return numbers;
}

typedef struct {
	uint64_t first;
	size_t count;
} Span;

static Span part_in_block(uint64_t number, uint64_t first, uint64_t end)
{
	const uint64_t from = MAX(first, number * PF_BLOCK_PAGES);

	return (Span){ from, MIN(end, (number + 1) * PF_BLOCK_PAGES) - from };
}

void pf_pages_change(PfPages *pages, uint64_t first, uint64_t end, bool create, PfPageFunc change,
		     unsigned argument)
{
	for (uint64_t page = first; create && page < end; page = (page | (PF_BLOCK_PAGES - 1)) + 1)
		pf_pages_block(pages, page);

	g_autoptr(GArray) numbers = list_blocks(pages, first, end);

	for (guint i = 0; i < numbers->len; i++) {
		const Span span = part_in_block(g_array_index(numbers, uint64_t, i), first, end);
		PfPageBlock *block = pf_pages_block(pages, span.first);

		change(block, &block->pages[span.first % PF_BLOCK_PAGES], span.count, argument);
	}
}

static void clear(PfPageBlock *block, uint8_t *states, size_t count, unsigned unused G_GNUC_UNUSED)
{
	memset(states, 0, count);
	if (count == PF_BLOCK_PAGES)
		block->may_be_huge = block->has_read = false;
}

void pf_pages_clear(PfPages *pages, uint64_t first, uint64_t end)
{
	pf_pages_change(pages, first, end, false, clear, 0);
}

void pf_pages_move(PfPages *pages, uint64_t from, uint64_t to, uint64_t count)
{
	pf_pages_clear(pages, to, to + count);

	g_autoptr(GArray) numbers = list_blocks(pages, from, from + count);

	for (guint i = 0; i < numbers->len; i++) {
		const Span span =
			part_in_block(g_array_index(numbers, uint64_t, i), from, from + count);
		const PfPageBlock old = *pf_pages_block(pages, span.first);

		for (uint64_t page = span.first, end = page + span.count; page < end;) {
			const uint64_t new_page = page - from + to;
			const size_t at = new_page % PF_BLOCK_PAGES;
			const size_t run = MIN(end - page, PF_BLOCK_PAGES - at);
			PfPageBlock *block = pf_pages_block(pages, new_page);

			block->has_read |= old.has_read;
			block->may_be_huge |= old.may_be_huge;
			memcpy(&block->pages[at], &old.pages[page % PF_BLOCK_PAGES], run);
			page += run;
		}
	}
	pf_pages_clear(pages, from, from + count);
}
