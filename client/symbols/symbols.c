#include "client/symbols/symbols.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "client/symbols/jit-dump.h"
#include "client/symbols/lines.h"
#include "client/symbols/perf-map.h"

typedef struct {
	PfSymbolTable *table;
	PfPerfMap map;
	PfJitDump *dump; /* or NULL */
} Jit;

struct PfSymbols {
	bool from_disk;
	PfWallSpan jit_span;
	PfCatalog *catalog;
	PfLines *lines;
	GHashTable *jits; /* by pid */
};

static void free_jit(void *data)
{
	Jit *jit = data;

	pf_symbol_table_free(jit->table);
	pf_perf_map_clear(&jit->map);
	pf_jit_dump_free(jit->dump);
	g_free(jit);
}

PfSymbols *pf_symbols_new(bool from_disk, const char *symfs)
{
	PfSymbols *symbols = g_new0(PfSymbols, 1);

	symbols->from_disk = from_disk;
	symbols->catalog = pf_catalog_new(from_disk, symfs);
	symbols->jits = g_hash_table_new_full(NULL, NULL, NULL, free_jit);
	symbols->lines = pf_lines_new(symbols);
	return symbols;
}

void pf_symbols_free(PfSymbols *symbols)
{
	pf_lines_free(symbols->lines);
	pf_catalog_free(symbols->catalog);
	g_hash_table_unref(symbols->jits);
	g_free(symbols);
}

void pf_symbols_set_capture(PfSymbols *symbols, const PfSummary *summary)
{
	GHashTableIter iter;
	void *jit;

	pf_catalog_set_boot(symbols->catalog, summary->subject.boot_id);
	symbols->jit_span = (PfWallSpan){ summary->subject.process_wall_ns, INT64_MAX };
	if (summary->run.state == PF_STATE_EXITED)
		symbols->jit_span.until_ns =
			summary->subject.started_wall_ns + summary->run.duration_ns + PF_SECOND;
	g_hash_table_iter_init(&iter, symbols->jits);
	while (g_hash_table_iter_next(&iter, NULL, &jit))
		((Jit *)jit)->map.next_try_us = 0;
}

static gboolean has_ended(void *pid, void *jit G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
	return kill((pid_t)GPOINTER_TO_UINT(pid), 0) < 0 && errno == ESRCH;
}

void pf_symbols_sweep(PfSymbols *symbols, GHashTable *objects)
{
	pf_catalog_sweep(symbols->catalog, objects);
	g_hash_table_foreach_remove(symbols->jits, has_ended, NULL);
}

PfCatalog *pf_symbols_catalog(const PfSymbols *symbols)
{
	return symbols->catalog;
}

PfSymbolTable *pf_symbols_of_file(PfSymbols *symbols, PfObject *object, uint32_t pid)
{
	const PfKnownFile *file = pf_catalog_find(symbols->catalog, object, pid);

	return file ? pf_catalog_names(symbols->catalog, file)->table : NULL;
}

static Jit *jit_of(PfSymbols *symbols, uint32_t pid)
{
	Jit *jit = g_hash_table_lookup(symbols->jits, GUINT_TO_POINTER(pid));

	if (!jit) {
		jit = g_new0(Jit, 1);
		jit->table = pf_symbol_table_new();
		g_hash_table_insert(symbols->jits, GUINT_TO_POINTER(pid), jit);
	}
	return jit;
}

PfSymbolTable *pf_symbols_of_jit(PfSymbols *symbols, uint32_t pid)
{
	return jit_of(symbols, pid)->table;
}

void pf_symbols_use_jit_dump(PfSymbols *symbols, const PfObject *file, uint32_t pid)
{
	PfJitDump *dump = symbols->from_disk ? pf_jit_dump_open(file, pid) : NULL;

	if (!dump)
		return;

	Jit *jit = jit_of(symbols, pid);

	pf_jit_dump_free(jit->dump);
	jit->dump = dump;
}

PfSymbol *pf_symbols_in_file(PfSymbols *symbols, const PfPlace *place, uint32_t pid)
{
	if (!pf_is_in_named_file(place))
		return NULL;

	const PfKnownFile *file = pf_catalog_find(symbols->catalog, place->object, pid);
	PfSymbol *symbol = file->own ? pf_symbol_table_find(file->own->table, place->offset) : NULL;

	return symbol || !file->logged ? symbol
				       : pf_symbol_table_find(file->logged->table, place->offset);
}

PfSymbol *pf_symbols_in_jit(PfSymbols *symbols, uint64_t address, uint32_t pid)
{
	Jit *jit = jit_of(symbols, pid);
	PfSymbol *symbol = pf_symbol_table_find(jit->table, address);

	if (symbol || !symbols->from_disk)
		return symbol;
	pf_perf_map_read(&jit->map, pid, &symbols->jit_span, jit->table);
	if (jit->dump)
		pf_jit_dump_read(jit->dump, jit->table);
	return pf_symbol_table_find(jit->table, address);
}

bool pf_may_be_generated(const PfPlace *place)
{
	const PfObject *object = place->object;

	return object && (object->type == PF_OBJECT_ANONYMOUS || object->type == PF_OBJECT_BSS ||
			  !strncmp(object->name, "/memfd:", strlen("/memfd:")) ||
			  !strncmp(object->name, "/dev/zero", strlen("/dev/zero")));
}

static void prepare(PfSymbols *symbols, const PfPlace *place, uint32_t pid)
{
	if (pid && pf_may_be_generated(place))
		pf_symbols_in_jit(symbols, place->address, pid);
	else
		pf_symbols_of_file(symbols, place->object, pid);
}

void pf_symbols_prepare(PfSymbols *symbols, const PfFault *fault)
{
	pf_lines_prepare(symbols->lines, fault);
	prepare(symbols, &fault->code, fault->pid);
	for (uint32_t i = 0; fault->stack && i < fault->stack->depth; i++)
		prepare(symbols, &fault->stack->frames[i], fault->pid);
}

const char *pf_symbols_data(PfSymbols *symbols, const PfPlace *place, uint32_t pid)
{
	const PfSymbol *symbol = pf_symbols_in_file(symbols, place, pid);

	return symbol ? symbol->name : NULL;
}

const char *pf_symbols_code(PfSymbols *symbols, const PfPlace *place, uint32_t pid)
{
	if (place->object && place->object->type == PF_OBJECT_KERNEL)
		return *place->object->name ? place->object->name : NULL;

	const PfSymbol *symbol = pf_symbols_in_file(symbols, place, pid);

	if (!symbol && pid && pf_may_be_generated(place))
		symbol = pf_symbols_in_jit(symbols, place->address, pid);
	return symbol ? symbol->name : NULL;
}

PfLines *pf_symbols_lines(const PfSymbols *symbols)
{
	return symbols->lines;
}

PfElf *pf_symbols_open_file(PfSymbols *symbols, const PfObject *file, uint32_t pid)
{
	return pf_catalog_open(symbols->catalog, file, pid);
}

const char *pf_short_name(const char *name)
{
	return name[0] == '/' ? strrchr(name, '/') + 1 : name;
}

/* With printf, this would take a quarter of the time to name a stripped program's stacks. */
static void append_offset(GString *out, uint64_t offset)
{
	g_string_append(out, "+0x");
	for (guint digits = (g_bit_storage(offset) + 3) / 4; digits-- > 0;)
		g_string_append_c(out, "0123456789abcdef"[offset >> 4 * digits & 15]);
}

void pf_symbols_label(PfSymbols *symbols, const PfPlace *place, uint32_t pid, GString *out)
{
	const char *name = pf_symbols_code(symbols, place, pid);

	if (name)
		g_string_append(out, name);
	else if (place->object && place->object->type == PF_OBJECT_FILE)
		append_offset(g_string_append(out, pf_short_name(place->object->name)),
			      place->offset);
	else /* The address is left out, because it would differ from run to run. */
		g_string_append(out,
				place->object ? pf_object_mapping(place->object) : "[unknown]");
}
