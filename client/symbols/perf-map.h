/* /tmp/perf-PID.map, where a JIT compiler names the code that it generates. */
#pragma once

#include <stdio.h>

#include "client/symbols/table.h"

/* Zeroed is new. */
typedef struct {
	FILE *file;
	gint64 next_try_us;
} PfPerfMap;

typedef struct {
	int64_t from_ns;
	int64_t until_ns;
} PfWallSpan;

/* Adds the lines written since the last call. A file last written outside `span` is another's. */
void pf_perf_map_read(PfPerfMap *map, uint32_t pid, const PfWallSpan *span, PfSymbolTable *table);
void pf_perf_map_clear(PfPerfMap *map);
