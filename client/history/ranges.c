#include "client/history/ranges.h"

enum {
	/* A range, its node in the sequence, and a mapping, which it may be the only one to use. */
	RANGE_BYTES = sizeof(PfMappedRange) + 96 + sizeof(PfMapping),
};

typedef struct {
	PfMappedRange range;
	PfHistoryCost *cost;
} Counted;

struct PfRanges {
	GSequence *ranges; /* of Counted, by address */
	PfHistoryCost *cost;
	/* Faults mostly alternate between two mappings. */
	PfMappedRange *recent[2];
};

PfMapping *pf_mapping_new(const PfMapping *model)
{
	PfMapping *mapping = g_rc_box_dup(sizeof(*model), (PfMapping *)model);

	pf_object_ref(mapping->start.object);
	pf_fault_copy(&mapping->first_touch, &model->first_touch);
	return mapping;
}

static void clear_mapping(void *data)
{
	PfMapping *mapping = data;

	pf_object_unref(mapping->start.object);
	pf_fault_clear(&mapping->first_touch);
}

void pf_mapping_unref(PfMapping *mapping)
{
	g_rc_box_release_full(mapping, clear_mapping);
}

static PfMappedRange *copy_range(const PfRanges *ranges, const PfMappedRange *range)
{
	Counted *copy = g_new(Counted, 1);

	*copy = (Counted){ *range, ranges->cost };
	g_rc_box_acquire(range->mapping);
	ranges->cost->bytes += RANGE_BYTES;
	ranges->cost->steps++;
	return &copy->range;
}

static void free_range(void *data)
{
	Counted *counted = data;

	counted->cost->bytes -= RANGE_BYTES;
	pf_mapping_unref(counted->range.mapping);
	g_free(counted);
}

static void append_copy(void *range, void *data)
{
	PfRanges *ranges = data;

	g_sequence_append(ranges->ranges, copy_range(ranges, range));
}

PfRanges *pf_ranges_new(const PfRanges *from, PfHistoryCost *cost)
{
	PfRanges *ranges = g_new0(PfRanges, 1);

	ranges->ranges = g_sequence_new(free_range);
	ranges->cost = cost;
	if (from)
		g_sequence_foreach(from->ranges, append_copy, ranges);
	return ranges;
}

void pf_ranges_free(PfRanges *ranges)
{
	g_sequence_free(ranges->ranges);
	g_free(ranges);
}

static int by_end(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
	const PfMappedRange *x = a, *y = b;

	return (x->end > y->end) - (x->end < y->end);
}

static GSequenceIter *search(const PfRanges *ranges, uint64_t address)
{
	PfMappedRange key = { .end = address };

	return g_sequence_search(ranges->ranges, &key, by_end, NULL);
}

PfMappedRange *pf_ranges_next(PfRanges *ranges, uint64_t address)
{
	for (size_t i = 0; i < G_N_ELEMENTS(ranges->recent); i++)
		if (ranges->recent[i] && address >= ranges->recent[i]->start &&
		    address < ranges->recent[i]->end)
			return ranges->recent[i];

	GSequenceIter *found = search(ranges, address);

	ranges->cost->steps++;
	if (g_sequence_iter_is_end(found))
		return NULL;
	ranges->recent[1] = ranges->recent[0];
	return ranges->recent[0] = g_sequence_get(found);
}

/* Makes `address` a boundary. The range that held it keeps its lower part. */
static void split(PfRanges *ranges, uint64_t address)
{
	PfMappedRange *lower = pf_ranges_next(ranges, address);

	if (!lower || lower->start >= address)
		return;

	GSequenceIter *after = search(ranges, lower->end);
	PfMappedRange *upper = copy_range(ranges, lower);

	upper->start = lower->end = address;
	g_sequence_insert_before(after, upper);
}

PfMappedRange *pf_ranges_first_within(PfRanges *ranges, uint64_t start, uint64_t end)
{
	if (start >= end)
		return NULL;
	split(ranges, start);

	PfMappedRange *range = pf_ranges_next(ranges, start);

	if (!range || range->start >= end)
		return NULL;
	if (range->end > end)
		split(ranges, end);
	return range;
}

void pf_ranges_remove(PfRanges *ranges, uint64_t start, uint64_t end)
{
	if (start >= end)
		return;
	split(ranges, start);
	split(ranges, end);
	ranges->recent[0] = ranges->recent[1] = NULL;
	g_sequence_remove_range(search(ranges, start), search(ranges, end));
}

void pf_ranges_put(PfRanges *ranges, const PfMappedRange *range)
{
	if (range->start >= range->end)
		return;

	PfMappedRange *copy = copy_range(ranges, range);

	pf_ranges_remove(ranges, copy->start, copy->end);
	g_sequence_insert_before(search(ranges, copy->start), copy);
}
