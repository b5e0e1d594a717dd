/* Rows of counted faults, as a table with share bars and as JSON. */
#pragma once

#include "client/analysis/overview.h"
#include "client/output.h"

/* The first `most` rows, and one for the rest. `timed` adds the time that they took. */
void pf_print_groups(PfOutput *output, PfGroups *groups, const char *title, size_t most,
		     bool timed);
void pf_print_overview(PfOutput *output, PfOverview *overview, size_t most, bool timed);
/* Under `key`. */
void pf_json_set_groups(json_object *result, const char *key, PfGroups *groups, size_t most,
			bool timed);
/* A key for a column of `width`: a path or a C++ name keeps its end, and a stack all of it. */
char *pf_fit_key(const PfGroup *row, size_t width);
