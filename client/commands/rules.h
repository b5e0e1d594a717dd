/* The parts of watch, list and forget that deal with standing rules. */
#pragma once

#include "client/arguments.h"
#include "client/output.h"

bool pf_rules_run_watch(const PfArguments *arguments, PfOutput *output, GError **error);
/* Sets *removed to whether there was such a rule. */
bool pf_rules_run_forget(const PfArguments *arguments, bool *removed, GError **error);
/* Prints the `rules` of List's reply. */
void pf_rules_print(PfOutput *output, const json_object *reply);
/* The user's name, or their number, to fit a column. */
char *pf_cell_user(int64_t uid);
