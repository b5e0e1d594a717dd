#include <inttypes.h>
#include <string.h>

#include "client/analysis/groups.h"
#include "client/commands/commands.h"
#include "client/commands/scope.h"
#include "client/render/notes.h"
#include "client/render/table.h"
#include "common/durations.h"

enum {
	BAR = 30,
};

/* With no scope, the calls are the faults themselves. */
typedef struct {
	PfDurations *all;
	PfDurations *kinds[PF_KIND_COUNT];
	int64_t untimed;
} FaultTimes;

static void time_fault(const PfFault *fault, void *data)
{
	FaultTimes *times = data;
	PfTimedCall call = { fault->latency_ns, fault->time_ns, fault->pid, fault->tid };

	if (!pf_is_reported(fault) || fault->cause == PF_CAUSE_BEFORE_EXEC)
		return;
	if (fault->latency_ns < 0) {
		times->untimed++;
		return;
	}
	memcpy(call.comm, fault->comm, sizeof(call.comm));
	if (!times->kinds[fault->kind])
		times->kinds[fault->kind] = pf_durations_new();
	pf_durations_add(times->all, &call);
	pf_durations_add(times->kinds[fault->kind], &call);
}

static json_object *time_faults(PfSource *source, GError **error)
{
	g_autoptr(PfDurations) all = pf_durations_new();
	g_autoptr(json_object) result = json_object_new_object();
	FaultTimes times = { .all = all };
	const bool ok = pf_source_replay(source, time_fault, &times, error);

	pf_durations_to_json(all, result);

	json_object *kinds = pf_json_set_array(result, "kinds");

	for (PfKind kind = 0; kind < PF_KIND_COUNT; kind++) {
		g_autoptr(PfDurations) durations = times.kinds[kind];
		json_object *row = durations ? pf_json_append_object(kinds) : NULL;

		if (row) {
			pf_json_set_string(row, "kind", pf_kind_name(kind));
			pf_durations_to_json(durations, row);
		}
	}
	if (!ok)
		return NULL;

	const PfSummary *summary = pf_source_summary(source);

	pf_json_set_count(result, "unfinished", times.untimed);
	pf_json_set_count(result, "lost",
			  summary->kernel.perf_lost < 0
				  ? PF_UNKNOWN
				  : summary->kernel.perf_lost + summary->kernel.outcomes_lost);
	pf_source_warn(source);
	return g_steal_pointer(&result);
}

static PfLabel time_of(const json_object *object, const char *key)
{
	const int64_t ns = pf_json_count(object, key);

	return ns < 0 ? (PfLabel){ "n/a" } : pf_format_time(ns);
}

/* Exact, where three digits would turn 1024 us into 1.02 ms. */
static PfLabel edge_of(const json_object *bucket, const char *key)
{
	const int64_t ns = pf_json_count(bucket, key);
	PfLabel label;

	g_snprintf(label.text, sizeof(label.text), "%.15g", (double)ns / (double)PF_US);
	return label;
}

static void print_histogram(PfOutput *output, const json_object *result)
{
	g_autoptr(PfTable) table =
		pf_table_new(output, PF_CELLS(">from us", ">below", ">count", ""));
	const size_t count = pf_json_length(result, "buckets");
	int64_t tallest = 0;

	for (size_t i = 0; i < count; i++)
		tallest = MAX(tallest, pf_json_count(pf_json_item(result, "buckets", i), "count"));
	for (size_t i = 0; i < count; i++) {
		const json_object *bucket = pf_json_item(result, "buckets", i);
		const int64_t calls = pf_json_count(bucket, "count");

		pf_table_add(table, PF_STYLE_PLAIN,
			     PF_CELLS(edge_of(bucket, "from_ns").text,
				      edge_of(bucket, "to_ns").text, pf_cell_count(calls).text,
				      pf_cell_bar(calls, tallest, BAR).text));
	}
	pf_table_print(table, output);
}

static void add_spread(PfTable *table, const char *name, const json_object *row, int64_t run_ns)
{
	pf_table_add(table, PF_STYLE_PLAIN,
		     PF_CELLS(name, pf_cell_count(pf_json_count(row, "calls")).text,
			      time_of(row, "total_ns").text,
			      pf_cell_share(pf_json_count(row, "total_ns"), run_ns).text,
			      time_of(row, "min_ns").text, time_of(row, "p50_ns").text,
			      time_of(row, "p99_ns").text, time_of(row, "max_ns").text));
}

static bool has_nested_calls(const json_object *result)
{
	return pf_json_count(pf_json_get(result, "nested", json_type_object), "calls") > 0;
}

static void print_spread(PfOutput *output, const json_object *result, int64_t run_ns)
{
	g_autoptr(PfTable) table =
		pf_table_new(output, PF_CELLS("", ">count", ">total", ">share", ">min", ">median",
					      ">p99", ">max"));

	for (size_t i = 0; i < pf_json_length(result, "kinds"); i++) {
		const json_object *row = pf_json_item(result, "kinds", i);
		const char *kind = pf_json_string(row, "kind");
		g_autofree char *name = pf_fit(kind ? kind : "", 13, false);

		add_spread(table, name, row, run_ns);
	}
	if (has_nested_calls(result)) {
		add_spread(table, "outermost", pf_json_get(result, "outermost", json_type_object),
			   run_ns);
		add_spread(table, "nested", pf_json_get(result, "nested", json_type_object),
			   run_ns);
	}
	add_spread(table, "all", result, run_ns);
	pf_table_print(table, output);
}

static void print_slowest(PfOutput *output, const json_object *result)
{
	g_autoptr(PfTable) table = pf_table_new(output, PF_CELLS(">slowest", ">at", ">thread", ""));

	for (size_t i = 0; i < pf_json_length(result, "slowest"); i++) {
		const json_object *call = pf_json_item(result, "slowest", i);
		const char *comm = pf_json_string(call, "comm");
		g_autofree char *name = pf_fit(comm ? comm : "", 40, false);

		pf_table_add(table, PF_STYLE_PLAIN,
			     PF_CELLS(time_of(call, "duration_ns").text,
				      time_of(call, "time_ns").text,
				      pf_cell_count(pf_json_count(call, "tid")).text, name));
	}
	pf_table_print(table, output);
}

static void print_text(PfOutput *output, const PfSummary *summary, const json_object *result)
{
	/* A nested call's time is a part of the call around it. */
	const json_object *outer = has_nested_calls(result)
					   ? pf_json_get(result, "outermost", json_type_object)
					   : result;
	const int64_t calls = pf_json_count(result, "calls");
	const int64_t total_ns = pf_json_count(outer, "total_ns");
	/* Threads spend time side by side, so their total is a share of all their lifetimes. */
	const int64_t whole_ns = MAX(summary->run.duration_ns, summary->run.thread_time_ns);
	g_autofree char *whole = whole_ns > summary->run.duration_ns
					 ? g_strdup_printf("the thread time (%s over all threads)",
							   pf_format_time(whole_ns).text)
					 : g_strdup("the run time");
	g_autofree char *headline = pf_headline(summary);
	g_autofree char *what = summary->options.scope
					? pf_scope_describe(summary, result)
					: g_strdup(pf_format_count(calls, "fault").text);
	g_autofree char *sentence = g_strdup_printf(
		"%s took %s, %s of %s%s.", what, pf_format_time(MAX(total_ns, 0)).text,
		pf_cell_share(total_ns, whole_ns).text, whole,
		total_ns > whole_ns ? ", because they overlap or nest" : "");

	pf_print(output, "%s\n", headline);
	if (calls <= 0) {
		pf_print(output, "%s.\n", what);
	} else {
		pf_print_wrapped(output, PF_STYLE_PLAIN, "", 0, sentence);
		pf_print(output, "\n%s", outer == result ? "" : "Outermost calls:\n");
		print_histogram(output, outer);
		pf_print(output, "\n");
		print_spread(output, result, whole_ns);
		pf_print(output, "\n");
		print_slowest(output, result);
	}
	if (summary->options.scope && calls > 0)
		pf_print(output, "The probes add about %s to each call.\n",
			 time_of(result, "probe_cost_ns").text);
	if (has_nested_calls(result) && pf_json_count(result, "total_ns") > whole_ns)
		pf_print_wrapped(
			output, PF_STYLE_STRONG, "Note: ", 2,
			"A share can pass 100%, because a nested call's time counts again in each call around it.");
	pf_scope_print_notes(output, result);
}

static json_object *measure(PfArguments *arguments, PfSource *source, int *status, GError **error)
{
	if (arguments->options.scope)
		return json_object_get(pf_scope_run(arguments, source, status, error));
	arguments->options.latency = true;
	if (!pf_source_run(source, &(PfNeeds){ .faults = true, .calls = true }, status, error))
		return NULL;
	/* An earlier capture may bring a scope of its own. */
	return pf_source_summary(source)->options.scope
		       ? json_object_get(pf_scope_result(source, error))
		       : time_faults(source, error);
}

bool pf_run_latency(PfArguments *arguments, int *status, GError **error)
{
	g_autoptr(PfOutput) output = pf_output_open(arguments->output, error);
	g_autoptr(PfSource) source = pf_source_new(arguments);
	g_autoptr(json_object) result = output ? measure(arguments, source, status, error) : NULL;

	if (!result)
		return false;
	if (arguments->json)
		pf_scope_print_json(output, pf_source_summary(source), result,
				    PF_CELLS("events", "probe_faults", "counters_fit"));
	else
		print_text(output, pf_source_summary(source), result);
	return pf_source_finish(source, output, status, error);
}
