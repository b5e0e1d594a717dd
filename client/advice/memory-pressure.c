#include "client/advice/finders.h"

typedef struct {
	PfFaultSet faults;
	int64_t from_swap;
	uint64_t pages; /* that came back, counted each time */
	bool has_readahead;
} Returns;

typedef struct {
	Returns taken;
	Returns paged_out;
	GHashTable *paging_out; /* the spaces that have used MADV_PAGEOUT, as a set */
} MemoryPressure;

static void see_change(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfChange *change)
{
	MemoryPressure *self = state;

	if (!self->paging_out)
		self->paging_out = g_hash_table_new(NULL, NULL);
	if (change->type == PF_CHANGE_ADVISE && change->value == PF_ADVICE_PAGE_OUT)
		g_hash_table_add(self->paging_out, GUINT_TO_POINTER(change->space));
	else if (change->type == PF_CHANGE_END)
		g_hash_table_remove(self->paging_out, GUINT_TO_POINTER(change->space));
}

static bool concerns(const PfFault *fault)
{
	return fault->reason == PF_REASON_RECLAIMED;
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	MemoryPressure *self = state;
	const bool is_asked_for =
		self->paging_out &&
		g_hash_table_contains(self->paging_out, GUINT_TO_POINTER(fault->space));
	Returns *returns = is_asked_for ? &self->paged_out : &self->taken;

	returns->from_swap += fault->kind == PF_KIND_SWAP;
	returns->pages += MAX(fault->read_pages, 1);
	returns->has_readahead |=
		fault->kind == PF_KIND_SWAP || !fault->range || !fault->range->is_random;
	return pf_claim(&returns->faults, context, fault);
}

static PfFinding *add(PfAdviceContext *context, const Returns *returns, const char *cause)
{
	PfFinding *finding = pf_finding_add(context, &returns->faults);

	if (!finding)
		return NULL;

	g_autofree char *code = pf_fault_set_subject(&returns->faults);
	const char *origin = returns->from_swap == finding->faults ? "swap"
			     : returns->from_swap		   ? "swap and files"
								   : "files";

	/* The pages that are read ahead fault too, and nothing shows that they were reclaimed. */
	if (!returns->has_readahead)
		finding->avoidable = finding->faults;
	finding->why = g_strdup_printf(
		"%s pages of %s, and %s needed them again. At least %s came back from %s.", cause,
		finding->where, code, pf_format_bytes(returns->pages * context->page_bytes).text,
		origin);
	finding->price = g_strdup(pf_memory_pressure_finder.price);
	return finding;
}

static void finish(void *state, PfAdviceContext *context)
{
	const MemoryPressure *self = state;
	PfFinding *finding = add(context, &self->taken, "The kernel took away");

	if (finding)
		finding->remedy = g_strdup(
			"raise memory.max and memory.high of the program's cgroup (MemoryMax= and "
			"MemoryHigh= in a unit). If it has no limit, free or add memory.");
	finding = add(context, &self->paged_out,
		      "The program uses MADV_PAGEOUT. The kernel took away");
	if (finding)
		finding->remedy =
			g_strdup("use MADV_COLD in its place, which lets the pages stay until "
				 "memory is short.");
}

static void clear(void *state)
{
	MemoryPressure *self = state;

	pf_fault_set_clear(&self->taken.faults);
	pf_fault_set_clear(&self->paged_out.faults);
	g_clear_pointer(&self->paging_out, g_hash_table_unref);
}

const PfFinder pf_memory_pressure_finder = {
	.id = "memory-pressure",
	.brief = "the kernel takes pages that are still needed",
	.why = "When a cgroup or the machine is short of memory, the kernel drops the pages of "
	       "files and swaps others out. The next use of each has to bring it back.",
	.evidence = "Faults with the reason reclaimed.",
	.remedy = "Raise the cgroup's memory limit, or add memory. If the program itself calls "
		  "MADV_PAGEOUT, use MADV_COLD.",
	.price = "Other programs have that much less memory.",
	.state_size = sizeof(MemoryPressure),
	.see_change = see_change,
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
