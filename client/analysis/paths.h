/* Finds the files that two runs have under different paths, such as b1/app and b2/app. */
#pragma once

#include <glib.h>

/*
 * Takes two sets of paths, and returns a table from a path that is only in `before` to its partner,
 * which is only in `after`. Partners have the same last part, and no other candidate shares as much
 * of its end with either. The table borrows its strings from the sets.
 */
GHashTable *pf_match_paths(GHashTable *before, GHashTable *after);
