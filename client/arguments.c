#include "client/arguments.h"

#include <string.h>
#include <sys/stat.h>

#include "common/copy.h"
#include "common/error.h"
#include "common/text.h"
#include "common/varlink.h"

/* Options as GLib delivers them, before they are checked. */
typedef struct {
	gboolean json, stacks, latency, all_tasks, no_follow, perf_user_only, major,
		allow_unwinding;
	char *id, *duration, *buffer_size, *perf_freq, *ftrace_events, *kind, *cause, *top;
	char **syscalls, **functions, **binaries; /* lists, so that a second one is noticed */
	char **events;
} Typed;

static void clear_typed(Typed *typed)
{
	char *texts[] = { typed->id,
			  typed->duration,
			  typed->buffer_size,
			  typed->perf_freq,
			  typed->ftrace_events,
			  typed->kind,
			  typed->cause,
			  typed->top };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_free(texts[i]);
	g_strfreev(typed->syscalls);
	g_strfreev(typed->functions);
	g_strfreev(typed->binaries);
	g_strfreev(typed->events);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Typed, clear_typed)

/* "Filename" is GLib's word for bytes that are not converted. */
#define FLAG(name, letter, target, help)                                                           \
	{                                                                                          \
		name, letter, 0, G_OPTION_ARG_NONE, target, help, NULL                             \
	}
#define TEXT(name, letter, target, value, help)                                                    \
	{                                                                                          \
		name, letter, 0, G_OPTION_ARG_FILENAME, target, help, value                        \
	}
#define LIST(name, letter, target, value, help)                                                    \
	{                                                                                          \
		name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, target, help, value                  \
	}

static void add_entries(GOptionContext *context, unsigned takes, PfArguments *a, Typed *t)
{
	const struct {
		unsigned needs;
		GOptionEntry entry;
	} all[] = {
		{ PF_TAKES_SCOPE,
		  LIST("syscall", 0, &t->syscalls, "NAME", "Inside this system call") },
		{ PF_TAKES_SCOPE, LIST("function", 0, &t->functions, "NAME",
				       "Inside this kernel function, or with -x...") },
		{ PF_TAKES_SCOPE, LIST("binary", 'x', &t->binaries, "BINARY",
				       "...this one of a program or library") },
		{ PF_TAKES_SCOPE, FLAG("allow-unwinding", 0, &t->allow_unwinding,
				       "Use a return probe: quicker, but it can kill") },
		{ PF_TAKES_EVENTS,
		  LIST("event", 'e', &t->events, "EVENT,...", "Count these, by perf's names") },
		{ PF_TAKES_FORMAT,
		  TEXT("format", 0, &a->format, "FORMAT", "folded, chrome or html") },
		{ PF_TAKES_BY,
		  TEXT("by", 0, &a->by, "KEY,...", "file, symbol, process, thread, kind, stack") },
		{ PF_TAKES_BY, TEXT("top", 0, &t->top, "N", "Show this many rows") },
		{ PF_TAKES_JSON, FLAG("json", 0, &t->json, "Print JSON") },
		{ PF_TAKES_JSON | PF_TAKES_FORMAT,
		  TEXT("output", 'o', &a->output, "FILE", "Write the result to a file") },
		{ PF_TAKES_TARGET,
		  TEXT("input", 'i', &a->input, "FILE", "Read a saved recording") },
		{ PF_TAKES_TARGET, TEXT("save", 0, &a->save, "FILE", "Also keep the recording") },
		{ PF_TAKES_ID, TEXT("id", 0, &t->id, "ID", "Use this capture of 'pfctl list'") },
		{ PF_TAKES_FILTER, FLAG("major", 0, &t->major, "Only major faults") },
		{ PF_TAKES_FILTER,
		  TEXT("kind", 0, &t->kind, "KIND", "Only this kind, such as copy-on-write") },
		{ PF_TAKES_FILTER, TEXT("mapping", 0, &a->filter.mapping, "GLOB",
					"Only faults in these files or mappings") },
		{ PF_TAKES_FILTER,
		  TEXT("cause", 0, &t->cause, "CAUSE", "Only this row of the ledger") },
		{ PF_TAKES_VIEW, TEXT("ftrace-events", 0, &t->ftrace_events, "user|all",
				      "all adds page_fault_kernel") },
		{ PF_TAKES_VIEW,
		  FLAG("no-follow", 0, &t->no_follow, "ftrace sees the first thread only") },
		{ PF_TAKES_VIEW,
		  FLAG("perf-user-only", 0, &t->perf_user_only, "perf counts page-faults:u") },
		{ PF_TAKES_FAULTS,
		  FLAG("all-tasks", 'a', &t->all_tasks, "ftrace has no pid filter") },
		{ PF_TAKES_FAULTS, LIST("filter-function", 'l', &a->options.functions, "GLOB",
					"Count calls of these kernel functions") },
		{ PF_TAKES_FAULTS,
		  TEXT("perf-freq", 0, &t->perf_freq, "HZ", "perf samples at this frequency") },
		{ PF_TAKES_FAULTS, FLAG("stacks", 'g', &t->stacks, "Take call stacks") },
		{ PF_TAKES_FAULTS, FLAG("latency", 0, &t->latency, "Time each fault") },
		{ PF_TAKES_CAPTURE,
		  TEXT("duration", 0, &t->duration, "T", "Stop after 500ms, 10s, 5m") },
		{ PF_TAKES_CAPTURE,
		  TEXT("buffer-size", 0, &t->buffer_size, "SIZE", "Per CPU and side: 8K, 4M") },
		{ PF_TAKES_SOCKET,
		  TEXT("socket", 0, &a->socket, "PATH", "The service's socket, or PFDIFF_SOCKET") },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
		const GOptionEntry entries[] = { all[i].entry, { 0 } };

		if (takes & all[i].needs)
			g_option_context_add_main_entries(context, entries, NULL);
	}
}

static bool parse_number(const char *option, const char *text, const PfRange *range, int64_t *value,
			 GError **error)
{
	if (!text || pf_parse_quantity(text, range, value, error))
		return true;
	g_prefix_error(error, "%s: ", option);
	return false;
}

static bool parse_view(PfArguments *arguments, const Typed *typed, GError **error)
{
	const char *events = typed->ftrace_events ? typed->ftrace_events : "user";

	arguments->view = (PfView){ g_ascii_strcasecmp(events, "all") == 0, typed->no_follow,
				    typed->perf_user_only };
	if (!arguments->view.ftrace_kernel && g_ascii_strcasecmp(events, "user") != 0)
		return pf_fail(error, PF_ERROR_USAGE, "--ftrace-events takes user or all, not '%s'",
			       events);
	arguments->filter.major = typed->major;
	arguments->filter.has_kind = typed->kind != NULL;
	return (!typed->kind || pf_kind_parse(typed->kind, &arguments->filter.kind, error)) &&
	       (!typed->cause || pf_cause_parse(typed->cause, &arguments->filter.cause, error));
}

static bool check_single(const char *option, char **values, GError **error)
{
	return !values || !values[1] ||
	       pf_fail(error, PF_ERROR_USAGE,
		       "%s is given more than once ('%s' and '%s'); a run measures one scope, so run pfctl once for each",
		       option, values[0], values[1]);
}

static bool parse_scope(PfOptions *options, const Typed *typed, GError **error)
{
	if (!check_single("--syscall", typed->syscalls, error) ||
	    !check_single("--function", typed->functions, error) ||
	    !check_single("-x", typed->binaries, error))
		return false;
	if (typed->syscalls && typed->functions)
		return pf_fail(error, PF_ERROR_USAGE, "give --syscall or --function, not both");
	if (typed->binaries && !typed->functions)
		return pf_fail(error, PF_ERROR_USAGE,
			       "-x names the file of a --function; add that");
	if (typed->syscalls) {
		options->scope = PF_SCOPE_SYSCALL;
		options->scope_name = g_strdup(typed->syscalls[0]);
	} else if (typed->functions) {
		options->scope =
			typed->binaries ? PF_SCOPE_USER_FUNCTION : PF_SCOPE_KERNEL_FUNCTION;
		options->scope_name = g_strdup(typed->functions[0]);
		options->scope_binary = typed->binaries ? g_strdup(typed->binaries[0]) : NULL;
	}
	if (typed->events) {
		g_autofree char *joined = g_strjoinv(",", typed->events);

		options->counters = g_strsplit(*joined ? joined : ",", ",", 0);
		for (char **name = options->counters; *name; name++)
			g_strstrip(*name);
	}
	return true;
}

static bool parse_values(PfArguments *arguments, const Typed *typed, GError **error)
{
	static const PfRange positive = { PF_UNIT_COUNT, 1, 1000000000000 };
	PfOptions *options = &arguments->options;

	if (g_strcmp0(arguments->output, "-") == 0)
		g_free(g_steal_pointer(&arguments->output));
	arguments->json = typed->json;
	arguments->allow_unwinding = typed->allow_unwinding;
	arguments->result_is_data = (typed->json || arguments->format) && !arguments->output;
	options->stacks = typed->stacks;
	options->latency = typed->latency;
	options->all_tasks = typed->all_tasks;
	return parse_number("--id", typed->id, &positive, &arguments->id, error) &&
	       parse_number("--top", typed->top, &positive, &arguments->top, error) &&
	       parse_number("--duration", typed->duration, &pf_duration_range,
			    &options->duration_ns, error) &&
	       parse_number("--buffer-size", typed->buffer_size, &pf_buffer_range,
			    &options->buffer_bytes, error) &&
	       parse_number("--perf-freq", typed->perf_freq, &pf_frequency_range,
			    &options->perf_freq_hz, error) &&
	       parse_view(arguments, typed, error) && parse_scope(options, typed, error);
}

static bool parse_pid(PfArguments *arguments, const PfCommand *command, GError **error)
{
	const char *word = arguments->words[0];
	guint64 pid = 0;

	if (!word)
		return true;
	if (!(command->takes & PF_TAKES_PID))
		return pf_fail(error, PF_ERROR_USAGE, "%s takes no '%s'; see 'pfctl %s --help'",
			       command->name, word, command->name);
	if (!g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, &pid, NULL))
		return pf_fail(error, PF_ERROR_USAGE, "'%s' is not a pid; %s", word,
			       command->takes & PF_TAKES_TARGET
				       ? "put -- before a command, or -i before a recording"
				       : "find one with ps or pgrep");
	if (arguments->words[1])
		return pf_fail(error, PF_ERROR_USAGE, "give one pid only, not also '%s'",
			       arguments->words[1]);
	arguments->pid = (int64_t)pid;
	return true;
}

static bool check_target(const PfArguments *arguments, const PfCommand *command, GError **error)
{
	const int named =
		!!arguments->pid + !!arguments->id + !!arguments->command + !!arguments->input;
	const bool any_target = command->takes & PF_TAKES_TARGET;

	if (arguments->command && !any_target)
		return pf_fail(error, PF_ERROR_USAGE, "%s runs no command; see 'pfctl %s --help'",
			       command->name, command->name);
	if (arguments->command && !arguments->command[0])
		return pf_fail(error, PF_ERROR_USAGE,
			       "no command follows --; add the one to trace");
	if (named == 1 || !(command->takes & PF_TAKES_PID))
		return true;
	return pf_fail(error, PF_ERROR_USAGE, "%s needs %s; see 'pfctl %s --help'", command->name,
		       any_target ? "one target: a PID, -- COMMAND, or -i FILE" : "one PID",
		       command->name);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat x, y;

	if (!a || !b)
		return false;

	g_autofree char *first = g_canonicalize_filename(a, NULL);
	g_autofree char *second = g_canonicalize_filename(b, NULL);

	if (stat(a, &x) < 0 || stat(b, &y) < 0)
		return strcmp(first, second) == 0;
	return S_ISREG(x.st_mode) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static bool check_files(const PfArguments *arguments, GError **error)
{
	bool clash = is_same_file(arguments->output, arguments->input) ||
		     is_same_file(arguments->save, arguments->input) ||
		     is_same_file(arguments->output, arguments->save);

	for (char **word = arguments->words; *word && !arguments->pid; word++)
		clash |= is_same_file(arguments->output, *word);
	return !clash ||
	       pf_fail(error, PF_ERROR_USAGE,
		       "that would overwrite the recording; give -o and --save files of their own");
}

/* Everything behind the first -- is the command's, whatever it looks like. */
static char **cut_at_command(PfArguments *arguments, char **argv, bool takes_words)
{
	g_autoptr(GPtrArray) ours = pf_strings_new();

	for (; *argv && (takes_words || strcmp(*argv, "--") != 0); argv++)
		pf_strings_add(ours, *argv);
	if (*argv)
		arguments->command = g_strdupv(argv + 1);
	return pf_strings_end(ours);
}

bool pf_arguments_parse(PfArguments *arguments, const PfCommand *command, char **argv,
			GError **error)
{
	g_autoptr(GOptionContext) context = g_option_context_new(command->operands);
	g_auto(GStrv) ours = cut_at_command(arguments, argv, command->takes & PF_TAKES_WORDS);
	g_autofree char *name = g_strconcat("pfctl ", command->name, NULL);
	g_autoptr(GError) failure = NULL;
	g_auto(Typed) typed = { 0 };

	g_set_prgname(name);
	g_option_context_set_summary(context, command->summary);
	add_entries(context, command->takes, arguments, &typed);
	if (!g_option_context_parse_strv(context, &ours, &failure))
		return pf_fail(error, PF_ERROR_USAGE, "%s; %ssee '%s --help'", failure->message,
			       (command->takes & PF_TAKES_TARGET) && !arguments->command
				       ? "a command needs -- before it; "
				       : "",
			       name);
	arguments->words = g_strdupv(ours + 1);
	if (!arguments->socket && g_strcmp0(g_getenv("PFDIFF_SOCKET"), "") > 0)
		arguments->socket = g_strdup(g_getenv("PFDIFF_SOCKET"));
	return parse_values(arguments, &typed, error) &&
	       ((command->takes & PF_TAKES_WORDS) || parse_pid(arguments, command, error)) &&
	       check_target(arguments, command, error) && check_files(arguments, error);
}

void pf_arguments_clear(PfArguments *arguments)
{
	g_strfreev(arguments->command);
	g_strfreev(arguments->words);
	g_free(arguments->input);
	g_free(arguments->socket);
	g_free(arguments->output);
	g_free(arguments->save);
	g_free(arguments->by);
	g_free(arguments->format);
	g_free(arguments->filter.mapping);
	pf_options_clear(&arguments->options);
}
