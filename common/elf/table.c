#include "common/elf/table.h"

#include <libiberty/demangle.h>
#include <string.h>

struct PfSymbolTable {
	GArray *symbols;
	GStringChunk *names;
	uint32_t added;
	bool sorted;
	PfSymbol *recent;
};

PfSymbolTable *pf_symbol_table_new(void)
{
	PfSymbolTable *table = g_new0(PfSymbolTable, 1);

	table->symbols = g_array_new(FALSE, FALSE, sizeof(PfSymbol));
	table->names = g_string_chunk_new(4096);
	return table;
}

void pf_symbol_table_free(PfSymbolTable *table)
{
	if (!table)
		return;
	g_array_unref(table->symbols);
	g_string_chunk_free(table->names);
	g_free(table);
}

void pf_symbol_table_add(PfSymbolTable *table, uint64_t start, uint64_t size, const char *name)
{
	const PfSymbol symbol = { .start = start,
				  .size = size,
				  .name = g_string_chunk_insert(table->names, name),
				  .order = table->added++ };

	g_array_append_val(table->symbols, symbol);
	table->sorted = false;
	table->recent = NULL;
}

static int by_start(const void *a, const void *b)
{
	const PfSymbol *x = a, *y = b;

	if (x->start != y->start)
		return x->start < y->start ? -1 : 1;
	return (x->order > y->order) - (x->order < y->order);
}

/*
 * Trims the ranges so that none overlap. A recording saves only a few symbols, and they must give
 * the same answers as the whole table did.
 */
static void sort(PfSymbolTable *table)
{
	guint kept = 0;

	g_array_sort(table->symbols, by_start);
	for (guint i = 0; i < table->symbols->len; i++) {
		const PfSymbol symbol = g_array_index(table->symbols, PfSymbol, i);
		PfSymbol *last = kept ? &g_array_index(table->symbols, PfSymbol, kept - 1) : NULL;

		if (last && last->start == symbol.start)
			kept--;
		else if (last)
			last->size = MIN(last->size, symbol.start - last->start);
		g_array_index(table->symbols, PfSymbol, kept++) = symbol;
	}
	g_array_set_size(table->symbols, kept);
	table->sorted = true;
}

const GArray *pf_symbol_table_all(PfSymbolTable *table)
{
	if (!table->sorted)
		sort(table);
	return table->symbols;
}

char *pf_demangle(const char *name, bool parameters)
{
	if (name[0] != '_')
		return g_strdup(name);

	const char *suffix = strchrnul(name, '@'); /* as in "@plt" */
	g_autofree char *mangled = g_strndup(name, (size_t)(suffix - name));
	g_autofree char *written =
		cplus_demangle(mangled, DMGL_AUTO | (parameters ? DMGL_PARAMS | DMGL_ANSI : 0));

	return g_strconcat(written ? written : mangled, suffix, NULL);
}

PfSymbol *pf_symbol_table_find(PfSymbolTable *table, uint64_t offset)
{
	if (table->recent && offset - table->recent->start < table->recent->size)
		return table->recent;
	if (!table->sorted)
		sort(table);

	guint low = 0, high = table->symbols->len;

	while (low < high) {
		const guint middle = low + (high - low) / 2;

		if (g_array_index(table->symbols, PfSymbol, middle).start <= offset)
			low = middle + 1;
		else
			high = middle;
	}

	PfSymbol *symbol = low ? &g_array_index(table->symbols, PfSymbol, low - 1) : NULL;

	if (!symbol || offset - symbol->start >= symbol->size)
		return NULL;
	if (!symbol->demangled) {
		g_autofree char *written = pf_demangle(symbol->name, false);

		symbol->name = g_string_chunk_insert(table->names, written);
		symbol->demangled = true;
	}
	table->recent = symbol;
	return symbol;
}
