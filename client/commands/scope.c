#include "client/commands/scope.h"

#include <inttypes.h>

#include "client/render/ledger.h"
#include "client/symbols/function.h"
#include "common/error.h"
#include "common/fd.h"

json_object *pf_scope_run(PfArguments *arguments, PfSource *source, int *status, GError **error)
{
	PfOptions *options = &arguments->options;
	pf_autofd int binary = -1;

	if (options->scope == PF_SCOPE_USER_FUNCTION && !arguments->input && !arguments->id) {
		binary = pf_function_locate(options, (uint32_t)arguments->pid,
					    arguments->allow_unwinding, error);
		if (binary < 0)
			return NULL;
		if (geteuid() == 0)
			pf_say("while it is probed, %s is slower in every process that maps %s",
			       options->scope_name, options->scope_binary);
		if (arguments->allow_unwinding)
			pf_say("warning: --allow-unwinding replaces return addresses, and can kill any "
			       "process that maps %s, traced or not, if it uses exceptions, "
			       "coroutines or a signal stack",
			       options->scope_binary);
	}
	if (!pf_source_run(source, &(PfNeeds){ .calls = true, .binary_fd = MAX(binary, 0) }, status,
			   error))
		return NULL;
	return pf_scope_result(source, error);
}

json_object *pf_scope_result(const PfSource *source, GError **error)
{
	const PfSummary *summary = pf_source_summary(source);

	pf_source_warn(source);
	if (!summary->options.scope)
		pf_fail(error, PF_ERROR_FAILED,
			"this capture is of page faults, not of calls; read it with diff, faults or report");
	else if (!summary->scope)
		pf_fail(error, PF_ERROR_DAMAGED,
			"the result stands at a recording's end, and this one is cut; record it again");
	return summary->options.scope ? summary->scope : NULL;
}

char *pf_scope_describe(const PfSummary *summary, const json_object *result)
{
	static const char *const nouns[] = { "", "the system call", "the kernel function",
					     "the function" };
	g_autofree char *name =
		pf_fit(summary->options.scope_name ? summary->options.scope_name : "", 40, false);
	const int64_t calls = pf_json_count(result, "calls");
	const int64_t outermost = pf_json_count(result, "outermost_calls");
	g_autofree char *apart = outermost >= 0 && outermost != calls
					 ? g_strdup_printf(" (%" PRId64 " outermost)", outermost)
					 : g_strdup("");

	return g_strdup_printf("%s of %s %s%s", pf_format_count(calls, "call").text,
			       nouns[summary->options.scope], name, apart);
}

void pf_scope_print_notes(PfOutput *output, const json_object *result)
{
	static const struct {
		const char *key;
		const char *noun;
		const char *rest;
	} counted[] = {
		{ "unfinished", NULL, "had no recorded end; left out." },
		{ "left_by_jump", "call",
		  "left by a jump that cannot be followed, such as a tail call into another file, and ended there." },
		{ "unmatched", "return",
		  "had no entry, as in a new child or in a call begun before the capture." },
		{ "lost", "sample", "lost, so calls are missing. Raise --buffer-size." },
		{ "broken", "call", "under way during a loss; left out." },
		{ "unfollowed", "call",
		  "could not be followed: made outside the target's cgroup or on a CPU that came online later, or else counted twice by the kernel just as another tool began to count a cgroup." },
		{ "unidentified", "call",
		  "could not be given to a thread, because records of forks and execs were lost; left out. Raise --buffer-size." },
		{ "probe_faults", "page fault",
		  "on the [uprobes] page: the probe's own, and left out." },

	};
	const char *call = pf_json_get(result, "kinds", json_type_array) ? "fault" : "call";

	for (size_t i = 0; i < G_N_ELEMENTS(counted); i++) {
		const int64_t count = pf_json_count(result, counted[i].key);
		g_autofree char *text = g_strconcat(
			pf_format_count(count, counted[i].noun ? counted[i].noun : call).text, " ",
			counted[i].rest, NULL);

		if (count > 0)
			pf_print_wrapped(output, PF_STYLE_STRONG, "Note: ", 2, text);
	}
	if (pf_json_bool(result, "detached"))
		pf_print_wrapped(
			output, PF_STYLE_STRONG, "Note: ", 2,
			"A setuid or non-dumpable exec took a process out of reach; its later calls are missing.");
	if (pf_json_bool(result, "stopped_for_writer"))
		pf_print_wrapped(
			output, PF_STYLE_STRONG, "Note: ", 2,
			"The capture ended early, because a process opened the probed file for writing, and the probes would not fit new code.");
	if (pf_json_get(result, "counters_fit", json_type_boolean) &&
	    !pf_json_bool(result, "counters_fit"))
		pf_print_wrapped(
			output, PF_STYLE_BAD, "Note: ", 2,
			"A CPU had too few free hardware counters, so calls are missing. Name fewer with -e, or set kernel.nmi_watchdog to 0.");
}

void pf_scope_print_json(PfOutput *output, const PfSummary *summary, json_object *result,
			 const char *const *left_out)
{
	g_autoptr(json_object) shown = pf_json_new_result();
	struct json_object_iter item;

	json_object_object_foreachC (result, item)
		if (!g_strv_contains(left_out, item.key))
			json_object_object_add(shown, item.key, json_object_get(item.val));
	pf_json_set_capture(shown, summary);
	pf_print_json(output, shown);
}
