#include "client/advice/finders.h"
#include "client/advice/spares.h"

typedef struct {
	PfFaultSet faults;
	uint64_t largest_bytes;
} Churn;

typedef struct {
	Churn by_malloc;
	Churn by_program;
	PfSpares *spares; /* NULL in a log that has no changes */
} MmapChurn;

static void see_change(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfChange *change)
{
	MmapChurn *self = state;

	if (!self->spares)
		self->spares = pf_spares_new();
	pf_spares_see_change(self->spares, change);
}

static bool concerns(const PfFault *fault)
{
	return fault->range &&
	       (fault->released_by == PF_RELEASE_MUNMAP || fault->reason == PF_REASON_FIRST_TOUCH);
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	MmapChurn *self = state;
	const bool is_again = fault->released_by == PF_RELEASE_MUNMAP;
	const bool by_malloc = pf_allocators_owner(context->allocators) == PF_ALLOCATOR_GLIBC;
	/* malloc leaves the address to the kernel, which gives out the same one again. */
	const bool had_spare = !by_malloc && self->spares &&
			       pf_mapping_is_private_anonymous(fault->range->mapping) &&
			       pf_spares_take(self->spares, fault);
	Churn *churn = by_malloc ? &self->by_malloc : &self->by_program;

	if (!is_again && !had_spare)
		return false;
	churn->largest_bytes = MAX(churn->largest_bytes, fault->range->end - fault->range->start);
	return pf_claim(&churn->faults, context, fault);
}

static PfFinding *add(PfAdviceContext *context, const Churn *churn, const char *who)
{
	PfFinding *finding = pf_finding_add(context, &churn->faults);

	if (!finding)
		return NULL;

	g_autofree char *code = pf_fault_set_subject(&churn->faults);

	finding->why = g_strdup_printf(
		"%s unmapped memory and mapped it anew, in blocks of up to %s, and %s had to "
		"fault its pages in again.",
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
	g_clear_pointer(&self->spares, pf_spares_free);
}

const PfFinder pf_mmap_churn_finder = {
	.id = "mmap-churn",
	.brief = "memory is unmapped, and mapped again",
	.why = "Each new mapping starts with no pages. malloc maps a large block by itself and "
	       "unmaps it on free, so a buffer that is allocated in a loop faults every time.",
	.evidence =
		"Faults with the reason given-back, on pages that munmap released. Also first touches of an anonymous block, for as many pages as the process had in blocks of that size that it unmapped.",
	.remedy = "For glibc's malloc, have the blocks come from a heap that is not trimmed. "
		  "Otherwise, map the memory once and keep it.",
	.price = "The memory stays resident between uses.",
	.state_size = sizeof(MmapChurn),
	.see_change = see_change,
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
