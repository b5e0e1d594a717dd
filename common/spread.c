#include "common/spread.h"

static const PfJsonCount spread_counts[] = {
	PF_JSON_COUNT(PfSpread, calls),
	PF_JSON_COUNT(PfSpread, total_ns),
	PF_JSON_COUNT(PfSpread, min_ns),
	PF_JSON_COUNT(PfSpread, p50_ns),
	PF_JSON_COUNT(PfSpread, p99_ns),
	PF_JSON_COUNT(PfSpread, max_ns),
	{ NULL },
};

static const PfJsonCount bucket_counts[] = {
	PF_JSON_COUNT(PfBucket, from_ns),
	PF_JSON_COUNT(PfBucket, to_ns),
	PF_JSON_COUNT(PfBucket, count),
	{ NULL },
};

static const PfJsonCount call_counts[] = {
	PF_JSON_COUNT(PfSlowCall, duration_ns),
	PF_JSON_COUNT(PfSlowCall, time_ns),
	PF_JSON_COUNT(PfSlowCall, pid),
	PF_JSON_COUNT(PfSlowCall, tid),
	{ NULL },
};

void pf_spread_to_json(const PfSpread *spread, json_object *json)
{
	pf_json_set_counts(json, spread_counts, spread);

	json_object *buckets = pf_json_set_array(json, "buckets");
	json_object *slowest = pf_json_set_array(json, "slowest");

	for (size_t i = 0; i < spread->bucket_count; i++)
		pf_json_set_counts(pf_json_append_object(buckets), bucket_counts,
				   &spread->buckets[i]);
	for (size_t i = 0; i < spread->slowest_count; i++) {
		json_object *row = pf_json_append_object(slowest);

		pf_json_set_counts(row, call_counts, &spread->slowest[i]);
		pf_json_set_string(row, "comm", spread->slowest[i].comm);
	}
}

void pf_spread_from_json(PfSpread *spread, const json_object *json)
{
	pf_json_get_counts(json, spread_counts, spread);
	spread->bucket_count = MIN(pf_json_length(json, "buckets"), PF_BUCKETS);
	spread->slowest_count = MIN(pf_json_length(json, "slowest"), PF_SLOWEST);
	for (size_t i = 0; i < spread->bucket_count; i++)
		pf_json_get_counts(pf_json_item(json, "buckets", i), bucket_counts,
				   &spread->buckets[i]);
	for (size_t i = 0; i < spread->slowest_count; i++) {
		const json_object *row = pf_json_item(json, "slowest", i);
		const char *comm = pf_json_string(row, "comm");
		PfSlowCall *call = &spread->slowest[i];

		pf_json_get_counts(row, call_counts, call);
		g_strlcpy(call->comm, comm ? comm : "", sizeof(call->comm));
	}
}
