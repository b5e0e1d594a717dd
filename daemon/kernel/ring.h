/* One CPU's ring of either side, read in place. */
#pragma once

#include "daemon/reconcile/event.h"

typedef struct PfRing PfRing;

struct PfRing {
	/* False when the ring is empty for now. Events come in time order. */
	bool (*next)(PfRing *ring, PfEvent *event);
	void (*free)(PfRing *ring);
	int fd; /* to poll */
	PfStream stream;
};
