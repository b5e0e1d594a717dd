#include "client/import/perf-order.h"

#include <string.h>

#include "common/error.h"

enum {
	/* Two rounds of 128 CPUs with 4 MiB rings. */
	MOST_WAITING_BYTES = 1 << 30,
};

typedef struct {
	uint64_t time;
	size_t offset;
} Waiting;

struct PfPerfOrder {
	PfPerfFile *file;
	GByteArray *records;
	GByteArray *spare;
	GArray *waiting;
	guint given;
	guint ready; /* the first so many are in their final order */
	uint64_t newest;
	uint64_t newest_of_last_round;
	bool has_ended;
};

PfPerfOrder *pf_perf_order_new(PfPerfFile *file)
{
	PfPerfOrder *order = g_new(PfPerfOrder, 1);

	*order = (PfPerfOrder){ file, g_byte_array_new(), g_byte_array_new(),
				g_array_new(FALSE, FALSE, sizeof(Waiting)) };
	return order;
}

void pf_perf_order_free(PfPerfOrder *order)
{
	if (!order)
		return;
	g_byte_array_unref(order->records);
	g_byte_array_unref(order->spare);
	g_array_unref(order->waiting);
	g_free(order);
}

/* Keeps the first `size` bytes of a record, on a multiple of 8, and returns their offset. */
static size_t keep(GByteArray *records, const struct perf_event_header *record, size_t size)
{
	const guint offset = records->len;

	g_byte_array_set_size(records, offset + (((guint)size + 7U) & ~7U));
	memcpy(records->data + offset, record, size);
	((struct perf_event_header *)(records->data + offset))->size = (uint16_t)size;
	return offset;
}

static void drop_given(PfPerfOrder *order)
{
	GByteArray *old = order->records;

	if (!order->given)
		return;
	g_array_remove_range(order->waiting, 0, order->given);
	order->records = g_byte_array_set_size(order->spare, 0);
	order->spare = old;
	order->given = order->ready = 0;
	for (guint i = 0; i < order->waiting->len; i++) {
		Waiting *waiting = &g_array_index(order->waiting, Waiting, i);
		const struct perf_event_header *record =
			(const void *)(old->data + waiting->offset);

		waiting->offset = keep(order->records, record, record->size);
	}
}

static int by_time(const void *a, const void *b)
{
	const Waiting *x = a, *y = b;

	return (x->time > y->time) - (x->time < y->time);
}

/* Nothing after the callchain is read, and with --call-graph dwarf that is nearly all. */
static size_t needed_size(const struct perf_event_header *record, const PfPerfFields *fields)
{
	if (!fields->callchain)
		return record->size;
	return (size_t)(fields->callchain + 1 + fields->callchain[0] - (const uint64_t *)record) *
	       sizeof(uint64_t);
}

static bool read_round(PfPerfOrder *order, GError **error)
{
	const struct perf_event_header *record;
	bool is_sorted = true;
	PfPerfFields fields;

	drop_given(order);
	while ((record = pf_perf_file_next(order->file, error)) &&
	       record->type != PF_PERF_FINISHED_ROUND) {
		if (!pf_perf_fields_read(pf_perf_file_header(order->file), record, &fields))
			return pf_fail(
				error, PF_ERROR_DAMAGED,
				"this perf.data has a record that fits none of its events; copy "
				"it again, or record it again");
		if (order->records->len > MOST_WAITING_BYTES)
			return pf_fail(
				error, PF_ERROR_LIMIT,
				"this perf.data has over 1 GiB of records that are out of order; "
				"record it again with a smaller -m");

		const Waiting waiting = { fields.time, keep(order->records, record,
							    needed_size(record, &fields)) };

		is_sorted &= fields.time >= order->newest;
		order->newest = MAX(order->newest, fields.time);
		g_array_append_val(order->waiting, waiting);
	}
	/* This sort keeps the order of records with the same time. */
	if (!is_sorted)
		g_array_sort(order->waiting, by_time);
	order->has_ended = !record;
	while (order->ready < order->waiting->len &&
	       (order->has_ended || g_array_index(order->waiting, Waiting, order->ready).time <=
					    order->newest_of_last_round))
		order->ready++;
	order->newest_of_last_round = order->newest;
	return !*error;
}

const struct perf_event_header *pf_perf_order_next(PfPerfOrder *order, PfPerfFields *fields,
						   GError **error)
{
	while (order->given == order->ready)
		if (order->has_ended || !read_round(order, error))
			return NULL;

	const size_t offset = g_array_index(order->waiting, Waiting, order->given++).offset;
	const struct perf_event_header *record = (const void *)(order->records->data + offset);

	pf_perf_fields_read(pf_perf_file_header(order->file), record, fields);
	return record;
}
