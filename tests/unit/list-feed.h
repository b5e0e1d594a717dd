/* A feed that is only a list of events. It has no kernel object, no file and no clock. */
#pragma once

#include "common/core/merge.h"

#define USUAL_PAGES ((PfPageSizes){ 4096, UINT64_C(2) << 20 })

typedef struct ListFeed ListFeed;

/* The events go through the core's merge to `each`. */
ListFeed *list_feed_new(PfEventFunc each, void *data);
void list_feed_free(ListFeed *feed);
/* Appends the event, and reads the list to its end. */
void list_feed_add(ListFeed *feed, const PfEvent *event);
