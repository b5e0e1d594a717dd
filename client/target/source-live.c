/* A new capture of a pid or a command, which pfctl starts and waits for. */
#include "client/target/source-kind.h"

static bool run_capture(PfSource *source, int *status, GError **error)
{
	const bool logs = pf_source_wants_log(source);

	source->streams = source->needs.stream != NULL;
	return pf_session_start(source->session, logs ? PF_KEEP_LOG : PF_KEEP_COUNTS,
				source->needs.binary_fd ? source->needs.binary_fd : -1, error) &&
	       (!logs ||
		(pf_source_fetch_summary(source, error) && pf_source_open_log(source, error))) &&
	       pf_session_wait(source->session, logs ? pf_source_follow : NULL, source,
			       !source->needs.owns_terminal, status, error) &&
	       pf_source_fetch_summary(source, error) &&
	       (!(source->streams || source->saver) || pf_source_follow(source, error));
}

const PfSourceKind pf_live_source = { .uses_daemon = true, .run = run_capture };
