#include "client/analysis/overview.h"

#include <inttypes.h>

#include "common/copy.h"
#include "common/units.h"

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
		[PF_SIDE_PROCESS] = PF_KEY_PROCESS,
		[PF_SIDE_KIND] = PF_KEY_KIND,
		[PF_SIDE_MEMORY] = PF_KEY_FILE,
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

void pf_overview_free(PfOverview *overview)
{
	if (!overview)
		return;
	for (PfSide side = 0; side < PF_SIDE_COUNT; side++)
		pf_groups_free(overview->sides[side]);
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
	if (!fault->data_hidden)
		overview->repeats += mark_page(overview, fault->space, fault->data.address >> 12);
}

const char *pf_side_title(PfSide side)
{
	static const char *const titles[] = {
		[PF_SIDE_PROCESS] = "process",
		[PF_SIDE_KIND] = "kind",
		[PF_SIDE_MEMORY] = "memory",
		[PF_SIDE_CODE] = "code",
	};

	return titles[side];
}

/*
 * Whether a stack is complete. In a stripped libc, the function that calls main or starts a thread
 * has no name, so an unnamed outermost frame in libc counts too.
 */
static bool reaches_start(PfSymbols *symbols, const PfFault *fault)
{
	static const char *const starts[] = { "main",
					      "_start",
					      "start_thread",
					      "__libc_start_main",
					      "__libc_start_call_main",
					      "clone",
					      "clone3",
					      "__clone3",
					      NULL };
	const PfStack *stack = fault->stack;
	const PfPlace *outermost = &stack->frames[stack->depth - 1];
	bool beyond_libc = false;

	for (uint32_t i = stack->depth; i-- > 0;) {
		const PfObject *object = stack->frames[i].object;
		const char *name = pf_symbols_code(symbols, &stack->frames[i], fault->pid);

		if (name && g_strv_contains(starts, name))
			return true;
		beyond_libc |=
			object && object->type == PF_OBJECT_FILE && object != outermost->object;
	}
	return beyond_libc && outermost->object &&
	       !pf_symbols_code(symbols, outermost, fault->pid) &&
	       g_str_has_prefix(pf_short_name(outermost->object->name), "libc.so");
}

void pf_stack_quality_add(PfStackQuality *quality, const PfFault *fault)
{
	quality->observer += fault->cause == PF_CAUSE_OBSERVER;
	quality->other_profiler += fault->cause == PF_CAUSE_OTHER_PROFILER;
	if (!fault->stack)
		return;
	quality->taken++;
	quality->cut_short += !reaches_start(quality->symbols, fault);
}

char *pf_stack_quality_sentence(const PfStackQuality *quality)
{
	if (!quality->taken)
		return NULL;

	GString *text = g_string_new(NULL);

	g_string_printf(text,
			"%" PRId64 " of %" PRId64
			" stacks (%.0f%%) were cut short of main or a thread's start.",
			quality->cut_short, quality->taken,
			100.0 * (double)quality->cut_short / (double)quality->taken);
	if (quality->cut_short)
		g_string_append(
			text,
			" They follow frame pointers: build the program and its libraries with "
			"-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer.");
	if (quality->observer)
		g_string_append_printf(
			text, " The %" PRId64 " faults of the stack walk itself are left out.",
			quality->observer);
	return g_string_free(text, FALSE);
}

char *pf_other_profiler_sentence(int64_t faults)
{
	if (!faults)
		return NULL;
	return g_strdup_printf(
		"Another profiler, such as perf record -g, was walking the program's stacks. This report leaves out the %s of those walks; see 'pfctl explain other-profiler'.",
		pf_format_count(faults, "fault").text);
}
