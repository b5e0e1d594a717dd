/* Rows of counted faults, as a table with share bars and as JSON. */
#pragma once

#include "client/analysis/overview.h"
#include "client/output.h"

/*
 * Prints the first `most` rows, and one row for the rest. `timed` adds the time that the faults
 * took.
 */
void pf_print_groups(PfOutput *output, PfGroups *groups, const char *title, size_t most,
		     bool timed);
void pf_print_overview(PfOutput *output, PfOverview *overview, size_t most, bool timed);
/* Adds the rows to a JSON object, as an array under `key`. */
void pf_json_set_groups(json_object *result, const char *key, PfGroups *groups, size_t most,
			bool timed);
/*
 * Shortens a key to `width` columns. A path or a C++ name keeps its end. A stack is never
 * shortened.
 */
char *pf_fit_key(const PfGroup *row, size_t width);
