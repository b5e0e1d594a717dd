/* Rows of counted faults, as a table with share bars and as JSON. */
#pragma once

#include "client/analysis/overview.h"
#include "client/output.h"

/*
 * Prints the largest rows, and one row for the rest. `top` is --top, or 0. The summary says which
 * columns were measured.
 */
void pf_print_groups(PfOutput *output, PfGroups *groups, size_t top, const PfSummary *summary);
size_t pf_rows_to_show(const PfGrouping *grouping, size_t top);
void pf_print_overview(PfOutput *output, PfOverview *overview, size_t most,
		       const PfSummary *summary);
/* Adds the rows to a JSON object, as an array under `key`. */
void pf_json_set_groups(json_object *result, const char *key, PfGroups *groups, size_t most,
			const PfSummary *summary);
