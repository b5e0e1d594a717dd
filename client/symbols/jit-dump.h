/* A jitdump file, where a runtime such as `node --perf-prof` describes the code that it generates.
 */
#pragma once

#include "common/elf/table.h"
#include "common/object.h"

typedef struct PfJitDump PfJitDump;

/* Opens the file that process `pid` had mapped. NULL if it is gone. */
PfJitDump *pf_jit_dump_open(const PfObject *file, uint32_t pid);
/* Accepts NULL. */
void pf_jit_dump_free(PfJitDump *dump);
/* Adds the functions that were written since the last call. */
void pf_jit_dump_read(PfJitDump *dump, PfSymbolTable *table);
