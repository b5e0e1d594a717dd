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

/* Whether the two targets have a program's name in common. */
bool pf_targets_share_name(const PfSurvey *a, const PfSurvey *b);
/* The index of the word on perf's command line that names this program, or 0. */
size_t pf_find_command(char *const *command_line, const char *comm);
