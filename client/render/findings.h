/* Findings, as text and as JSON. */
#pragma once

#include "client/advice/adviser.h"
#include "client/output.h"

enum {
	PF_OVERVIEW_FINDINGS = 3,
};

/* "heap-trim: 22,176 faults (96%), 58 ms" */
char *pf_finding_title(const PfFinding *finding, const PfAssessment *assessment);
/* Prints the first `most`, each after an empty line. */
void pf_print_findings(PfOutput *output, const PfAssessment *assessment, size_t most);
/* Prints a line for each of those, under a heading. Prints nothing if there are none. */
void pf_print_findings_briefly(PfOutput *output, const PfAssessment *assessment, size_t most);
/* Adds "findings" to a JSON object. */
void pf_json_set_findings(json_object *result, const PfAssessment *assessment, size_t most);
