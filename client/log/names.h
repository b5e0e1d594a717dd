/* The records of a names block: the symbols that a saved recording's faults need. */
#pragma once

#include "client/symbols/lines.h"
#include "common/recording/block.h"

/*
 * Appends a symbol. It belongs to the object that was appended last or, if `jit_pid` is set, to
 * that process's generated code.
 */
void pf_names_put(GByteArray *records, uint32_t jit_pid, const PfSymbol *symbol);
/* Appends the source lines of an instruction in the object that was appended last. */
void pf_names_put_lines(GByteArray *records, const PfLineChain *chain);
/* False if malformed. `objects` is as for pf_get_object. */
bool pf_names_load(PfCursor records, GHashTable *objects, PfSymbols *symbols);
