/* One file for each. See PfCommand. */
#pragma once

#include "client/arguments.h"

bool pf_run_diff(PfArguments *arguments, int *status, GError **error);
bool pf_run_faults(PfArguments *arguments, int *status, GError **error);
bool pf_run_explain(PfArguments *arguments, int *status, GError **error);
bool pf_run_doctor(PfArguments *arguments, int *status, GError **error);
