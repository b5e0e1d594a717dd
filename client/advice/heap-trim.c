#include "client/advice/finders.h"

typedef struct {
	PfFaultSet by_malloc;
	PfFaultSet by_program;
	int64_t trims;
	uint64_t largest_bytes;
} HeapTrim;

static void see_change(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfChange *change)
{
	HeapTrim *self = state;

	if (change->type != PF_CHANGE_SHRINK_HEAP)
		return;
	self->trims++;
	self->largest_bytes = MAX(self->largest_bytes, change->length);
}

static bool concerns(const PfFault *fault)
{
	return fault->released_by == PF_RELEASE_BRK;
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	HeapTrim *self = state;
	const bool by_malloc = pf_allocators_owner(context->allocators) == PF_ALLOCATOR_GLIBC;

	return pf_claim(by_malloc ? &self->by_malloc : &self->by_program, context, fault);
}

static PfFinding *add(const HeapTrim *self, PfAdviceContext *context, const PfFaultSet *set,
		      const char *who)
{
	PfFinding *finding = pf_finding_add(context, set);

	if (!finding)
		return NULL;

	g_autofree char *code = pf_fault_set_subject(set);

	finding->avoidable = set->faults;
	finding->why = g_strdup_printf(
		"%s shrank the heap with brk %s, by up to %s, and %s touched the same pages again.",
		who, pf_format_count(self->trims, "time").text,
		pf_format_bytes(self->largest_bytes).text, code);
	finding->price = g_strdup("The heap stays at its peak size.");
	return finding;
}

static void finish(void *state, PfAdviceContext *context)
{
	const HeapTrim *self = state;
	g_autofree char *tunables = pf_allocators_tunables(context->allocators);
	PfFinding *finding = add(self, context, &self->by_malloc, "malloc");

	if (finding)
		pf_finding_set_environment(finding, "GLIBC_TUNABLES", tunables);
	finding = add(self, context, &self->by_program, "The program");
	if (finding)
		finding->remedy =
			g_strdup("keep the memory for its next use, and do not lower the break.");
}

static void clear(void *state)
{
	HeapTrim *self = state;

	pf_fault_set_clear(&self->by_malloc);
	pf_fault_set_clear(&self->by_program);
}

const PfFinder pf_heap_trim_finder = {
	.id = "heap-trim",
	.brief = "the heap shrinks, and grows again",
	.why = "When enough is free at the top of the heap, malloc gives it back to the kernel. "
	       "The next allocation takes it again, and every page faults afresh.",
	.evidence = "Faults with the reason given-back, on pages that brk released.",
	.remedy = "For glibc's malloc, raise trim_threshold. That fixes mmap_threshold where it "
		  "is, so raise both. Otherwise, keep the memory for its next use.",
	.price = "The heap stays at its peak size.",
	.state_size = sizeof(HeapTrim),
	.see_change = see_change,
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
