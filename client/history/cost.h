/* What a history costs. A recording can claim any number of pages, forks and changes. */
#pragma once

#include <stdint.h>

typedef struct {
	int64_t bytes; /* held now */
	int64_t steps; /* taken so far; one is about a look-up */
} PfHistoryCost;
