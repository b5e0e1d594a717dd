/*
 * Finds the exact file that a process had mapped. It never returns another file of the same name.
 */
#pragma once

#include "client/symbols/elf.h"
#include "common/mapped-file.h"

/* The roots of processes in other mount namespaces, held open so that they outlive them. */
typedef struct PfRoots PfRoots;

PfRoots *pf_roots_new(void);
void pf_roots_free(PfRoots *roots);
void pf_roots_hold(PfRoots *roots, uint32_t pid);

/* Opens the file that process `pid` had mapped. The process may have exited. */
PfElf *pf_find_mapped_file(PfRoots *roots, const PfObject *object, uint32_t pid);
