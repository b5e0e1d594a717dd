/* Finds the one function of a program or library that --function and -x name. */
#pragma once

#include "common/options.h"

/*
 * Sets options->scope_offset, and returns the file, open. `pid`, if not 0, is where a bare library
 * name is looked for. Refuses a file that a return probe could crash, and says why.
 */
int pf_function_locate(PfOptions *options, uint32_t pid, bool allow_unwinding, GError **error);
