#include <inttypes.h>
#include <string.h>

#include "client/commands/commands.h"
#include "client/render/groups.h"
#include "client/render/keys.h"
#include "client/render/ledger.h"
#include "client/render/table.h"
#include "common/error.h"

enum {
	KEY_WIDTH = 50,
};

typedef struct {
	const PfGroup *named;
	int64_t before;
	int64_t after;
} Change;

/*
 * The groups stay valid after their source is freed, because they copy its names. No more faults
 * may be added to them.
 */
static PfGroups *read_groups(const PfArguments *given, const char *path, const PfGrouping *grouping,
			     json_object *notes, GError **error)
{
	const PfArguments arguments = { .input = (char *)path,
					.filter = given->filter,
					.options = { .stacks =
							     pf_grouping_needs_stacks(grouping) } };
	g_autoptr(PfSource) source = pf_source_new(&arguments);
	g_autoptr(PfGroups) groups = pf_groups_new(grouping, pf_source_symbols(source));

	if (!pf_source_run(source, &(PfNeeds){ .faults = true }, NULL, error) ||
	    !pf_source_replay(source, pf_groups_add, groups, error))
		return NULL;
	pf_source_warn(source);

	g_autofree char *lines = pf_groups_lines_sentence(groups);

	g_autofree char *selection = pf_source_show_selection(source);

	if (selection)
		pf_say("%s: %s", path, selection);
	if (lines)
		pf_say("%s: %s", path, lines);
	for (guint i = 0; i < pf_source_warnings(source)->len; i++)
		json_object_array_add(notes,
				      pf_json_new_string(pf_source_warnings(source)->pdata[i]));
	return g_steal_pointer(&groups);
}

static int by_change(const void *a, const void *b)
{
	const Change *x = a, *y = b;
	const int64_t x_size = ABS(x->after - x->before), y_size = ABS(y->after - y->before);

	if (x_size != y_size)
		return x_size > y_size ? -1 : 1;
	return strcmp(x->named->key, y->named->key);
}

static GArray *list_changes(PfGroups *before, PfGroups *after)
{
	const GPtrArray *old_rows = pf_groups_rows(before), *new_rows = pf_groups_rows(after);
	GArray *changes = g_array_new(FALSE, FALSE, sizeof(Change));

	for (guint i = 0; i < old_rows->len; i++) {
		const PfGroup *row = old_rows->pdata[i], *now = pf_groups_find(after, row->key);
		const Change change = { row, row->faults, now ? now->faults : 0 };

		g_array_append_val(changes, change);
	}
	for (guint i = 0; i < new_rows->len; i++) {
		const PfGroup *row = new_rows->pdata[i];
		const Change change = { row, 0, row->faults };

		if (!pf_groups_find(before, row->key))
			g_array_append_val(changes, change);
	}
	g_array_sort(changes, by_change);
	return changes;
}

static void print_json(PfOutput *output, json_object *result, const GArray *changes,
		       const Change *total, const char *by, size_t most)
{
	pf_json_set_string(result, "by", by);
	pf_json_set_count(result, "before", total->before);
	pf_json_set_count(result, "after", total->after);

	json_object *rows = pf_json_set_array(result, "rows");

	for (size_t i = 0; i < MIN(changes->len, most); i++) {
		const Change *change = &g_array_index(changes, Change, i);
		json_object *row = pf_json_append_object(rows);

		pf_json_set_string(row, "key", change->named->key);
		pf_json_set_count(row, "before", change->before);
		pf_json_set_count(row, "after", change->after);
	}
	pf_print_json(output, result);
}

static void add_row(PfTable *table, PfStyle style, const Change *change, const char *key)
{
	g_autofree char *step =
		change->after == change->before
			? g_strdup("0")
			: g_strdup_printf("%+" PRId64, change->after - change->before);

	pf_table_add(table, style,
		     PF_CELLS(step, pf_cell_count(change->before).text,
			      pf_cell_count(change->after).text, key));
}

static void print_text(PfOutput *output, const GArray *changes, const Change *total,
		       const PfGrouping *grouping, size_t top)
{
	const size_t most = pf_rows_to_show(grouping, top);
	g_autofree char *by = pf_grouping_name(grouping);
	g_autoptr(GPtrArray) below = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(PfTable) table =
		pf_table_new(output, PF_CELLS(">change", ">before", ">after", by));
	Change rest = *total;
	size_t shown = 0;

	for (; shown < MIN(changes->len, most); shown++) {
		const Change *change = &g_array_index(changes, Change, shown);
		g_autofree char *key = pf_fit_key(grouping, change->named, KEY_WIDTH);

		if (change->before == change->after)
			break;
		add_row(table, PF_STYLE_PLAIN, change, key);
		g_ptr_array_add(below, pf_fit_callers(grouping, change->named, top > 0));
		rest.before -= change->before;
		rest.after -= change->after;
	}
	if (shown < changes->len) {
		const Change *next = &g_array_index(changes, Change, shown);
		g_autofree char *key =
			g_strdup_printf("(%zu %s)", changes->len - shown,
					next->before == next->after ? "unchanged" : "more");

		/* Rows that overlap have no meaningful sum. */
		if (grouping->children)
			pf_table_add(table, PF_STYLE_FAINT, PF_CELLS("", "", "", key));
		else
			add_row(table, PF_STYLE_FAINT, &rest, key);
	}
	add_row(table, PF_STYLE_STRONG, total, "in all");
	pf_table_print_with(table, output, below);
}

bool pf_run_compare(PfArguments *arguments, int *status G_GNUC_UNUSED, GError **error)
{
	PfGrouping grouping = { .without_ids = true };

	if (g_strv_length(arguments->words) != 2)
		return pf_fail(error, PF_ERROR_USAGE,
			       "compare takes two recordings, each made with --save");
	if (!pf_grouping_parse(&grouping, arguments->by, arguments->children, error))
		return false;

	g_autoptr(json_object) result = pf_json_new_result();
	json_object *notes = pf_json_set_array(result, "notes");
	g_autoptr(PfOutput) output = pf_output_open(arguments->output, error);
	g_autoptr(PfGroups) before =
		output ? read_groups(arguments, arguments->words[0], &grouping, notes, error)
		       : NULL;
	g_autoptr(PfGroups) after =
		before ? read_groups(arguments, arguments->words[1], &grouping, notes, error)
		       : NULL;

	if (!after)
		return false;

	g_autoptr(GArray) changes = list_changes(before, after);
	g_autofree char *by = pf_grouping_name(&grouping);
	const Change total = { NULL, pf_groups_total(before)->faults,
			       pf_groups_total(after)->faults };
	const size_t most = (size_t)arguments->top;

	if (grouping.children)
		pf_json_set_bool(result, "children", true);
	if (arguments->json)
		print_json(output, result, changes, &total, by, most ? most : SIZE_MAX);
	else
		print_text(output, changes, &total, &grouping, most);
	return pf_output_flush(output, error);
}
