/* Writes a capture's faults to its log, within the owner's disk quota. */
#pragma once

#include "daemon/capture/engine.h"

typedef struct PfRecorder PfRecorder;

/* Counts what it writes in engine->log_bytes. */
PfRecorder *pf_recorder_new(PfEngine *engine);
void pf_recorder_free(PfRecorder *recorder);

/* A PfFaultSink. When the disk or the quota is full, the log ends and later faults are dropped. */
void pf_recorder_add(const PfFault *fault, bool late, void *data);
/* Writes what has waited long enough, or with `now` everything. True if some is left. */
bool pf_recorder_flush(PfRecorder *recorder, bool now);
void pf_recorder_summarize(const PfRecorder *recorder, PfSummary *summary);
