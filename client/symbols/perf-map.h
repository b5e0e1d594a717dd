/* /tmp/perf-PID.map, where a JIT compiler names the code that it generates. */
#pragma once

#include <stdio.h>

#include "client/symbols/table.h"

/* Zeroed is new. */
typedef struct {
	FILE *file;
	gint64 next_try_us;
} PfPerfMap;

/* Adds the lines written since the last call. A file older than `not_before_wall_ns` is stale. */
void pf_perf_map_read(PfPerfMap *map, uint32_t pid, int64_t not_before_wall_ns,
		      PfSymbolTable *table);
void pf_perf_map_clear(PfPerfMap *map);
