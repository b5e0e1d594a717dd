/* An ELF file's symbols, through libdw: debuglink, build-id folders and debuginfod included. */
#pragma once

#include <elfutils/libdwfl.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
	const char *name; /* as in the file, without a version */
	uint64_t offset;  /* in the file; for .bss, where it would be */
	uint64_t size;
	uint64_t address; /* as the file has it */
	uint8_t type;	  /* STT_FUNC and the like */
	bool is_global;
	bool is_label; /* it has no size of its own, and reaches to the end of its section */
} PfElfSymbol;

typedef struct PfElf PfElf;

/* Borrows `fd`. `path` is where separate debug files are looked for from. NULL if it is no ELF. */
PfElf *pf_elf_open(int fd, const char *path);
void pf_elf_free(PfElf *elf);

/* Returns a borrowed string that identifies the file, and changes when the file does. */
const char *pf_elf_version(const PfElf *elf);
/* In hex, or "". The caller owns it. */
char *pf_elf_build_id(PfElf *elf);
bool pf_elf_has_section(PfElf *elf, const char *name);
/* Both are borrowed. */
Elf *pf_elf_file(const PfElf *elf);
Dwfl_Module *pf_elf_module(const PfElf *elf);
/* Whether it has only the symbols that it exports. */
bool pf_elf_is_stripped(PfElf *elf);
/*
 * Returns the PfElfSymbol array, sorted by offset. Among aliases, the best-known name comes last.
 * It is valid as long as `elf`.
 */
const GArray *pf_elf_symbols(PfElf *elf);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfElf, pf_elf_free)
