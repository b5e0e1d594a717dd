#include "client/commands/commands.h"
#include "client/render/ledger.h"
#include "client/render/table.h"
#include "common/error.h"

static void print_list(PfOutput *output)
{
	g_autoptr(PfTable) table =
		pf_table_new(output, PF_CELLS("cause", "counted by", "what happened"));

	for (PfCause cause = PF_CAUSE_NONE + 1; cause < PF_CAUSE_COUNT; cause++) {
		const PfCauseInfo *info = pf_cause_info(cause);

		pf_table_add(table, PF_STYLE_PLAIN, PF_CELLS(info->id, info->side, info->brief));
	}
	pf_table_print(table, output);
	pf_print(output,
		 "\n'pfctl explain CAUSE' gives the mechanism, the evidence and the remedy.\n");
}

static void print_cause(PfOutput *output, const PfCauseInfo *info)
{
	const char *const parts[][2] = {
		{ "Counted by:  ", info->side },
		{ "Mechanism:   ", info->mechanism },
		{ "In Linux:    ", info->kernel_function },
		{ "Evidence:    ", info->evidence },
		{ "To see it:   ", info->recipe },
		{ "Remedy:      ", info->remedy },
	};
	g_autofree char *lead = g_strconcat(info->id, ": ", NULL);

	pf_print_wrapped(output, PF_STYLE_STRONG, lead, 0, info->why);
	pf_print(output, "\n");
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		pf_print_wrapped(output, PF_STYLE_STRONG, parts[i][0], pf_width(parts[i][0]),
				 parts[i][1]);
}

static void print_json(PfOutput *output, PfCause only)
{
	g_autoptr(json_object) result = pf_json_new_result();
	json_object *causes = pf_json_set_array(result, "causes");

	for (PfCause cause = PF_CAUSE_NONE + 1; cause < PF_CAUSE_COUNT; cause++) {
		const PfCauseInfo *info = pf_cause_info(cause);

		if (only != PF_CAUSE_NONE && cause != only)
			continue;

		json_object *item = pf_json_append_object(causes);

		pf_json_set_string(item, "id", info->id);
		pf_json_set_string(item, "counted_by", info->side);
		pf_json_set_string(item, "brief", info->brief);
		pf_json_set_string(item, "why", info->why);
		pf_json_set_string(item, "mechanism", info->mechanism);
		pf_json_set_string(item, "kernel_function", info->kernel_function);
		pf_json_set_string(item, "evidence", info->evidence);
		pf_json_set_string(item, "recipe", info->recipe);
		pf_json_set_string(item, "remedy", info->remedy);
	}
	pf_print_json(output, result);
}

bool pf_run_explain(PfArguments *arguments, int *status G_GNUC_UNUSED, GError **error)
{
	PfCause cause = PF_CAUSE_NONE;

	if (g_strv_length(arguments->words) > 1)
		return pf_fail(error, PF_ERROR_USAGE, "explain takes one cause at a time");
	if (arguments->words[0] && !pf_cause_parse(arguments->words[0], &cause, error))
		return false;

	g_autoptr(PfOutput) output = pf_output_open(arguments->output, error);

	if (!output)
		return false;
	if (arguments->json)
		print_json(output, cause);
	else if (cause == PF_CAUSE_NONE)
		print_list(output);
	else
		print_cause(output, pf_cause_info(cause));
	return pf_output_flush(output, error);
}
