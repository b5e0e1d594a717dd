#include "common/imported.h"

static const PfJsonCount counts[] = {
	PF_JSON_COUNT(PfImported, skipped),
	PF_JSON_COUNT(PfImported, functions),
	PF_JSON_COUNT(PfImported, stacks),
	PF_JSON_COUNT(PfImported, others),
	{ NULL, 0 },
};

void pf_imported_free(PfImported *imported)
{
	if (!imported)
		return;
	g_free(imported->trace_name);
	g_free(imported->perf_name);
	g_strfreev(imported->limits);
	g_strfreev(imported->notes);
	g_free(imported);
}

json_object *pf_imported_to_json(const PfImported *imported)
{
	json_object *json = json_object_new_object();

	pf_json_set_string(json, "trace_name", imported->trace_name);
	pf_json_set_string(json, "perf_name", imported->perf_name);
	pf_json_set_bool(json, "same_run", imported->same_run);
	pf_json_set_bool(json, "clocks_agree", imported->clocks_agree);
	pf_json_set_bool(json, "attached", imported->attached);
	pf_json_set_bool(json, "has_majors", imported->has_majors);
	pf_json_set_bool(json, "is_sampled", imported->is_sampled);
	pf_json_set_bool(json, "lacks_addresses", imported->lacks_addresses);
	pf_json_set_bool(json, "lacks_user_mode", imported->lacks_user_mode);
	pf_json_set_bool(json, "lacks_kernel_mode", imported->lacks_kernel_mode);
	pf_json_set_bool(json, "lacks_children", imported->lacks_children);
	pf_json_set_counts(json, counts, imported);
	pf_json_set_strv(json, "limits", (const char *const *)imported->limits);
	pf_json_set_strv(json, "notes", (const char *const *)imported->notes);
	return json;
}

PfImported *pf_imported_from_json(const json_object *json)
{
	if (!json)
		return NULL;

	PfImported *imported = g_new(PfImported, 1);

	*imported = (PfImported){ .trace_name = g_strdup(pf_json_string(json, "trace_name")),
				  .perf_name = g_strdup(pf_json_string(json, "perf_name")),
				  .same_run = pf_json_bool(json, "same_run"),
				  .clocks_agree = pf_json_bool(json, "clocks_agree"),
				  .attached = pf_json_bool(json, "attached"),
				  .has_majors = pf_json_bool(json, "has_majors"),
				  .is_sampled = pf_json_bool(json, "is_sampled"),
				  .lacks_addresses = pf_json_bool(json, "lacks_addresses"),
				  .lacks_user_mode = pf_json_bool(json, "lacks_user_mode"),
				  .lacks_kernel_mode = pf_json_bool(json, "lacks_kernel_mode"),
				  .lacks_children = pf_json_bool(json, "lacks_children"),
				  .limits = pf_json_strv(json, "limits"),
				  .notes = pf_json_strv(json, "notes") };
	pf_json_get_counts(json, counts, imported);
	return imported;
}
