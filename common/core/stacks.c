#include "common/core/stacks.h"

enum {
	/* The kernel copies up to a cache line at a time, and drops the one that faults. */
	COPY_STEP_BYTES = 64,
};

/* One copy, from its event until both its answer and its fault are known. */
typedef struct PfStackJob {
	uint64_t address;
	uint64_t ip;
	bool kernel_mode;
	PfRegions code;	 /* as it was mapped at the fault */
	PfStack *stack;	 /* only the kernel's frames, until the answer */
	PfStackEnd end;	 /* PF_STACK_UNKNOWN until the answer */
	bool is_waiting; /* a PfThreadStacks points to it */
	PfPending *borrower;
	GList link;
} Job;

struct PfStacks {
	PfUnwinder unwinder;
	const PfKernelNames *kernel;
	PfQueue *queue;
	PfTally *tally;
	GQueue unanswered;
	/* A loop that touches many pages has one stack for all of them. */
	PfStack *last;
	PfRegions last_code;
};

PfStacks *pf_stacks_new(const PfUnwinder *unwinder, const PfKernelNames *kernel, PfQueue *queue,
			PfTally *tally)
{
	PfStacks *stacks = g_new(PfStacks, 1);

	*stacks = (PfStacks){ *unwinder, kernel, queue, tally };
	return stacks;
}

static void free_job(Job *job)
{
	pf_regions_clear(&job->code);
	pf_stack_unref(job->stack);
	g_free(job);
}

void pf_stacks_free(PfStacks *stacks)
{
	if (!stacks)
		return;
	while (stacks->unanswered.length)
		free_job(g_queue_pop_head_link(&stacks->unanswered)->data);
	pf_stack_unref(stacks->last);
	pf_regions_clear(&stacks->last_code);
	g_free(stacks);
}

void pf_thread_stacks_clear(PfThreadStacks *state)
{
	Job *job = g_steal_pointer(&state->waiting);

	if (!job)
		return;
	job->is_waiting = false;
	if (job->end != PF_STACK_UNKNOWN)
		free_job(job);
}

static bool repeats_last(const PfStacks *stacks, const Job *job, const PfCallChain *frames)
{
	const PfStack *last = stacks->last;

	if (!last || job->stack || job->code.root != stacks->last_code.root ||
	    last->depth != frames->count)
		return false;
	for (uint32_t i = 0; i < last->depth; i++)
		if (last->frames[i].address != frames->addresses[i])
			return false;
	return true;
}

/* Adds the user's frames to the kernel's. */
static void take_answer(PfStacks *stacks, Job *job, const PfUnwound *answer)
{
	job->end = answer->end;
	if (repeats_last(stacks, job, &answer->frames)) {
		job->stack = g_rc_box_acquire(stacks->last);
		return;
	}

	PfPlace frames[PF_MAX_FRAMES];
	const PfRegion *region = NULL;
	uint32_t depth = 0;

	for (; job->stack && depth < job->stack->depth; depth++) {
		frames[depth] = job->stack->frames[depth];
		pf_object_ref(frames[depth].object);
	}
	for (uint32_t i = 0; i < answer->frames.count; i++) {
		const uint64_t address = answer->frames.addresses[i];

		if (!region || address < region->start || address >= region->end)
			region = pf_regions_find(&job->code, address);
		/* A caller that is not code shows that a frame pointer held something else. */
		if ((i > 0 && !region) || depth == PF_MAX_FRAMES) {
			job->end = region ? PF_STACK_TOO_DEEP : PF_STACK_NO_RULE;
			break;
		}
		frames[depth++] = pf_place_in_region(region, address);
	}
	pf_stack_unref(job->stack);
	job->stack = pf_stack_of(frames, depth);
	pf_stack_unref(stacks->last);
	pf_regions_clear(&stacks->last_code);
	stacks->last = job->stack ? g_rc_box_acquire(job->stack) : NULL;
	stacks->last_code = pf_regions_copy(&job->code);
}

static void hand_over(PfStacks *stacks, Job *job, PfPending *pending)
{
	pending->fault.stack_end = job->end;
	pf_queue_set_stack(stacks->queue, pending, g_steal_pointer(&job->stack));
	if (pending->closed)
		pf_tally_add_stack(stacks->tally, &pending->fault);
}

static void collect_answers(PfStacks *stacks)
{
	PfUnwound answer;

	while (stacks->unanswered.length &&
	       stacks->unwinder.collect(&answer, stacks->unwinder.data)) {
		Job *job = g_queue_pop_head_link(&stacks->unanswered)->data;
		PfPending *borrower = job->borrower;

		take_answer(stacks, job, &answer);
		if (borrower) {
			hand_over(stacks, job, borrower);
			pf_queue_stop_waiting(stacks->queue, borrower);
		}
		if (!job->is_waiting)
			free_job(job);
	}
}

void pf_stacks_add(PfStacks *stacks, PfThreadStacks *state, const PfEvent *event,
		   const PfSpace *space, bool allowed)
{
	const PfStackCopy *copy = event->fault.copy;

	/* The record of the exec's end may have been lost. */
	state->in_exec &= event->fault.kernel_mode;

	const bool has_user_frames = copy->registers.machine != PF_MACHINE_NONE && !state->in_exec;

	pf_thread_stacks_clear(state);
	state->missed_bytes = state->miss_count = 0;
	if (copy->copied < copy->requested) {
		state->missed_from = copy->registers.sp + copy->copied;
		state->missed_bytes = copy->requested - copy->copied + COPY_STEP_BYTES;
	}
	/* Answers give the unwinder its room back. */
	collect_answers(stacks);
	if (!allowed || (has_user_frames &&
			 !(space && stacks->unwinder.submit(copy, pf_space_code(space), event->pid,
							    stacks->unwinder.data))))
		return;

	Job *job = state->waiting = g_new(Job, 1);

	*job = (Job){ .address = event->fault.address,
		      .ip = event->fault.ip,
		      .kernel_mode = event->fault.kernel_mode,
		      .stack = pf_stack_from_chains(&event->fault, NULL, stacks->kernel),
		      .is_waiting = true,
		      .link.data = job };
	if (has_user_frames) {
		job->code = pf_regions_copy(&pf_space_code(space)->regions);
		g_queue_push_tail_link(&stacks->unanswered, &job->link);
	} else {
		job->end = job->stack ? PF_STACK_WHOLE : PF_STACK_LOST;
	}
}

bool pf_stacks_claim_miss(PfThreadStacks *state, uint64_t address, uint64_t ip)
{
	if (!pf_stack_copy_missed(state, address) || state->miss_count == PF_MOST_COPY_FAULTS)
		return false;
	for (size_t i = 0; i < state->miss_count; i++)
		if (state->missed_at[i] == ip)
			return false;
	state->missed_at[state->miss_count++] = ip;
	return true;
}

void pf_stacks_lend(PfStacks *stacks, PfThreadStacks *state, PfPending *pending)
{
	Job *job = state->waiting;

	pending->fault.stack_end = PF_STACK_LOST;
	if (job && job->address == pending->address && job->ip == pending->ip &&
	    job->kernel_mode == pending->fault.kernel_mode) {
		if (job->end == PF_STACK_UNKNOWN)
			pf_queue_wait_for_stack(pending, &job->borrower);
		else
			hand_over(stacks, job, pending);
	}
	/* The copy is over before the sample is taken, so it explains no later fault. */
	state->miss_count = PF_MOST_COPY_FAULTS;
	pf_thread_stacks_clear(state);
}

void pf_stacks_collect(PfStacks *stacks, int64_t time_ns)
{
	collect_answers(stacks);
	for (const GList *item = stacks->unanswered.head; item; item = item->next) {
		PfPending *borrower = ((const Job *)item->data)->borrower;

		if (borrower && borrower->began_ns >= time_ns)
			break;
		if (borrower)
			pf_queue_stop_waiting(stacks->queue, borrower);
	}
}
