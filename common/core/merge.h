/* Merges all of a feed's cursors into one sequence, by time. */
#pragma once

#include "common/core/feed.h"

typedef void (*PfEventFunc)(const PfEvent *event, void *data);
typedef struct PfMerge PfMerge;

/* Borrows the feed. */
PfMerge *pf_merge_new(const PfFeed *feed, PfEventFunc each, void *data);
void pf_merge_free(PfMerge *merge);

/*
 * Reads the feed's clock, and hands on every event up to that time. An event that was stamped
 * before the reading has all of its thread's earlier events committed, whichever rings they are in,
 * so none can overtake another. Returns whether there was anything to read.
 */
bool pf_merge_drain(PfMerge *merge);
/* Hands on an event that came from no cursor, such as a fact read from /proc. */
void pf_merge_inject(PfMerge *merge, const PfEvent *event);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfMerge, pf_merge_free)
