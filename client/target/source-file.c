/* A recording that --save wrote, named with -i. */
#include "client/log/input.h"
#include "client/target/source-kind.h"

G_STATIC_ASSERT((int)PF_INPUT_HEAD_SIZE == (int)PF_FILE_HEADER_SIZE);

static void tally_fault(const PfFault *fault, void *tally)
{
	pf_tally_add(tally, fault, true);
}

/* A file that is cut short lacks its final counts, so count the faults in its whole blocks. */
static bool recount(PfSource *source, GError **error)
{
	PfSummary *cut = pf_summary_new(), *first = source->summary;

	source->summary = cut;
	cut->run.state = PF_STATE_INTERRUPTED;
	if (first) {
		cut->subject.id = first->subject.id;
		cut->subject.pid = first->subject.pid;
		pf_target_copy(&cut->subject.target, &first->subject.target);
		cut->log.start_ns = first->log.start_ns;
		cut->run.processes = first->run.processes;
		cut->subject.launched = first->subject.launched;
		cut->subject.argv = g_steal_pointer(&first->subject.argv);
		cut->kernel.ftrace_unavailable = g_steal_pointer(&first->kernel.ftrace_unavailable);
		cut->options = first->options;
		first->options = (PfOptions){ 0 };
		pf_summary_free(first);
	}
	if (!pf_reader_replay(source->reader,
			      &(PfLogSink){ tally_fault, NULL, &cut->pairing.tally }, error))
		return false;
	pf_source_add_warning(source, "%s is cut short; this is from the %s in its whole blocks",
			      pf_input_name(source->arguments->input),
			      pf_format_count(pf_tally_total(&cut->pairing.tally), "fault").text);
	return true;
}

static bool read_file(PfSource *source, int *status G_GNUC_UNUSED, GError **error)
{
	const int fd = pf_input_open(source->arguments->input, pf_file_header_check, error);
	bool whole = false;

	if (fd < 0)
		return false;
	source->reader = pf_reader_new(fd, pf_input_name(source->arguments->input));
	if (!pf_reader_survey(source->reader, source->symbols, &source->summary, &whole, error))
		return false;
	if (source->summary && !pf_source_check_options(source, error))
		return false;
	/* A damaged file is refused even by a command that needs only its summary. */
	if (!(whole ? pf_source_will_replay(source) || pf_reader_verify(source->reader, error)
		    : recount(source, error)))
		return false;
	return !source->saver || pf_source_follow(source, error);
}

static bool names_file(const PfSource *source)
{
	return source->arguments->input != NULL;
}

const PfSourceKind pf_file_source = { .matches = names_file, .run = read_file };
