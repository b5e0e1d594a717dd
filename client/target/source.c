#include "client/target/source.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "client/log/reader.h"
#include "client/log/saver.h"
#include "client/target/session.h"
#include "common/error.h"

struct PfSource {
	const PfArguments *arguments;
	PfNeeds needs;
	PfSession *session;
	PfReader *reader;
	PfSaver *saver;
	PfSymbols *symbols;
	PfSummary *summary;
	GPtrArray *warnings;
	bool streams; /* faults go to needs.stream as they are followed */
};

PfSource *pf_source_new(const PfArguments *arguments)
{
	PfSource *source = g_new0(PfSource, 1);

	source->arguments = arguments;
	source->symbols = pf_symbols_new(arguments->input == NULL);
	source->warnings = g_ptr_array_new_with_free_func(g_free);
	return source;
}

void pf_source_free(PfSource *source)
{
	if (!source)
		return;
	pf_saver_free(source->saver);
	pf_reader_free(source->reader);
	pf_session_free(source->session);
	pf_symbols_free(source->symbols);
	pf_summary_free(source->summary);
	g_ptr_array_unref(source->warnings);
	g_free(source);
}

G_GNUC_PRINTF(2, 3) static void add_warning(PfSource *source, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_ptr_array_add(source->warnings, g_strdup_vprintf(format, args));
	va_end(args);
}

/* A capture keeps -x as it was typed: a path, or a bare name that was looked up. */
static bool is_same_binary(const char *asked, const char *taken)
{
	if (!asked || !taken)
		return asked == taken;

	const char *asked_slash = strrchr(asked, '/'), *taken_slash = strrchr(taken, '/');
	struct stat a, b;

	if (!asked_slash || !taken_slash)
		return strcmp(asked_slash ? asked_slash + 1 : asked,
			      taken_slash ? taken_slash + 1 : taken) == 0;
	return strcmp(asked, taken) == 0 || (stat(asked, &a) == 0 && stat(taken, &b) == 0 &&
					     a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

static char *describe_scope(const PfOptions *options)
{
	if (!options->scope)
		return g_strdup("page faults");
	return g_strconcat(options->scope == PF_SCOPE_SYSCALL ? "--syscall " : "--function ",
			   options->scope_name, options->scope_binary ? " -x " : NULL,
			   options->scope_binary, NULL);
}

/* A capture keeps its scope. One that is given on the command line must be the same. */
static bool check_scope(const PfSource *source, GError **error)
{
	const PfOptions *asked = &source->arguments->options;
	const PfOptions *taken = &source->summary->options;
	const char *name = source->session ? "this capture" : source->arguments->input;
	g_autofree char *wanted = describe_scope(asked);
	g_autofree char *found = describe_scope(taken);

	if (taken->scope && !source->needs.calls)
		return pf_fail(error, PF_ERROR_FAILED,
			       "%s is of %s, not of faults; read it with latency or stat", name,
			       found);
	if (!asked->scope ||
	    (asked->scope == taken->scope && g_strcmp0(asked->scope_name, taken->scope_name) == 0 &&
	     is_same_binary(asked->scope_binary, taken->scope_binary)))
		return true;
	return pf_fail(error, PF_ERROR_FAILED,
		       "%s is of %s, not of %s; leave those options out, or record again with them",
		       name, found, wanted);
}

/* What costs more is chosen at a capture's start. */
static bool check_taken(const PfSource *source, GError **error)
{
	const PfOptions *taken = &source->summary->options;
	PfOptions asked = source->arguments->options; /* borrows its strings */

	if (!check_scope(source, error))
		return false;
	asked.scope = taken->scope;
	asked.scope_name = taken->scope_name;
	/* The calls of a scope are always timed. */
	asked.latency = asked.latency && !taken->scope;

	const char *missing = pf_options_find_missing(&asked, taken);

	if (missing)
		return pf_fail(error, PF_ERROR_FAILED, "%s was taken without %s; %s",
			       source->session ? "this watch" : source->arguments->input, missing,
			       source->session
				       ? "'pfctl forget' it, and watch again with the option"
				       : "record it again with the option");
	if (asked.duration_ns || asked.buffer_bytes)
		pf_say("--duration and --buffer-size apply to a new capture, not to this one");
	return true;
}

static void follow_fault(const PfFault *fault, void *data)
{
	PfSource *source = data;

	/* Files are read while they, and the process that can lead to them, are still there. */
	if (source->saver)
		pf_saver_name(source->saver, fault);
	else if (!source->streams)
		pf_symbols_prepare(source->symbols, fault);
	if (source->streams)
		source->needs.stream(fault, source->needs.data);
}

static bool follow(void *data, GError **error)
{
	PfSource *source = data;

	/* Only now, so that a command that never ran has not cost an earlier recording. */
	return (!source->saver || pf_saver_begin(source->saver, source->summary, error)) &&
	       pf_reader_follow(source->reader, follow_fault, source,
				source->saver ? pf_saver_copy : NULL, source->saver, error) &&
	       (!source->streams || source->needs.flush(source->needs.data, error));
}

static bool fetch_summary(PfSource *source, GError **error)
{
	PfSummary *summary = pf_session_summary(source->session, error);

	if (!summary)
		return false;
	pf_summary_free(source->summary);
	source->summary = summary;
	pf_symbols_set_capture(source->symbols, summary);
	return true;
}

static bool open_log(PfSource *source, GError **error)
{
	const int fd = pf_session_open_log(source->session, error);

	if (fd < 0)
		return false;
	source->reader = pf_reader_new(fd, "the daemon's log");
	return true;
}

static bool will_replay(const PfSource *source)
{
	return source->needs.faults && !(source->summary && source->summary->options.scope);
}

static bool wants_log(const PfSource *source)
{
	return will_replay(source) || source->needs.stream || source->saver;
}

static bool run_capture(PfSource *source, int *status, GError **error)
{
	const bool logs = wants_log(source);

	source->streams = source->needs.stream != NULL;
	return pf_session_start(source->session, logs ? PF_KEEP_LOG : PF_KEEP_COUNTS,
				source->needs.binary_fd ? source->needs.binary_fd : -1, error) &&
	       (!logs || (fetch_summary(source, error) && open_log(source, error))) &&
	       pf_session_wait(source->session, logs ? follow : NULL, source,
			       !source->needs.owns_terminal, status, error) &&
	       fetch_summary(source, error) &&
	       (!(source->streams || source->saver) || follow(source, error));
}

static void introduce_watch(const PfSummary *summary)
{
	g_autoptr(GDateTime) started =
		g_date_time_new_from_unix_local(summary->subject.started_wall_ns / PF_SECOND);
	g_autofree char *when = started ? g_date_time_format(started, "%F %T") : NULL;

	pf_say("from capture %" PRId64 " (%s), which watched pid %" PRId64 " from %s%s",
	       summary->subject.id, pf_state_name(summary->run.state), summary->subject.pid,
	       when ? when : "an unknown time",
	       summary->run.state >= PF_STATE_STOPPED ? "; give --duration to trace afresh" : "");
}

/* A watch that ended while its process lives on gives way to a request for a new window. */
static bool is_answered_by_watch(const PfSource *source)
{
	const PfSummary *watch = source->summary;

	if (!watch || source->session->pidfd < 0 || watch->run.state < PF_STATE_STOPPED ||
	    !source->arguments->options.duration_ns)
		return watch != NULL;
	pf_say("tracing afresh; ask for the earlier watch with --id %" PRId64, watch->subject.id);
	return false;
}

static bool read_watch(PfSource *source, GError **error)
{
	if (!check_taken(source, error))
		return false;
	introduce_watch(source->summary);
	if (!wants_log(source))
		return true;
	if (!open_log(source, error))
		return false;
	/* The summary was taken just now; what a running watch logs after it is left out. */
	pf_reader_end_at(source->reader, source->summary->log.bytes);
	return !source->saver || follow(source, error);
}

static void tally_fault(const PfFault *fault, void *tally)
{
	pf_tally_add(tally, fault, true);
}

/* The counts that end the file are gone: they are made again from the faults that are whole. */
static bool recount(PfSource *source, GError **error)
{
	PfSummary *cut = pf_summary_new(), *first = source->summary;

	source->summary = cut;
	cut->run.state = PF_STATE_INTERRUPTED;
	if (first) {
		cut->subject.id = first->subject.id;
		cut->subject.pid = first->subject.pid;
		cut->subject.launched = first->subject.launched;
		cut->subject.argv = g_steal_pointer(&first->subject.argv);
		cut->kernel.ftrace_unavailable = g_steal_pointer(&first->kernel.ftrace_unavailable);
		cut->options = first->options;
		first->options = (PfOptions){ 0 };
		pf_summary_free(first);
	}
	if (!pf_reader_replay(source->reader, tally_fault, &cut->pairing.tally, error))
		return false;
	add_warning(source, "%s is cut short; this is from the %s in its whole blocks",
		    source->arguments->input,
		    pf_format_count(pf_tally_total(&cut->pairing.tally), "fault").text);
	return true;
}

static bool read_file(PfSource *source, GError **error)
{
	bool whole = false;

	source->reader = pf_reader_open(source->arguments->input, error);
	if (!source->reader ||
	    !pf_reader_survey(source->reader, source->symbols, &source->summary, &whole, error))
		return false;
	if (source->summary && !check_taken(source, error))
		return false;
	/* Even a ledger, which needs no faults, does not vouch for a damaged file. */
	if (!(whole ? will_replay(source) || pf_reader_verify(source->reader, error)
		    : recount(source, error)))
		return false;
	return !source->saver || follow(source, error);
}

static void add_capture_warnings(PfSource *source)
{
	const PfSummary *summary = source->summary;
	g_autofree char *children =
		g_strdup_printf("%" PRId64 " children", summary->run.left_running);

	if (summary->run.state == PF_STATE_INTERRUPTED && !source->warnings->len)
		add_warning(source,
			    "this capture was interrupted when its daemon ended, and may lack "
			    "its last second");
	if (summary->run.left_running > 0)
		add_warning(source,
			    "the command left %s running; the capture ended with the command, so "
			    "whatever happened later is not counted",
			    summary->run.left_running == 1 ? "1 child" : children);
	if (summary->log.end_reason)
		add_warning(source, "the fault log ends after %s, while the counts went on (%s)",
			    pf_format_time(summary->log.end_ns).text, summary->log.end_reason);
	if (summary->pairing.unlogged > 0)
		add_warning(source,
			    "%s counted but not shown: without root, addresses are given only "
			    "where perf was provably attached",
			    pf_format_count(summary->pairing.unlogged, "fault").text);
	if (summary->pairing.mappings_dropped)
		add_warning(
			source,
			"the target had more mappings at once than the 400000 that are followed, so some faults show as unmapped");
	if (summary->run.tasks_lost > 0)
		add_warning(source,
			    "%s of forks, exits and mappings lost, so some names and causes may "
			    "be missing; raise --buffer-size",
			    pf_format_count(summary->run.tasks_lost, "record").text);
}

bool pf_source_run(PfSource *source, const PfNeeds *needs, int *status, GError **error)
{
	const PfArguments *arguments = source->arguments;
	bool ok;

	source->needs = *needs;
	if (arguments->save &&
	    !(source->saver = pf_saver_new(arguments->save, source->symbols, error)))
		return false;
	if (arguments->input) {
		ok = read_file(source, error);
	} else {
		source->session = pf_session_open(arguments, PF_PRIVATE_IF_ROOT, status, error);
		if (!source->session)
			return false;
		if (arguments->pid)
			pf_symbols_hold_root(source->symbols, (uint32_t)arguments->pid);
		if (source->session->id && !fetch_summary(source, error))
			return false;
		ok = is_answered_by_watch(source) ? read_watch(source, error)
						  : run_capture(source, status, error);
	}
	if (!ok || (source->saver && !pf_saver_end(source->saver, source->summary, error)))
		return false;
	add_capture_warnings(source);
	return !needs->stream || source->streams ||
	       pf_source_replay(source, needs->stream, needs->data, error);
}

const PfSummary *pf_source_summary(const PfSource *source)
{
	return source->summary;
}

PfSymbols *pf_source_symbols(const PfSource *source)
{
	return source->symbols;
}

const GPtrArray *pf_source_warnings(const PfSource *source)
{
	return source->warnings;
}

void pf_source_warn(const PfSource *source)
{
	const PfSummary *summary = source->summary;

	for (guint i = 0; i < source->warnings->len; i++)
		pf_say("%s", (const char *)source->warnings->pdata[i]);
	if (summary->kernel.perf_lost > 0 || summary->kernel.ftrace_lost > 0 ||
	    summary->kernel.outcomes_lost > 0)
		pf_say("buffers overflowed, so faults may be missing or incomplete: perf lost %" PRId64
		       " records and ftrace %" PRId64 "; raise --buffer-size",
		       summary->kernel.perf_lost + summary->kernel.outcomes_lost,
		       MAX(summary->kernel.ftrace_lost, 0));
	if (summary->pairing.late_majors > 0)
		pf_say("%s slept so long, as under userfaultfd, that the log has it as minor",
		       pf_format_count(summary->pairing.late_majors, "major fault").text);
}

bool pf_source_replay(PfSource *source, PfFaultFunc each, void *data, GError **error)
{
	return pf_reader_replay(source->reader, each, data, error);
}

bool pf_source_finish(PfSource *source, PfOutput *output, int *status, GError **error)
{
	pf_output_begin(output);
	if (!pf_output_flush(output, error))
		return false;
	if (source->session)
		*status = pf_session_finish(source->session);
	return true;
}
