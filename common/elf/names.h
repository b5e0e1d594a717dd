/* Gathers all the names that an ELF file gives to its code and data. */
#pragma once

#include "common/elf/symtab.h"
#include "common/elf/table.h"

/*
 * Makes libelf read every section that names come from, so that the file can be closed before they
 * are parsed. Returns their size in bytes.
 */
size_t pf_load_name_sections(Elf *file);
/* Adds the sorted symbols, and the names that the file holds elsewhere. */
void pf_add_elf_names(PfSymbolTable *table, const PfSymtab *symtab);
