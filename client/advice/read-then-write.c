#include "client/advice/finders.h"

enum {
	/* Smaller mappings hold odd variables, which no one change would cover. */
	LEAST_MAPPING_BYTES = 128 * 1024,
};

static bool concerns(const PfFault *fault)
{
	const PfMapping *mapping = fault->range ? fault->range->mapping : NULL;

	/* A page of a file has to be copied, whether or not it was read first. */
	return fault->reason == PF_REASON_READ_THEN_WRITE && mapping &&
	       pf_mapping_is_private_anonymous(mapping) && mapping->bytes >= LEAST_MAPPING_BYTES;
}

static void finish(void *state, PfAdviceContext *context)
{
	PfFinding *finding = pf_finding_add(context, state);

	if (!finding)
		return;

	g_autofree char *code = pf_fault_set_subject(state);

	finding->avoidable = finding->faults;
	finding->why = g_strdup_printf(
		"%s of fresh memory was read before %s wrote to it, so each page faulted twice: "
		"once for the kernel's page of zeroes, and once for a page of its own.",
		pf_format_bytes((uint64_t)finding->faults * context->page_bytes).text, code);
	finding->remedy = g_strdup("write to the memory when it is allocated, with explicit_bzero; "
				   "a compiler drops a memset after calloc.");
	finding->price = g_strdup("Pages that would never have been written take memory too.");
}

static void clear(void *state)
{
	pf_fault_set_clear(state);
}

const PfFinder pf_read_then_write_finder = {
	.id = "read-then-write",
	.brief = "fresh pages are read first, and fault twice",
	.why = "A read of fresh memory maps a shared page of zeroes, and the first write must then "
	       "replace it. Hash tables and counters from calloc often do this.",
	.evidence = "Faults with the reason read-then-write, in private, anonymous mappings of "
		    "128 KiB or more.",
	.remedy = "Write to the memory when it is allocated.",
	.price = "Pages that would never have been written take memory too.",
	.state_size = sizeof(PfFaultSet),
	.concerns = concerns,
	.claim = pf_claim_all,
	.finish = finish,
	.clear = clear,
};
