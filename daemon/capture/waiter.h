/* A capture's thread sleeps on its rings, on its target's exit, and on the main thread. */
#pragma once

#include "daemon/base/ring.h"

typedef struct PfWaiter PfWaiter;

/* Borrows the descriptors. `wake_fd` is an eventfd. */
PfWaiter *pf_waiter_new(int wake_fd, int target_pidfd, const GPtrArray *rings);
void pf_waiter_free(PfWaiter *waiter);
/*
 * Returns whether the target has exited. ftrace's rings wake it at their first event, so they
 * count only while it is `idle`.
 */
bool pf_waiter_wait(PfWaiter *waiter, int64_t timeout_ns, bool idle);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfWaiter, pf_waiter_free)
