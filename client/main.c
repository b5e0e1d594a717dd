/* pfctl: asks pfdiffd for a capture, and says what it means. */
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "client/commands/commands.h"
#include "client/output.h"
#include "common/error.h"
#include "common/text.h"

#include "build-info.h"

enum {
	EXIT_USAGE = 2,
};

#define TARGET "PID | -- COMMAND... | -i FILE"
#define READS_FAULTS (PF_TAKES_SOURCE | PF_TAKES_FAULTS | PF_TAKES_VIEW)
#define NAMES_WATCH (PF_TAKES_PID | PF_TAKES_ID | PF_TAKES_SOCKET)

static const PfCommand commands[] = {
	{ "diff", TARGET, "Why do ftrace's, perf's and time's fault counts differ?",
	  READS_FAULTS | PF_TAKES_JSON, pf_run_diff },
	{ "faults", TARGET, "Which faults, in which order?",
	  READS_FAULTS | PF_TAKES_FILTER | PF_TAKES_JSON, pf_run_faults },
	{ "report", TARGET, "Where do the faults come from?",
	  READS_FAULTS | PF_TAKES_BY | PF_TAKES_JSON, pf_run_report },
	{ "compare", "BEFORE AFTER", "What changed between two recordings?",
	  PF_TAKES_WORDS | PF_TAKES_BY | PF_TAKES_JSON, pf_run_compare },
	{ "export", TARGET, "The same, for a flame graph, Perfetto or a browser.",
	  READS_FAULTS | PF_TAKES_FORMAT, pf_run_export },
	{ "latency", TARGET, "How long do the calls take, or with no scope the faults?",
	  PF_TAKES_SOURCE | PF_TAKES_SCOPE | PF_TAKES_JSON, pf_run_latency },
	{ "stat", TARGET, "What do the counters read inside those calls only?",
	  PF_TAKES_SOURCE | PF_TAKES_SCOPE | PF_TAKES_EVENTS | PF_TAKES_JSON, pf_run_stat },
	{ "watch", "PID", "Have the service keep a capture of this process.",
	  PF_TAKES_PID | PF_TAKES_CAPTURE | PF_TAKES_FAULTS | PF_TAKES_SOCKET | PF_TAKES_JSON,
	  pf_run_watch },
	{ "list", "", "List the service's captures.", PF_TAKES_SOCKET | PF_TAKES_JSON,
	  pf_run_list },
	{ "stop", "PID", "End a watch, and keep its result.", NAMES_WATCH, pf_run_stop },
	{ "forget", "PID", "End a watch, and delete its result.", NAMES_WATCH, pf_run_forget },
	{ "explain", "[CAUSE]", "What does this cause mean?", PF_TAKES_WORDS | PF_TAKES_JSON,
	  pf_run_explain },
	{ "doctor", "", "What can this machine trace?", PF_TAKES_SOCKET | PF_TAKES_JSON,
	  pf_run_doctor },
};

static void print_usage(FILE *out)
{
	(void)fputs("Usage: pfctl COMMAND [OPTION...] [TARGET]\n\n", out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		(void)fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	(void)fputs(
		"\nTARGET is a PID, -- and a command to run, or -i and a file made with --save:\n"
		"  sudo pfctl diff -- ls\n\n"
		"'pfctl COMMAND --help' lists the options; 'pfctl --version' gives the version.\n",
		out);
}

static bool run(char **argv, int *status, GError **error)
{
	const char *names[G_N_ELEMENTS(commands) + 1] = { NULL };
	g_auto(PfArguments) arguments = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		names[i] = commands[i].name;
		if (strcmp(argv[0], names[i]) == 0)
			return pf_arguments_parse(&arguments, &commands[i], argv, error) &&
			       commands[i].run(&arguments, status, error);
	}

	g_autofree char *near = pf_text_suggest(argv[0], names);

	if (argv[0][0] == '-')
		return pf_fail(error, PF_ERROR_USAGE,
			       "the command comes first, before '%s'; see 'pfctl --help'", argv[0]);
	return pf_fail(error, PF_ERROR_USAGE, "no command is called '%s'%s", argv[0],
		       *near ? near : "; see 'pfctl --help'");
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	int status = EXIT_SUCCESS;

	/* All text is made valid UTF-8, so that is how its width is to be measured. */
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (g_strv_contains((const char *const[]){ "--help", "-h", "help", NULL }, argv[1])) {
		print_usage(stdout);
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0)
		return puts("pfctl " PF_VERSION) < 0 || fflush(stdout) ? EXIT_FAILURE
								       : EXIT_SUCCESS;
	if (run(argv + 1, &status, &error))
		return status;
	pf_say("%s", error->message);
	if (status != EXIT_SUCCESS)
		return status;
	return g_error_matches(error, PF_ERROR, PF_ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
