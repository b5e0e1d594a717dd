#include "client/analysis/overview.h"

#include "common/copy.h"

enum {
	RUN_PAGES = 512,
};

/* Which of 512 neighbouring pages have faulted. */
typedef struct PfPageRun {
	uint64_t number;
	uint32_t space;
	uint64_t seen[RUN_PAGES / 64];
} PfPageRun;

static guint hash_run(const void *data)
{
	const PfPageRun *run = data;

	return (guint)run->number + run->space * 0x9e3779b1U;
}

static gboolean equal_runs(const void *a, const void *b)
{
	const PfPageRun *x = a, *y = b;

	return x->number == y->number && x->space == y->space;
}

PfOverview *pf_overview_new(PfSymbols *symbols)
{
	static const PfKey keys[PF_SIDE_COUNT] = {
		[PF_SIDE_PROCESS] = PF_KEY_PROCESS, [PF_SIDE_KIND] = PF_KEY_KIND,
		[PF_SIDE_REASON] = PF_KEY_REASON,   [PF_SIDE_MEMORY] = PF_KEY_FILE,
		[PF_SIDE_CODE] = PF_KEY_SYMBOL,
	};
	PfOverview *overview = g_new0(PfOverview, 1);

	for (PfSide side = 0; side < PF_SIDE_COUNT; side++) {
		const PfGrouping grouping = {
			.keys = { keys[side] }, .count = 1, .without_ids = true, .by_object = true
		};

		overview->sides[side] = pf_groups_new(&grouping, symbols);
	}
	overview->stacks.symbols = symbols;
	overview->pages = g_hash_table_new_full(hash_run, equal_runs, g_free, NULL);
	return overview;
}

void pf_overview_add_callers(PfOverview *overview)
{
	const PfGrouping grouping = { .keys = { PF_KEY_CALLER }, .count = 1, .by_object = true };

	overview->callers = pf_groups_new(&grouping, overview->stacks.symbols);
}

void pf_overview_free(PfOverview *overview)
{
	if (!overview)
		return;
	for (PfSide side = 0; side < PF_SIDE_COUNT; side++)
		pf_groups_free(overview->sides[side]);
	pf_groups_free(overview->callers);
	g_hash_table_unref(overview->pages);
	g_free(overview);
}

static bool mark_page(PfOverview *overview, uint32_t space, uint64_t page)
{
	PfPageRun *run = overview->recent_run;

	if (!run || run->number != page / RUN_PAGES || run->space != space) {
		const PfPageRun key = { .number = page / RUN_PAGES, .space = space };

		run = g_hash_table_lookup(overview->pages, &key);
		if (!run) {
			run = pf_memdup(&key, sizeof(key));
			g_hash_table_add(overview->pages, run);
		}
		overview->recent_run = run;
	}

	uint64_t *word = &run->seen[page % RUN_PAGES / 64];
	const uint64_t bit = UINT64_C(1) << page % 64;
	const bool seen = *word & bit;

	*word |= bit;
	return seen;
}

void pf_overview_add(const PfFault *fault, void *data)
{
	PfOverview *overview = data;

	pf_stack_quality_add(&overview->stacks, fault);
	if (!pf_is_reported(fault))
		return;
	pf_groups_add_to_all(fault, overview->sides, PF_SIDE_COUNT);
	if (overview->callers)
		pf_groups_add(fault, overview->callers);
	if (!fault->data_hidden)
		overview->repeats += mark_page(overview, fault->space, fault->data.address >> 12);
}

const char *pf_side_title(PfSide side)
{
	static const char *const titles[] = {
		[PF_SIDE_PROCESS] = "process", [PF_SIDE_KIND] = "kind", [PF_SIDE_REASON] = "reason",
		[PF_SIDE_MEMORY] = "memory",   [PF_SIDE_CODE] = "code",
	};

	return titles[side];
}
