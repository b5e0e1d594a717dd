#include "daemon/scope/counters.h"

#include "daemon/kernel/event-names.h"

struct PfCounters {
	char **names;
	bool supported[PF_MAX_COUNTERS]; /* in the order of the names */
	GArray *attrs;
	const PfPerfSide *perf;
	size_t totals[PF_MAX_COUNTERS]; /* the index that `perf` gave each of the attrs */
};

static const struct perf_event_attr *attr_at(const PfCounters *counters, guint index)
{
	return &g_array_index(counters->attrs, struct perf_event_attr, index);
}

static bool counts_user_faults(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && !attr->exclude_user &&
	       (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
		attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN);
}

PfCounters *pf_counters_new(const PfRequest *request, GError **error)
{
	g_autoptr(PfCounters) counters = g_new0(PfCounters, 1);

	counters->names = g_strdupv(request->options.counters);
	counters->attrs = g_array_new(FALSE, FALSE, sizeof(struct perf_event_attr));
	for (size_t i = 0; counters->names[i]; i++) {
		struct perf_event_attr attr;

		if (!pf_event_parse(counters->names[i], request->owner.uid == 0, &attr, error))
			return NULL;
		counters->supported[i] = pf_event_is_supported(&attr);
		if (counters->supported[i])
			g_array_append_val(counters->attrs, attr);
	}
	return g_steal_pointer(&counters);
}

void pf_counters_free(PfCounters *counters)
{
	if (!counters)
		return;
	g_strfreev(counters->names);
	g_array_unref(counters->attrs);
	g_free(counters);
}

const GArray *pf_counters_attrs(const PfCounters *counters)
{
	return counters->attrs;
}

uint32_t pf_counters_user_faults(const PfCounters *counters)
{
	uint32_t bits = 0;

	for (guint i = 0; i < counters->attrs->len; i++)
		bits |= (uint32_t)counts_user_faults(attr_at(counters, i)) << i;
	return bits;
}

void pf_counters_add_totals(PfCounters *counters, PfPerfSide *perf)
{
	counters->perf = perf;
	for (guint i = 0; i < counters->attrs->len; i++)
		counters->totals[i] = pf_perf_side_add_counter(perf, attr_at(counters, i));
}

static void set_event(const PfCounters *counters, const PfCounted *counted, guint index,
		      json_object *row)
{
	const struct perf_event_attr *attr = attr_at(counters, index);
	const PfCounterValue total = pf_perf_side_counter(counters->perf, counters->totals[index]);
	const bool is_clock =
		attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	const bool multiplexed =
		attr->type != PERF_TYPE_SOFTWARE && total.running_ns < total.enabled_ns;
	int64_t value = total.value - (counts_user_faults(attr) ? counted->probe_faults : 0);

	if (counted->doubled || (multiplexed && !total.running_ns))
		value = PF_UNKNOWN;
	else if (multiplexed) /* Scaled, as perf stat does. */
		value = (int64_t)((double)value * (double)total.enabled_ns /
				  (double)total.running_ns);
	pf_json_set_count(row, "inside", counted->inside ? counted->inside[index] : PF_UNKNOWN);
	pf_json_set_count(row, "total", value);
	pf_json_set_string(row, "unit", is_clock ? "ns" : NULL);
	pf_json_set_count(row, "total_running_percent",
			  multiplexed ? total.running_ns / MAX(total.enabled_ns / 100, 1) : 100);
	pf_json_set_count(row, "probe_cost",
			  counted->cost->duration_ns < 0 ? PF_UNKNOWN
							 : counted->cost->counts[index]);
}

void pf_counters_to_json(const PfCounters *counters, const PfCounted *counted, json_object *json)
{
	json_object *rows = pf_json_set_array(json, "events");
	guint index = 0;

	for (size_t i = 0; counters->names[i]; i++) {
		json_object *row = pf_json_append_object(rows);

		pf_json_set_string(row, "name", counters->names[i]);
		pf_json_set_bool(row, "supported", counters->supported[i]);
		pf_json_set_count(row, "inside", PF_UNKNOWN);
		pf_json_set_count(row, "total", PF_UNKNOWN);
		if (counters->supported[i])
			set_event(counters, counted, index++, row);
	}
}
