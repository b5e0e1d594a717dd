/* One CPU's ring of either side, read in place. */
#pragma once

#include <glib.h>

#include "daemon/reconcile/event.h"

typedef struct PfRing PfRing;

struct PfRing {
	/* False when the ring is empty for now. Events come in time order. */
	bool (*next)(PfRing *ring, PfEvent *event);
	void (*free)(PfRing *ring);
	int fd; /* to poll */
	PfStream stream;
};

static inline void pf_ring_free(void *ring)
{
	((PfRing *)ring)->free(ring);
}

/* It owns its rings. */
static inline GPtrArray *pf_ring_list_new(void)
{
	return g_ptr_array_new_with_free_func(pf_ring_free);
}
