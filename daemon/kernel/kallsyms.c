#include "daemon/kernel/kallsyms.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/kernel/clock.h"
#include "daemon/kernel/machine.h"

typedef struct {
	uint64_t address;
	const char *name;
} Symbol;

/* Past this, an address is more likely in code that kallsyms did not list when it was read. */
#define LONGEST_FUNCTION (128 * PF_KIB)

static struct {
	GMutex lock;
	GThread *loader;
	GArray *symbols; /* by address */
	GStringChunk *names;
	char *modules; /* as they were loaded then */
	int64_t checked_ns;
} table;

struct PfKernelCache {
	GHashTable *entries; /* Entry by address */
	const struct Entry *recent;
};

typedef struct Entry {
	uint64_t address;
	uint64_t offset;
	PfObject *function;
} Entry;

static int by_address(const void *a, const void *b)
{
	const Symbol *x = a, *y = b;

	return (x->address > y->address) - (x->address < y->address);
}

/* Names and addresses only: the use counts between them change all the time. */
static char *list_modules(void)
{
	g_autofree char *text = pf_read_text("/proc/modules");
	GString *list = g_string_new(NULL);
	char *rest = text;

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (strstr(line, " 0x"))
			g_string_append_printf(list, "%.*s%s", (int)strcspn(line, " "), line,
					       strstr(line, " 0x"));
	return g_string_free(list, FALSE);
}

static void drop(void)
{
	if (!table.symbols)
		return;
	g_array_unref(g_steal_pointer(&table.symbols));
	g_string_chunk_free(table.names);
	g_free(table.modules);
}

static void load(void)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	bool sorted = true;
	uint64_t last = 0;
	char line[1024];

	drop();
	table.symbols = g_array_new(FALSE, FALSE, sizeof(Symbol));
	table.names = g_string_chunk_new(1 << 16);
	table.modules = list_modules();
	table.checked_ns = pf_now_ns();
	while (file && fgets_unlocked(line, sizeof(line), file)) {
		char *at = NULL;
		Symbol symbol = { strtoull(line, &at, 16), NULL };

		if (strlen(at) < 4 || !strchr("tTwW", at[1]) || g_str_has_prefix(at + 3, "__pfx_"))
			continue;
		symbol.name = g_string_chunk_insert_len(table.names, at + 3,
							(gssize)strcspn(at + 3, "\t\n"));
		sorted &= symbol.address >= last;
		last = symbol.address;
		g_array_append_val(table.symbols, symbol);
	}
	if (file)
		(void)fclose(file);
	if (!sorted)
		g_array_sort(table.symbols, by_address);
}

/* Returns with the lock held. */
static void lock_loaded(void)
{
	g_mutex_lock(&table.lock);
	if (!table.symbols)
		load();
}

static void *preload(void *unused G_GNUC_UNUSED)
{
	lock_loaded();
	g_mutex_unlock(&table.lock);
	return NULL;
}

void pf_kallsyms_preload(void)
{
	table.loader = g_thread_new("kallsyms", preload, NULL);
}

void pf_kallsyms_unload(void)
{
	if (table.loader)
		g_thread_join(g_steal_pointer(&table.loader));
	drop();
}

bool pf_kallsyms_usable(void)
{
	lock_loaded();

	const guint count = table.symbols->len;
	const bool usable = count && g_array_index(table.symbols, Symbol, count - 1).address;

	g_mutex_unlock(&table.lock);
	return usable;
}

static void reload_if_modules_changed(void)
{
	if (pf_now_ns() - table.checked_ns < PF_SECOND)
		return;

	g_autofree char *modules = list_modules();

	table.checked_ns = pf_now_ns();
	if (strcmp(modules, table.modules) != 0)
		load();
}

char **pf_kallsyms_names(void)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	lock_loaded();
	reload_if_modules_changed();
	for (guint i = 0; i < table.symbols->len; i++)
		g_strv_builder_add(names, g_array_index(table.symbols, Symbol, i).name);
	g_mutex_unlock(&table.lock);
	return g_strv_builder_end(names);
}

static const Symbol *find(uint64_t address)
{
	const Symbol *symbols = (const Symbol *)(void *)table.symbols->data;
	size_t low = 0, high = table.symbols->len;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || !symbols[low - 1].address ||
	    address - symbols[low - 1].address > LONGEST_FUNCTION)
		return NULL;
	return &symbols[low - 1];
}

static Entry *resolve(uint64_t address)
{
	Entry *entry = g_new0(Entry, 1);

	lock_loaded();
	reload_if_modules_changed();

	const Symbol *symbol = find(address);

	entry->address = address;
	entry->offset = symbol ? address - symbol->address : 0;
	entry->function = pf_object_new_named(PF_OBJECT_KERNEL, symbol ? symbol->name : "");
	g_mutex_unlock(&table.lock);
	return entry;
}

static void free_entry(void *data)
{
	Entry *entry = data;

	pf_object_unref(entry->function);
	g_free(entry);
}

PfKernelCache *pf_kernel_cache_new(void)
{
	PfKernelCache *cache = g_new0(PfKernelCache, 1);

	cache->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_entry, NULL);
	return cache;
}

void pf_kernel_cache_free(PfKernelCache *cache)
{
	if (!cache)
		return;
	g_hash_table_unref(cache->entries);
	g_free(cache);
}

PfObject *pf_kernel_cache_lookup(uint64_t address, uint64_t *offset, void *data)
{
	PfKernelCache *cache = data;

	if (!cache->recent || cache->recent->address != address) {
		Entry *entry = g_hash_table_lookup(cache->entries, &address);

		if (!entry) {
			entry = resolve(address);
			g_hash_table_add(cache->entries, entry);
		}
		cache->recent = entry;
	}
	*offset = cache->recent->offset;
	return cache->recent->function;
}
