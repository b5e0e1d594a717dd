#include "client/render/groups.h"

#include <inttypes.h>
#include <string.h>

#include "client/render/table.h"

enum {
	BAR = 10,
	/* The columns that are left for the key, beside the numbers and the bar. */
	KEY_WIDTH = 41,
	TIME_WIDTH = 9,
};

/* "Map<int, Box<int> >::grow" becomes "Map<>::grow". */
static char *without_template_arguments(const char *name)
{
	GString *text = g_string_new(NULL);
	int depth = 0;

	for (const char *at = name; *at; at++) {
		depth -= *at == '>' && depth > 0;
		if (!depth)
			g_string_append_c(text, *at);
		depth += *at == '<';
	}
	/* The brackets in operator<< do not open a template's argument list. */
	if (depth)
		g_string_assign(text, name);
	return g_string_free(text, FALSE);
}

static char *fit_part(const char *part, size_t width)
{
	const bool is_scoped = part[0] != '/' && strstr(part, "::");

	/* A stack is never shortened, because a part of one is of no use. */
	if (strchr(part, ';'))
		return pf_fit(part, G_MAXINT, false);
	if (!is_scoped || strlen(part) <= width)
		return pf_fit(part, width, part[0] == '/');

	g_autofree char *shorter = without_template_arguments(part);

	return pf_fit(shorter, width, true);
}

char *pf_fit_key(const PfGroup *row, size_t width)
{
	const guint count = g_strv_length(row->parts);
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < count; i++) {
		/* Each key gets at least 32 columns, or several would have only a few letters. */
		g_autofree char *shown = fit_part(row->parts[i], MAX(width / count, 32));

		g_string_append_printf(text, "%s%s", i ? " | " : "", shown);
	}
	return g_string_free(text, FALSE);
}

static PfTable *new_table(const PfOutput *output, const char *title, bool timed)
{
	return timed ? pf_table_new(output,
				    PF_CELLS(">faults", ">major", ">time", ">share", "", title))
		     : pf_table_new(output, PF_CELLS(">faults", ">major", ">share", "", title));
}

static void add_row(PfTable *table, PfStyle style, const PfGroup *row, int64_t total,
		    const char *key, bool timed)
{
	const PfLabel faults = pf_cell_count(row->faults), major = pf_cell_count(row->major);
	const PfLabel share = pf_cell_share(row->faults, total),
		      bar = pf_cell_bar(row->faults, total, BAR);

	if (timed)
		pf_table_add(table, style,
			     PF_CELLS(faults.text, major.text,
				      row->timed ? pf_format_time(row->latency_ns).text : "n/a",
				      share.text, bar.text, key));
	else
		pf_table_add(table, style,
			     PF_CELLS(faults.text, major.text, share.text, bar.text, key));
}

static void add_rows(PfTable *table, PfGroups *groups, size_t most, bool timed)
{
	const GPtrArray *rows = pf_groups_rows(groups);
	const int64_t total = pf_groups_total(groups)->faults;
	PfGroup rest = *pf_groups_total(groups);
	/* If only one row is left, print it instead of a line that says "1 more". */
	const size_t shown = rows->len - 1 <= most ? rows->len : MIN(rows->len, most);

	for (size_t i = 0; i < shown; i++) {
		const PfGroup *row = rows->pdata[i];
		g_autofree char *key = pf_fit_key(row, timed ? KEY_WIDTH - TIME_WIDTH : KEY_WIDTH);

		add_row(table, PF_STYLE_PLAIN, row, total, key, timed);
		rest.faults -= row->faults;
		rest.major -= row->major;
		rest.timed -= row->timed;
		rest.latency_ns -= row->latency_ns;
	}
	if (rows->len > shown) {
		g_autofree char *key = g_strdup_printf("(%zu more)", rows->len - shown);

		add_row(table, PF_STYLE_FAINT, &rest, total, key, timed);
	}
}

void pf_print_groups(PfOutput *output, PfGroups *groups, const char *title, size_t most, bool timed)
{
	g_autoptr(PfTable) table = new_table(output, title, timed);

	add_rows(table, groups, most, timed);
	pf_table_print(table, output);
}

void pf_print_overview(PfOutput *output, PfOverview *overview, size_t most, bool timed)
{
	g_autoptr(PfTable) table = new_table(output, "", timed);

	for (PfSide side = 0; side < PF_SIDE_COUNT; side++) {
		g_autofree char *title = g_strdup_printf("By %-7s", pf_side_title(side));

		/* Padded, because its column is aligned to the right. */
		pf_table_add(table, PF_STYLE_STRONG, PF_CELLS(title, "", "", "", "", ""));
		add_rows(table, overview->sides[side], most, timed);
	}
	pf_table_print(table, output);
}

void pf_json_set_groups(json_object *result, const char *key, PfGroups *groups, size_t most,
			bool timed)
{
	const GPtrArray *rows = pf_groups_rows(groups);
	json_object *array = pf_json_set_array(result, key);

	for (size_t i = 0; i < MIN(rows->len, most); i++) {
		const PfGroup *row = rows->pdata[i];
		json_object *item = pf_json_append_object(array);

		pf_json_set_string(item, "key", row->key);
		pf_json_set_count(item, "faults", row->faults);
		pf_json_set_count(item, "major", row->major);
		if (row->parts[1])
			pf_json_set_strv(item, "keys", (const char *const *)row->parts);
		if (timed)
			pf_json_set_count(item, "latency_ns",
					  row->timed ? row->latency_ns : PF_UNKNOWN);
	}
}
