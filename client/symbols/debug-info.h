/* Reads source lines and inlined calls from one file's DWARF. */
#pragma once

#include "client/symbols/elf.h"

enum {
	PF_MOST_INLINED = 128,
};

/* Where one function is in its source. */
typedef struct {
	const char *function; /* "" for the function that was not inlined: its symbol names it */
	const char *file;     /* relative to the compiler's folder, if below it; "" if unknown */
	uint32_t line;	      /* 0 if unknown */
} PfSourceLine;

typedef struct PfDebugInfo PfDebugInfo;

/* Takes `elf`, which may be NULL. Returns NULL if there is no debug information. */
PfDebugInfo *pf_debug_info_new(PfElf *elf);
void pf_debug_info_free(PfDebugInfo *info);
/*
 * Fills in the functions at a file offset, innermost first, and returns their number. Their strings
 * are put in `strings`.
 */
uint32_t pf_debug_info_find(PfDebugInfo *info, uint64_t offset, GStringChunk *strings,
			    PfSourceLine lines[PF_MOST_INLINED]);
