/* Works out which of a file's threads are the program that the user meant to record. */
#pragma once

#include "client/filter.h"
#include "client/import/survey.h"

/*
 * `filter` has --pid and --comm, which decide if they are given. `other` is the second file, whose
 * target has been chosen, or NULL; with `same_run`, the two have the same thread ids. If the target
 * is in doubt, the error lists the candidates.
 */
bool pf_choose_target(PfSurvey *survey, const PfFilter *filter, const PfSurvey *other,
		      bool same_run, GError **error);

/* Whether a name is that of perf or trace-cmd itself. */
bool pf_is_tool_name(const char *comm);
/* The index of the word on perf's command line that names this program, or 0. */
size_t pf_find_command(char *const *command_line, const char *comm);
