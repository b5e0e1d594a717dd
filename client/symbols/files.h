/* Finds the very file that a process had mapped, or nothing: never a namesake. */
#pragma once

#include "client/symbols/elf.h"
#include "common/object.h"

/* The roots of processes in other mount namespaces, held open so that they outlive them. */
typedef struct PfRoots PfRoots;

PfRoots *pf_roots_new(void);
void pf_roots_free(PfRoots *roots);
void pf_roots_hold(PfRoots *roots, uint32_t pid);

/* `pid` had it mapped, and may be gone. */
PfElf *pf_find_mapped_file(PfRoots *roots, const PfObject *object, uint32_t pid);
/* -1 for anything but a regular file. Opening a device or a pipe can block, or do worse. */
int pf_open_regular(const char *path);
