#include <inttypes.h>
#include <string.h>

#include "client/analysis/paths.h"
#include "client/commands/commands.h"
#include "client/render/comparison.h"
#include "client/render/ledger.h"
#include "client/render/notes.h"
#include "common/error.h"
#include "common/text.h"

enum {
	EXIT_OVER_LIMIT = 3,
	MOST_LIMIT_DIGITS = 15,
};

/* How much the faults may grow: by a number of them, or by a percentage. */
typedef struct {
	double value;
	bool is_percent;
} Limit;

/* One of the two recordings, while it is read. */
typedef struct {
	PfArguments arguments; /* borrows its strings */
	PfSource *source;
	GHashTable *files; /* the paths of the files that its faults hit */
	PfStackQuality stacks;
	PfComparedRun run;
} Side;

static bool parse_limit(const char *typed, Limit *limit, GError **error)
{
	g_autofree char *text = g_strstrip(g_strdup(typed));

	limit->is_percent = g_str_has_suffix(text, "%");
	if (limit->is_percent)
		text[strlen(text) - 1] = '\0';
	if (strlen(g_strchomp(text)) > MOST_LIMIT_DIGITS ||
	    !g_regex_match_simple(limit->is_percent ? "^[0-9]+(\\.[0-9]+)?$" : "^[0-9]+$", text,
				  G_REGEX_RAW, 0))
		return pf_fail(
			error, PF_ERROR_USAGE,
			"--fail-over takes a number of faults or a percentage, such as 500 or 10%%; not '%s'",
			typed);
	limit->value = g_ascii_strtod(text, NULL);
	return true;
}

static bool is_over(const Limit *limit, const PfRowChange *total)
{
	const double growth = (double)(total->after.faults - total->before.faults);

	if (growth <= 0 || !limit->is_percent)
		return growth > limit->value;
	return !total->before.faults || growth * 100 / (double)total->before.faults > limit->value;
}

static void clear_side(Side *side)
{
	pf_groups_free(side->run.groups);
	pf_source_free(side->source);
	if (side->files)
		g_hash_table_unref(side->files);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, clear_side)

static void add_file(const PfFault *fault, void *files)
{
	const char *name = pf_object_mapping(fault->data.object);

	if (name && name[0] == '/' && pf_is_reported(fault) && !g_hash_table_contains(files, name))
		g_hash_table_add(files, g_strdup(name));
}

static bool open_side(Side *side, const PfArguments *given, const char *path,
		      const PfGrouping *grouping, GError **error)
{
	side->arguments = (PfArguments){ .input = (char *)path,
					 .filter = given->filter,
					 .options.stacks = pf_grouping_needs_stacks(grouping) };
	side->source = pf_source_new(&side->arguments);
	side->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (!pf_source_run(side->source, &(PfNeeds){ .faults = true }, NULL, error))
		return false;
	side->stacks.symbols = pf_source_symbols(side->source);
	side->run.path = path;
	side->run.summary = pf_source_summary(side->source);
	/* All files are listed: a selection could hide one of two that have the same name. */
	return !(pf_grouping_has(grouping, PF_KEY_FILE) ||
		 pf_grouping_has(grouping, PF_KEY_REGION)) ||
	       pf_source_scan(side->source, add_file, side->files, error);
}

static void add_fault(const PfFault *fault, void *data)
{
	Side *side = data;

	pf_groups_add(fault, side->run.groups);
	if (side->arguments.options.stacks)
		pf_stack_quality_add(&side->stacks, fault);
}

static void note_change(const PfChange *change, void *data)
{
	Side *side = data;

	side->run.has_history |= change->type == PF_CHANGE_START;
}

static bool read_side(Side *side, PfGrouping grouping, GHashTable *renamed, GError **error)
{
	grouping.renamed = renamed;
	side->run.groups = pf_groups_new(&grouping, pf_source_symbols(side->source));
	return pf_source_replay_log(side->source, &(PfLogSink){ add_fault, note_change, side },
				    error);
}

/* Takes over the sentence, which may be NULL. */
static void add_note(GPtrArray *notes, const Side *side, char *sentence)
{
	if (sentence && side->run.summary->imported && g_str_has_prefix(sentence, side->run.path))
		g_ptr_array_add(notes, g_strdup(sentence));
	else if (sentence)
		g_ptr_array_add(notes, g_strdup_printf("%s: %s", side->run.path, sentence));
	g_free(sentence);
}

static void add_notes(GPtrArray *notes, const Side *side)
{
	const GPtrArray *warnings = pf_source_warnings(side->source);
	const int64_t late_majors = side->run.summary->pairing.late_majors;

	add_note(notes, side, pf_source_show_selection(side->source));
	for (guint i = 0; i < warnings->len; i++)
		add_note(notes, side, g_strconcat(warnings->pdata[i], ".", NULL));
	if (late_majors > 0)
		add_note(notes, side,
			 g_strdup_printf("The log has %s as minor, for taking so long to end.",
					 pf_format_count(late_majors, "major fault").text));
	add_note(notes, side, pf_groups_lines_sentence(side->run.groups));
	add_note(notes, side, pf_stack_quality_sentence(&side->stacks));
}

static void print_sentences(PfOutput *output, const char *lead, const GPtrArray *sentences)
{
	for (guint i = 0; i < sentences->len; i++) {
		g_autofree char *safe = pf_text_escape(sentences->pdata[i]);

		pf_print_wrapped(output, PF_STYLE_STRONG, lead, 2, safe);
	}
}

static GList *sorted_paths(GHashTable *renamed)
{
	return g_list_sort(g_hash_table_get_keys(renamed), (GCompareFunc)strcmp);
}

static char *describe_matches(GHashTable *renamed)
{
	g_autoptr(GList) paths = sorted_paths(renamed);
	const char *first = paths->data;
	const guint others = g_hash_table_size(renamed) - 1;
	g_autofree char *more = g_strdup_printf(" --json lists %s matched in this way.",
						pf_format_count(others, "more file").text);

	return g_strdup_printf("The first run's %s is counted as %s.%s", first,
			       (const char *)g_hash_table_lookup(renamed, first),
			       others ? more : "");
}

static void print_heading(PfOutput *output, const Side *before, const Side *after)
{
	g_autofree char *first = pf_headline(before->run.summary);
	g_autofree char *second = pf_headline(after->run.summary);

	pf_print(output, "%s\n%s\n", first, second);
}

static void append_strings(json_object *array, const GPtrArray *strings)
{
	for (guint i = 0; i < strings->len; i++)
		json_object_array_add(array, pf_json_new_string(strings->pdata[i]));
}

static void set_matches(json_object *result, GHashTable *renamed)
{
	g_autoptr(GList) paths = sorted_paths(renamed);
	json_object *matches = pf_json_set_array(result, "matched");

	for (const GList *path = paths; path; path = path->next) {
		json_object *match = pf_json_append_object(matches);

		pf_json_set_string(match, "before", path->data);
		pf_json_set_string(match, "after", g_hash_table_lookup(renamed, path->data));
	}
}

static void print_json(PfOutput *output, const PfComparison *comparison, const Side *before,
		       const Side *after, const GPtrArray *notes, size_t top)
{
	const PfGrouping *grouping = pf_groups_grouping(before->run.groups);
	g_autoptr(json_object) result = pf_json_new_result();
	g_autofree char *by = pf_grouping_name(grouping);
	json_object *sentences = pf_json_set_array(result, "notes");

	append_strings(sentences, comparison->obstacles);
	append_strings(sentences, comparison->caveats);
	append_strings(sentences, notes);
	pf_json_set_bool(result, "comparable", !comparison->obstacles->len);
	if (grouping->children)
		pf_json_set_bool(result, "children", true);
	pf_json_set_string(result, "by", by);
	pf_json_set_comparison(result, comparison, &before->run, &after->run, top);
	set_matches(result, grouping->renamed);
	pf_json_set_selection(result, "before_selection", pf_source_selection(before->source));
	pf_json_set_selection(result, "after_selection", pf_source_selection(after->source));
	pf_print_json(output, result);
	for (size_t i = 0; i < json_object_array_length(sentences); i++)
		pf_say("%s", json_object_get_string(json_object_array_get_idx(sentences, i)));
}

static void print_result(PfOutput *output, const PfArguments *arguments,
			 const PfComparison *comparison, const Side *before, const Side *after)
{
	const PfGrouping *grouping = pf_groups_grouping(before->run.groups);
	g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);

	add_notes(notes, before);
	add_notes(notes, after);
	if (arguments->json) {
		print_json(output, comparison, before, after, notes, (size_t)arguments->top);
		return;
	}
	if (g_hash_table_size(grouping->renamed))
		g_ptr_array_add(notes, describe_matches(grouping->renamed));
	print_heading(output, before, after);
	print_sentences(output, "Warning: ", comparison->obstacles);
	print_sentences(output, "Warning: ", comparison->caveats);
	pf_print(output, "\n");
	pf_print_comparison(output, comparison, grouping, (size_t)arguments->top);
	print_sentences(output, "Note: ", notes);
}

static void check_selectors(PfComparison *comparison, const Side *before, const Side *after)
{
	const char *stray = pf_selection_find_stray(pf_source_selection(before->source),
						    pf_source_selection(after->source));

	if (stray)
		g_ptr_array_add(
			comparison->obstacles,
			g_strdup_printf(
				"%s %s.", stray,
				g_str_equal(stray, "--pid")
					? "must name a process of each run; --comm selects by name"
					: "matches no fault in either run; check its value"));
}

static bool judge(const PfArguments *arguments, const Limit *limit, const PfComparison *comparison,
		  int *status, GError **error)
{
	const PfRowChange *total = &comparison->total;

	if (comparison->obstacles->len)
		return pf_fail(error, PF_ERROR_FAILED, "--fail-over cannot judge these runs. %s",
			       (const char *)comparison->obstacles->pdata[0]);
	if (!is_over(limit, total))
		return true;
	*status = EXIT_OVER_LIMIT;
	return pf_fail(error, PF_ERROR_FAILED,
		       "the %sfaults grew from %" PRId64 " to %" PRId64
		       ", which is by more than %s",
		       arguments->filter.text ? "selected " : "", total->before.faults,
		       total->after.faults, arguments->fail_over);
}

bool pf_run_compare(PfArguments *arguments, int *status, GError **error)
{
	PfGrouping grouping = { .without_ids = true };
	Limit limit = { 0 };

	if (g_strv_length(arguments->words) != 2)
		return pf_fail(
			error, PF_ERROR_USAGE,
			"compare takes two recordings, each made with --save or by perf or trace-cmd");
	if (!pf_grouping_parse(&grouping, arguments->by, arguments->children, error) ||
	    (arguments->fail_over && !parse_limit(arguments->fail_over, &limit, error)))
		return false;

	g_autoptr(PfOutput) output = pf_output_open(arguments->output, error);
	g_auto(Side) before = { 0 };
	g_auto(Side) after = { 0 };

	if (!output || !open_side(&before, arguments, arguments->words[0], &grouping, error) ||
	    !open_side(&after, arguments, arguments->words[1], &grouping, error))
		return false;

	g_autoptr(GHashTable) renamed = pf_match_paths(before.files, after.files);
	g_auto(PfComparison) comparison = { 0 };

	if (!read_side(&before, grouping, renamed, error) ||
	    !read_side(&after, grouping, NULL, error))
		return false;
	pf_comparison_init(&comparison, &before.run, &after.run, arguments->filter.reasons != 0);
	check_selectors(&comparison, &before, &after);
	print_result(output, arguments, &comparison, &before, &after);
	return pf_output_flush(output, error) &&
	       (!arguments->fail_over || judge(arguments, &limit, &comparison, status, error));
}
