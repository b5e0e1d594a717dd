/* Prints the ledger as text or as JSON. */
#pragma once

#include "client/output.h"
#include "client/target/source.h"

void pf_print_ledger(PfOutput *output, const PfSource *source, const PfView *view);
json_object *pf_ledger_to_json(const PfSource *source, const PfView *view);
/* The "capture" object that every result has. */
void pf_json_set_capture(json_object *result, const PfSummary *summary);
/* Returns a new JSON result that holds only its "version". */
json_object *pf_json_new_result(void);
