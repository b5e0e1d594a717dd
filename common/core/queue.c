#include "common/core/queue.h"

/* The most bytes that may wait in the queue: about a tenth of a second of the fastest faulting. */
#define HEAVIEST ((size_t)24 << 20)

enum {
	MOST_SPARE = 1024,
};

static size_t stack_weight(const PfPending *pending)
{
	return pending->fault.stack ? pending->fault.stack->depth * sizeof(PfPlace) : 0;
}

static void release(PfQueue *queue, PfPending *pending)
{
	if (pending->wanted && queue->sink)
		queue->sink(&pending->fault, pending->aside, queue->sink_data);
	pf_fault_clear(&pending->fault);
	if (queue->spare_count == MOST_SPARE) {
		g_free(pending);
		return;
	}
	pending->next = queue->spare;
	queue->spare = pending;
	queue->spare_count++;
}

static void advance(PfQueue *queue, int64_t expired_ns)
{
	while (queue->head) {
		PfPending *pending = queue->head;

		if (!pending->closed && queue->weight <= HEAVIEST &&
		    (pending->began_ns >= expired_ns || !pending->next))
			return;
		queue->head = pending->next;
		queue->weight -= sizeof(*pending) + stack_weight(pending);
		if (pending->closed)
			release(queue, pending);
		else
			pending->aside = true;
	}
}

void pf_queue_clear(PfQueue *queue)
{
	g_assert(!queue->head);
	while (queue->spare) {
		PfPending *pending = queue->spare;

		queue->spare = pending->next;
		g_free(pending);
	}
	queue->spare_count = 0;
}

PfPending *pf_queue_open(PfQueue *queue)
{
	PfPending *pending = queue->spare;

	if (pending) {
		queue->spare = pending->next;
		queue->spare_count--;
	} else {
		pending = g_new(PfPending, 1);
	}
	/* A copy, because the compiler would clear it with a string instruction that is slow to
	 * start. */
	*pending = queue->blank;
	*(queue->head ? &queue->tail->next : &queue->head) = pending;
	queue->tail = pending;
	queue->weight += sizeof(*pending);
	return pending;
}

void pf_queue_set_stack(PfQueue *queue, PfPending *pending, PfStack *stack)
{
	pending->fault.stack = stack;
	if (!pending->aside)
		queue->weight += stack_weight(pending);
}

void pf_queue_close(PfQueue *queue, PfPending *pending, bool wanted)
{
	pending->closed = true;
	pending->wanted = wanted;
	if (pending->aside)
		release(queue, pending);
	else if (queue->sink)
		advance(queue, INT64_MIN);
	else /* With no sink, the order does not matter. */
		advance(queue, INT64_MAX);
}

void pf_queue_expire(PfQueue *queue, int64_t time_ns)
{
	advance(queue, time_ns);
}
