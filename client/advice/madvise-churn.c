#include "client/advice/finders.h"

typedef enum {
	BY_PROGRAM,
	BY_ARENA,
	BY_MALLOC_TRIM,
	BY_THREAD_EXIT,
	BY_JEMALLOC,
	BY_GO,
	BY_COUNT,
} Releaser;

static const struct {
	const char *who;
	const char *variable;
	const char *remedy; /* the variable's value, if there is one; NULL for glibc's tunables */
	const char *price;
} releasers[BY_COUNT] = {
	[BY_PROGRAM] = { "The program released memory", NULL,
			 "keep the pages or, if they are private and anonymous, release them with MADV_FREE in place of MADV_DONTNEED.",
			 "The pages count as resident until the kernel needs them, and no longer "
			 "come back as zeroes." },
	[BY_ARENA] = { "malloc shrank a thread's heap", "GLIBC_TUNABLES", NULL,
		       "Each thread's heap stays at its peak size." },
	[BY_MALLOC_TRIM] = { "Free parts of malloc's memory were released, as malloc_trim does,",
			     NULL, "call malloc_trim only when the program goes idle.",
			     "Free memory stays resident until then." },
	[BY_THREAD_EXIT] = { "As each thread ended, glibc emptied its stack", NULL,
			     "keep a pool of threads, and do not start one for each job.",
			     "Idle threads keep their stacks resident." },
	/* Version 5.2 purges a block of 8 MiB or more at once, whatever the times are. */
	[BY_JEMALLOC] = { "jemalloc purged free memory", "MALLOC_CONF",
			  "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0",
			  "jemalloc never gives memory back, so the process stays at its peak size." },
	[BY_GO] = { "Go's runtime released free memory", "GODEBUG", "madvdontneed=0",
		    "The pages count as resident until the kernel needs them." },
};

static Releaser find_releaser(const PfAdviceContext *context)
{
	if (pf_allocators_in_thread_stack(context->allocators))
		return BY_THREAD_EXIT;
	switch (pf_allocators_owner(context->allocators)) {
	case PF_ALLOCATOR_GLIBC:
		if (pf_allocators_in_arena(context->allocators))
			return BY_ARENA;
		/* malloc never advises a block that it has mapped by itself. */
		return pf_allocators_in_heap(context->allocators) ? BY_MALLOC_TRIM : BY_PROGRAM;
	case PF_ALLOCATOR_JEMALLOC:
		return BY_JEMALLOC;
	case PF_ALLOCATOR_GO:
		return BY_GO;
	default:
		return BY_PROGRAM;
	}
}

static bool concerns(const PfFault *fault)
{
	return fault->released_by == PF_RELEASE_MADVISE;
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	PfFaultSet *sets = state;

	return pf_claim(&sets[find_releaser(context)], context, fault);
}

static void finish(void *state, PfAdviceContext *context)
{
	const PfFaultSet *sets = state;
	g_autofree char *tunables = pf_allocators_tunables(context->allocators);

	for (Releaser by = 0; by < BY_COUNT; by++) {
		PfFinding *finding = pf_finding_add(context, &sets[by]);
		const char *remedy = releasers[by].remedy ? releasers[by].remedy : tunables;

		if (!finding)
			continue;

		g_autofree char *code = pf_fault_set_subject(&sets[by]);

		finding->avoidable = finding->faults;
		finding->why =
			g_strdup_printf("%s with madvise, and %s touched the same pages again.",
					releasers[by].who, code);
		finding->price = g_strdup(releasers[by].price);
		if (releasers[by].variable)
			pf_finding_set_environment(finding, releasers[by].variable, remedy);
		else
			finding->remedy = g_strdup(remedy);
	}
}

static void clear(void *state)
{
	PfFaultSet *sets = state;

	for (Releaser by = 0; by < BY_COUNT; by++)
		pf_fault_set_clear(&sets[by]);
}

const PfFinder pf_madvise_churn_finder = {
	.id = "madvise-churn",
	.brief = "pages are dropped with madvise, and used again",
	.why = "Allocators and garbage collectors drop free pages to keep a process small. If the "
	       "memory is needed again soon, every page faults afresh.",
	.evidence = "Faults with the reason given-back, on pages that madvise released.",
	.remedy = "Have the allocator keep the pages: glibc, jemalloc and Go each have a setting. "
		  "In your own code, use MADV_FREE or keep them.",
	.price = "Free memory stays resident for longer.",
	.state_size = BY_COUNT * sizeof(PfFaultSet),
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
