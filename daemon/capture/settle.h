/*
 * No record marks the end of a minor fault, so a thread's last one stays open until its next.
 * This closes it sooner, on evidence from /proc that the thread has moved on.
 */
#pragma once

#include "common/core/reconciler.h"
#include "daemon/feeds/process-feed.h"

typedef struct PfSettler PfSettler;

PfSettler *pf_settler_new(void);
void pf_settler_free(PfSettler *settler);
/* `now` skips the waits between looks. Returns whether a recent fault is still open. */
bool pf_settler_run(PfSettler *settler, PfProcessFeed *feed, PfReconciler *reconciler, bool now);
