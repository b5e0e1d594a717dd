/* Merges all of a capture's rings into one stream, by time. */
#pragma once

#include <glib.h>

#include "daemon/base/ring.h"

typedef void (*PfEventFunc)(const PfEvent *event, void *data);
typedef struct PfMerge PfMerge;

/* Borrows `rings` (PfRing), to which more may be added later. */
PfMerge *pf_merge_new(const GPtrArray *rings, PfEventFunc each, void *data);
void pf_merge_free(PfMerge *merge);

/*
 * Hands on every event up to `until_ns`, which must have been read from the clock before the call.
 * Then a thread's events cannot overtake each other, whichever rings they are in: one stamped
 * before that reading has all its predecessors committed. Returns whether there was anything.
 */
bool pf_merge_drain(PfMerge *merge, int64_t until_ns);
