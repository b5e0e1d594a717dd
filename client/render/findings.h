/* Findings, as text and as JSON. */
#pragma once

#include "client/advice/adviser.h"
#include "client/output.h"

/* "heap-trim: 22,176 faults (96%), 58 ms" */
char *pf_finding_title(const PfFinding *finding, const PfAssessment *assessment);
/* Prints the first `most`, each after an empty line. */
void pf_print_findings(PfOutput *output, const PfAssessment *assessment, size_t most);
/* Adds "findings" to a JSON object. */
void pf_json_set_findings(json_object *result, const PfAssessment *assessment, size_t most);
