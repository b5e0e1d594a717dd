#include "common/core/queue.h"

/* In bytes. It holds a tenth of a second of the fastest storm. */
#define HEAVIEST ((size_t)24 << 20)

enum {
	MOST_SPARE = 1024,
};

static size_t stack_weight(const PfSlot *slot)
{
	return slot->fault.stack ? slot->fault.stack->depth * sizeof(PfPlace) : 0;
}

static void release(PfQueue *queue, PfSlot *slot)
{
	if (slot->wanted && queue->sink)
		queue->sink(&slot->fault, slot->aside, queue->sink_data);
	pf_fault_clear(&slot->fault);
	if (queue->spare_count == MOST_SPARE) {
		g_free(slot);
		return;
	}
	slot->next = queue->spare;
	queue->spare = slot;
	queue->spare_count++;
}

static void advance(PfQueue *queue, int64_t expired_ns)
{
	while (queue->head) {
		PfSlot *slot = queue->head;

		if (!slot->closed && queue->weight <= HEAVIEST &&
		    (slot->began_ns >= expired_ns || !slot->next))
			return;
		queue->head = slot->next;
		queue->weight -= sizeof(*slot) + stack_weight(slot);
		if (slot->closed)
			release(queue, slot);
		else
			slot->aside = true;
	}
}

void pf_queue_clear(PfQueue *queue)
{
	g_assert(!queue->head);
	while (queue->spare) {
		PfSlot *slot = queue->spare;

		queue->spare = slot->next;
		g_free(slot);
	}
	queue->spare_count = 0;
}

PfSlot *pf_queue_open(PfQueue *queue)
{
	PfSlot *slot = queue->spare;

	if (slot) {
		queue->spare = slot->next;
		queue->spare_count--;
	} else {
		slot = g_new(PfSlot, 1);
	}
	/* A copy, because the compiler would clear it with a string instruction that is slow to
	 * start. */
	*slot = queue->blank;
	*(queue->head ? &queue->tail->next : &queue->head) = slot;
	queue->tail = slot;
	queue->weight += sizeof(*slot);
	return slot;
}

void pf_queue_set_stack(PfQueue *queue, PfSlot *slot, PfStack *stack)
{
	slot->fault.stack = stack;
	if (!slot->aside)
		queue->weight += stack_weight(slot);
}

void pf_queue_close(PfQueue *queue, PfSlot *slot, bool wanted)
{
	slot->closed = true;
	slot->wanted = wanted;
	if (slot->aside)
		release(queue, slot);
	else if (queue->sink)
		advance(queue, INT64_MIN);
	else /* Nobody needs the order. */
		advance(queue, INT64_MAX);
}

void pf_queue_expire(PfQueue *queue, int64_t time_ns)
{
	advance(queue, time_ns);
}
