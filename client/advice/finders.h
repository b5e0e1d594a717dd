/* Each finder is in the file that is named after its id. */
#pragma once

#include "client/advice/finder.h"

extern const PfFinder pf_heap_trim_finder;
