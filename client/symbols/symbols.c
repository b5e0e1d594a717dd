#include "client/symbols/symbols.h"

#include <string.h>

#include "client/symbols/files.h"
#include "client/symbols/lines.h"
#include "client/symbols/perf-map.h"
#include "common/elf/names.h"

enum {
	RECENT = 64,
};

typedef struct {
	PfSymbolTable *table;
	PfPerfMap map;
} Jit;

struct PfSymbols {
	bool from_disk;
	PfWallSpan jit_span;
	PfRoots *roots;
	PfLines *lines;
	GPtrArray *tables;
	GHashTable *files;    /* symbol tables, by object */
	GHashTable *versions; /* the same, by pf_elf_version */
	GHashTable *jits;     /* by pid */
	struct {
		PfObject *object;
		PfSymbolTable *table;
	} recent[RECENT];
};

static void free_jit(void *data)
{
	Jit *jit = data;

	pf_symbol_table_free(jit->table);
	pf_perf_map_clear(&jit->map);
	g_free(jit);
}

PfSymbols *pf_symbols_new(bool from_disk)
{
	PfSymbols *symbols = g_new0(PfSymbols, 1);

	symbols->from_disk = from_disk;
	symbols->roots = pf_roots_new();
	symbols->tables = g_ptr_array_new_with_free_func((GDestroyNotify)pf_symbol_table_free);
	symbols->files = pf_object_table_new(NULL);
	symbols->versions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	symbols->jits = g_hash_table_new_full(NULL, NULL, NULL, free_jit);
	symbols->lines = pf_lines_new(symbols);
	return symbols;
}

void pf_symbols_free(PfSymbols *symbols)
{
	for (size_t i = 0; i < RECENT; i++)
		pf_object_unref(symbols->recent[i].object);
	pf_lines_free(symbols->lines);
	pf_roots_free(symbols->roots);
	g_hash_table_unref(symbols->files);
	g_hash_table_unref(symbols->versions);
	g_ptr_array_unref(symbols->tables);
	g_hash_table_unref(symbols->jits);
	g_free(symbols);
}

void pf_symbols_set_capture(PfSymbols *symbols, const PfSummary *summary)
{
	GHashTableIter iter;
	void *jit;

	symbols->jit_span = (PfWallSpan){ summary->subject.process_wall_ns, INT64_MAX };
	if (summary->run.state == PF_STATE_EXITED)
		symbols->jit_span.until_ns =
			summary->subject.started_wall_ns + summary->run.duration_ns + PF_SECOND;
	g_hash_table_iter_init(&iter, symbols->jits);
	while (g_hash_table_iter_next(&iter, NULL, &jit))
		((Jit *)jit)->map.next_try_us = 0;
}

void pf_symbols_hold_root(PfSymbols *symbols, uint32_t pid)
{
	pf_roots_hold(symbols->roots, pid);
}

static PfSymbolTable *load_file(PfSymbols *symbols, const PfObject *file, uint32_t pid)
{
	g_autoptr(PfElf) elf =
		symbols->from_disk ? pf_find_mapped_file(symbols->roots, file, pid) : NULL;
	const char *version = elf ? pf_elf_version(elf) : "none";
	PfSymbolTable *table = g_hash_table_lookup(symbols->versions, version);

	if (table)
		return table;

	table = pf_symbol_table_new();
	g_ptr_array_add(symbols->tables, table);
	/* A saved recording's tables are filled later, each with its own names. */
	if (symbols->from_disk)
		g_hash_table_insert(symbols->versions, g_strdup(version), table);
	if (elf)
		pf_add_elf_names(table, pf_elf_symtab(elf));
	return table;
}

static bool is_of_file(const PfObject *object)
{
	return object && (object->type == PF_OBJECT_FILE || object->type == PF_OBJECT_BSS);
}

/* A file and its .bss have the same names. */
static PfObject *new_file_key(const PfObject *object)
{
	return pf_object_new(PF_OBJECT_FILE, object->name, object->build_id, object->inode,
			     object->mapped_wall_ns);
}

PfSymbolTable *pf_symbols_of_file(PfSymbols *symbols, PfObject *object, uint32_t pid)
{
	if (!is_of_file(object))
		return NULL;

	const size_t index = object->hash % RECENT;

	if (symbols->recent[index].object == object)
		return symbols->recent[index].table;

	g_autoptr(PfObject) file = new_file_key(object);
	PfSymbolTable *table = g_hash_table_lookup(symbols->files, file);

	if (!table) {
		table = load_file(symbols, file, pid);
		g_hash_table_insert(symbols->files, g_steal_pointer(&file), table);
	}
	pf_object_unref(symbols->recent[index].object);
	symbols->recent[index].object = pf_object_ref(object);
	symbols->recent[index].table = table;
	return table;
}

bool pf_symbols_share(PfSymbols *symbols, const PfObject *object, PfObject *other)
{
	PfSymbolTable *table = pf_symbols_of_file(symbols, other, 0);

	if (!table || !is_of_file(object))
		return false;

	g_autoptr(PfObject) file = new_file_key(object);

	if (!g_hash_table_contains(symbols->files, file))
		g_hash_table_insert(symbols->files, g_steal_pointer(&file), table);
	return true;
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

PfSymbol *pf_symbols_in_file(PfSymbols *symbols, const PfPlace *place, uint32_t pid)
{
	PfSymbolTable *table = pf_symbols_of_file(symbols, place->object, pid);

	return table ? pf_symbol_table_find(table, place->offset) : NULL;
}

PfSymbol *pf_symbols_in_jit(PfSymbols *symbols, uint64_t address, uint32_t pid)
{
	Jit *jit = jit_of(symbols, pid);
	PfSymbol *symbol = pf_symbol_table_find(jit->table, address);

	if (symbol || !symbols->from_disk)
		return symbol;
	pf_perf_map_read(&jit->map, pid, &symbols->jit_span, jit->table);
	return pf_symbol_table_find(jit->table, address);
}

bool pf_may_be_generated(const PfPlace *place)
{
	const PfObject *object = place->object;

	return object && (object->type == PF_OBJECT_ANONYMOUS || object->type == PF_OBJECT_BSS ||
			  g_str_has_prefix(object->name, "/memfd:") ||
			  g_str_has_prefix(object->name, "/dev/zero"));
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
	return symbols->from_disk ? pf_find_mapped_file(symbols->roots, file, pid) : NULL;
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
