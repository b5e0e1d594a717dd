/* Writes a capture's faults to its log, within the owner's disk quota. */
#pragma once

#include "common/summary.h"
#include "daemon/feeds/request.h"

typedef struct PfRecorder PfRecorder;

/* Borrows the request. */
PfRecorder *pf_recorder_new(const PfRequest *request);
void pf_recorder_free(PfRecorder *recorder);

/* A PfFaultSink. When the disk or the quota is full, the log ends and later faults are dropped. */
void pf_recorder_add(const PfFault *fault, bool late, void *data);
/* A PfChangeFunc. */
void pf_recorder_add_change(const PfChange *change, void *data);
/*
 * Writes the faults that have waited long enough, or all of them if `now` is set. Returns whether
 * any are still waiting.
 */
bool pf_recorder_flush(PfRecorder *recorder, bool now);
/* Writes a names block. If there is no room for it, this returns false and the log goes on. */
bool pf_recorder_add_names(PfRecorder *recorder, const GByteArray *records);
int64_t pf_recorder_bytes(const PfRecorder *recorder);
/* The offset after the last block of faults, or 0. */
int64_t pf_recorder_end_of_faults(const PfRecorder *recorder);
void pf_recorder_summarize(const PfRecorder *recorder, PfLogExtent *log);
