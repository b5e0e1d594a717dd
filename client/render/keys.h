/* A row's key as text that fits the screen. */
#pragma once

#include "client/analysis/groups.h"

/*
 * Shortens a key to `width` columns. A path or a C++ name keeps its end. Of a stack, only the
 * innermost frame is kept.
 */
char *pf_fit_key(const PfGrouping *grouping, const PfGroup *row, size_t width);
/*
 * Returns the lines that show the rest of the row's stack, or "" if there is none. Unless `whole`
 * is set, they are at most five.
 */
char *pf_fit_callers(const PfGrouping *grouping, const PfGroup *row, bool whole);
/* "given-back by brk, munmap", with the commonest call first. Other reasons stay as they are. */
char *pf_reason_with_calls(const char *reason, const PfGroup *row);
