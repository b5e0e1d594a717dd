#include "client/advice/finders.h"

typedef struct {
	PfFaultSet faults;
	uint64_t largest_bytes;
} Churn;

typedef struct {
	Churn by_malloc;
	Churn by_program;
} MmapChurn;

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	MmapChurn *self = state;

	if (fault->released_by != PF_RELEASE_MUNMAP || !fault->range)
		return false;

	const bool by_malloc = pf_allocator_of(context->allocators, fault) == PF_ALLOCATOR_GLIBC;
	Churn *churn = by_malloc ? &self->by_malloc : &self->by_program;

	churn->largest_bytes = MAX(churn->largest_bytes, fault->range->mapping->bytes);
	return pf_claim(&churn->faults, context, fault);
}

static PfFinding *add(PfAdviceContext *context, const Churn *churn, const char *who)
{
	PfFinding *finding = pf_finding_add(context, &churn->faults);

	if (!finding)
		return NULL;

	g_autofree char *code = pf_fault_set_subject(&churn->faults);

	finding->why = g_strdup_printf(
		"%s unmapped memory and mapped it anew, in blocks of up to %s, and %s touched the "
		"same pages again.",
		who, pf_format_bytes(churn->largest_bytes).text, code);
	finding->avoidable = finding->faults;
	return finding;
}

static void finish(void *state, PfAdviceContext *context)
{
	const MmapChurn *self = state;
	g_autofree char *tunables = pf_allocators_tunables(context->allocators);
	PfFinding *finding = add(context, &self->by_malloc, "malloc");

	if (finding) {
		pf_finding_set_environment(finding, "GLIBC_TUNABLES", tunables);
		finding->price = g_strdup(
			"Large blocks come from the heap, which stays at its peak size and can "
			"fragment. calloc has to clear them in full.");
	}
	finding = add(context, &self->by_program, "The program");
	if (finding) {
		finding->remedy = g_strdup("map the memory once, and keep it for its next use.");
		finding->price = g_strdup("It stays resident between uses, with its old contents.");
	}
}

static void clear(void *state)
{
	MmapChurn *self = state;

	pf_fault_set_clear(&self->by_malloc.faults);
	pf_fault_set_clear(&self->by_program.faults);
}

const PfFinder pf_mmap_churn_finder = {
	.id = "mmap-churn",
	.brief = "memory is unmapped, and mapped again",
	.why = "Each new mapping starts with no pages. malloc maps a large block by itself and "
	       "unmaps it on free, so a buffer that is allocated in a loop faults every time.",
	.evidence = "Faults with the reason given-back, on pages that munmap released.",
	.remedy = "For glibc's malloc, have the blocks come from a heap that is not trimmed. "
		  "Otherwise, map the memory once and keep it.",
	.price = "The memory stays resident between uses.",
	.state_size = sizeof(MmapChurn),
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
