/* Feeds the core with one run: the events of a file, or of two files that were made together. */
#pragma once

#include "client/import/causes.h"
#include "common/core/queue.h"
#include "common/summary.h"

/*
 * Reads the file of `tool`, and the other one too if it is of the same run. It adds to the
 * summary's tally, and sets its `run`. `sink` may be NULL.
 */
bool pf_import_run(PfFileCauses *causes, PfTool tool, PfSummary *summary, PfFaultSink sink,
		   void *sink_data, GError **error);
