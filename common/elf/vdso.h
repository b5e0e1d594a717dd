/* The code that the kernel maps into every 64-bit process. */
#pragma once

#include "common/elf/table.h"

/* Returns a copy of this process's vDSO, for the caller to free, or NULL if it has none. */
void *pf_copy_vdso(size_t *size);
void pf_add_vdso_names(PfSymbolTable *table);
