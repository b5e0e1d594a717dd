#include "common/durations.h"

#include "common/units.h"

enum {
	/* Bucket edges are powers of two in microseconds, from an eighth of one. */
	FIRST_EDGE_NS = 125,
	BUCKETS = 56,
	/* For percentiles, each doubling is cut into 256 steps. */
	STEP_BITS = 8,
	STEPS = (64 - STEP_BITS) << STEP_BITS,
};

struct PfDurations {
	int64_t count;
	int64_t total_ns;
	int64_t min_ns;
	int64_t buckets[BUCKETS];
	int64_t steps[STEPS];
	PfTimedCall slowest[PF_SLOWEST]; /* slowest first */
};

PfDurations *pf_durations_new(void)
{
	return g_new0(PfDurations, 1);
}

void pf_durations_free(PfDurations *durations)
{
	g_free(durations);
}

static unsigned bits_of(uint64_t value)
{
	return value ? g_bit_storage(value) : 0;
}

static size_t step_of(uint64_t ns)
{
	const unsigned shift = MAX(bits_of(ns), STEP_BITS + 1) - (STEP_BITS + 1);

	return ((size_t)shift << STEP_BITS) + (ns >> shift);
}

static int64_t middle_of(size_t step)
{
	const size_t shift = MAX(step >> STEP_BITS, 1) - 1;

	return (int64_t)(((step - (shift << STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2);
}

/* `known` calls have been offered before this one. */
static void offer_as_slowest(PfDurations *durations, const PfTimedCall *call, int64_t known)
{
	size_t rank = (size_t)MIN(known, PF_SLOWEST);

	for (; rank > 0 && call->duration_ns > durations->slowest[rank - 1].duration_ns; rank--)
		if (rank < PF_SLOWEST)
			durations->slowest[rank] = durations->slowest[rank - 1];
	if (rank < PF_SLOWEST)
		durations->slowest[rank] = *call;
}

void pf_durations_add(PfDurations *durations, const PfTimedCall *call)
{
	const int64_t ns = call->duration_ns;

	offer_as_slowest(durations, call, durations->count);
	if (!durations->count++ || ns < durations->min_ns)
		durations->min_ns = ns;
	durations->total_ns += MIN(ns, INT64_MAX - durations->total_ns);
	durations->buckets[MIN(bits_of((uint64_t)ns / FIRST_EDGE_NS), BUCKETS - 1)]++;
	durations->steps[step_of((uint64_t)ns)]++;
}

void pf_durations_merge(PfDurations *durations, const PfDurations *more)
{
	for (int64_t i = 0; i < MIN(more->count, PF_SLOWEST); i++)
		offer_as_slowest(durations, &more->slowest[i], durations->count + i);
	if (more->count && (!durations->count || more->min_ns < durations->min_ns))
		durations->min_ns = more->min_ns;
	durations->count += more->count;
	durations->total_ns += MIN(more->total_ns, INT64_MAX - durations->total_ns);
	for (size_t i = 0; i < BUCKETS; i++)
		durations->buckets[i] += more->buckets[i];
	for (size_t i = 0; i < STEPS; i++)
		durations->steps[i] += more->steps[i];
}

int64_t pf_durations_count(const PfDurations *durations)
{
	return durations->count;
}

int64_t pf_durations_percentile(const PfDurations *durations, int64_t percent)
{
	const int64_t rank = MAX((durations->count * percent + 99) / 100, 1);
	int64_t seen = 0;
	size_t step = 0;

	if (!durations->count)
		return PF_UNKNOWN;
	if (durations->count - rank < PF_SLOWEST)
		return durations->slowest[durations->count - rank].duration_ns;
	while ((seen += durations->steps[step]) < rank)
		step++;
	return CLAMP(middle_of(step), durations->min_ns,
		     durations->slowest[PF_SLOWEST - 1].duration_ns);
}

static int64_t lower_edge(size_t bucket)
{
	return bucket ? (int64_t)FIRST_EDGE_NS << (bucket - 1) : 0;
}

void pf_durations_to_json(const PfDurations *durations, json_object *json)
{
	int64_t listed = 0;

	pf_json_set_count(json, "calls", durations->count);
	pf_json_set_count(json, "total_ns", durations->total_ns);
	pf_json_set_count(json, "min_ns", durations->count ? durations->min_ns : PF_UNKNOWN);
	pf_json_set_count(json, "p50_ns", pf_durations_percentile(durations, 50));
	pf_json_set_count(json, "p99_ns", pf_durations_percentile(durations, 99));
	pf_json_set_count(json, "max_ns", pf_durations_percentile(durations, 100));

	json_object *buckets = pf_json_set_array(json, "buckets");
	json_object *slowest = pf_json_set_array(json, "slowest");

	/* From the first that holds a call to the last. */
	for (size_t b = 0; listed < durations->count; b++) {
		listed += durations->buckets[b];
		if (!listed)
			continue;

		json_object *bucket = pf_json_append_object(buckets);

		pf_json_set_count(bucket, "from_ns", lower_edge(b));
		pf_json_set_count(bucket, "to_ns", lower_edge(b + 1));
		pf_json_set_count(bucket, "count", durations->buckets[b]);
	}
	for (int64_t i = 0; i < MIN(durations->count, PF_SLOWEST); i++) {
		const PfTimedCall *call = &durations->slowest[i];
		json_object *row = pf_json_append_object(slowest);

		pf_json_set_count(row, "duration_ns", call->duration_ns);
		pf_json_set_count(row, "time_ns", call->time_ns);
		pf_json_set_count(row, "pid", call->pid);
		pf_json_set_count(row, "tid", call->tid);
		pf_json_set_string(row, "comm", call->comm);
	}
}
