/* The entries of an ELF symbol table that name code or data. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

typedef struct {
	const char *name; /* as in the file, without a version */
	uint64_t offset;  /* in the file; for .bss, where it would be */
	uint64_t size;
	uint64_t address; /* as the file has it */
	uint8_t type;	  /* STT_FUNC and the like */
	bool is_global;
	bool is_label; /* it has no size of its own, and reaches to the end of its section */
} PfElfSymbol;

typedef struct {
	Elf *file;	  /* the one that is mapped; borrowed */
	bool is_stripped; /* the entries are only those that it exports */
	GArray *symbols;  /* PfElfSymbol */
	GStringChunk *names;
	size_t name_bytes; /* of all entries together */
	GArray *marks;	   /* private to symtab.c */
} PfSymtab;

/* An entry, which may come from a separate debug file. */
typedef struct {
	const char *name; /* must outlive the PfSymtab */
	GElf_Sym raw;
	uint64_t address; /* in the mapped file's terms */
	Elf *holder;
	GElf_Word section; /* in `holder` */
} PfSymtabEntry;

PfSymtab *pf_symtab_new(Elf *file, bool is_stripped);
/* Accepts NULL. */
void pf_symtab_free(PfSymtab *symtab);
void pf_symtab_add(PfSymtab *symtab, const PfSymtabEntry *entry);
/*
 * Sorts by offset. Among aliases, the best-known name comes last. If the names are too long
 * together, none is kept.
 */
void pf_symtab_sort(PfSymtab *symtab);
/* Whether an Arm file says that it keeps data at this address among its code. */
bool pf_symtab_marks_data(const PfSymtab *symtab, uint64_t address);

/* Reads and sorts the file's own .symtab, or else its .dynsym. */
PfSymtab *pf_symtab_read(Elf *file);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfSymtab, pf_symtab_free)
