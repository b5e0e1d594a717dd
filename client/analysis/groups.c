#include "client/analysis/groups.h"

#include <string.h>

#include "common/copy.h"
#include "common/error.h"

enum {
	MOST_REMEMBERED = 1 << 16,
};

static const char *const key_names[PF_KEY_COUNT] = {
	[PF_KEY_FILE] = "file",	    [PF_KEY_SYMBOL] = "symbol", [PF_KEY_PROCESS] = "process",
	[PF_KEY_THREAD] = "thread", [PF_KEY_KIND] = "kind",	[PF_KEY_STACK] = "stack",
};

/*
 * The parts of a fault that decide its row. Looking these up is quicker than building the row's key
 * as text each time. The struct must have no padding.
 */
typedef struct {
	const PfObject *data;
	const PfObject *code;
	uint64_t code_offset;
	PfStack *stack; /* held, so that its address is not reused */
	uint32_t pid;
	uint32_t tid;
	uint32_t space;
	uint32_t kind;
	char comm[PF_COMM_SIZE];
	char process[PF_COMM_SIZE];
} Traits;

struct PfGroups {
	PfGrouping grouping;
	unsigned used; /* a bit for each key */
	PfSymbols *symbols;
	GPtrArray *rows;
	GHashTable *by_key;
	GHashTable *by_traits;
	GHashTable *process_names; /* by pid, for faults that do not carry one */
	Traits recent;		   /* the previous fault's traits, used or not */
	PfGroup *recent_row;
	PfGroup total;
};

bool pf_grouping_parse(PfGrouping *grouping, const char *list, GError **error)
{
	g_auto(GStrv) words = g_strsplit(*list ? list : ",", ",", 0);

	for (char **word = words; *word; word++) {
		PfKey key = 0;

		while (key < PF_KEY_COUNT &&
		       g_ascii_strcasecmp(g_strstrip(*word), key_names[key]) != 0)
			key++;
		if (key == PF_KEY_COUNT)
			return pf_fail(
				error, PF_ERROR_USAGE,
				"--by takes file, symbol, process, thread, kind or stack, not '%s'",
				*word);
		if (!pf_grouping_has(grouping, key))
			grouping->keys[grouping->count++] = key;
	}
	return true;
}

bool pf_grouping_has(const PfGrouping *grouping, PfKey key)
{
	for (size_t i = 0; i < grouping->count; i++)
		if (grouping->keys[i] == key)
			return true;
	return false;
}

char *pf_grouping_name(const PfGrouping *grouping)
{
	const char *names[PF_KEY_COUNT + 1] = { NULL };

	for (size_t i = 0; i < grouping->count; i++)
		names[i] = key_names[grouping->keys[i]];
	return g_strjoinv(",", (char **)names);
}

static guint hash_traits(const void *data)
{
	const Traits *traits = data;
	const uint64_t mixed = ((uintptr_t)traits->data ^ (uintptr_t)traits->code << 3 ^
				(uintptr_t)traits->stack ^ traits->code_offset << 20 ^ traits->pid ^
				(uint64_t)traits->tid << 16 ^ traits->kind) *
			       UINT64_C(0x9e3779b97f4a7c15);

	return (guint)(mixed >> 32);
}

static gboolean equal_traits(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(Traits)) == 0;
}

static void free_traits(void *traits)
{
	pf_stack_unref(((Traits *)traits)->stack);
	g_free(traits);
}

static void free_row(void *data)
{
	PfGroup *row = data;

	g_free(row->key);
	g_strfreev(row->parts);
	g_free(row);
}

PfGroups *pf_groups_new(const PfGrouping *grouping, PfSymbols *symbols)
{
	PfGroups *groups = g_new0(PfGroups, 1);

	groups->grouping = *grouping;
	for (size_t i = 0; i < grouping->count; i++)
		groups->used |= 1U << grouping->keys[i];
	groups->symbols = symbols;
	groups->rows = g_ptr_array_new_with_free_func(free_row);
	groups->by_key = g_hash_table_new(g_str_hash, g_str_equal);
	groups->by_traits = g_hash_table_new_full(hash_traits, equal_traits, free_traits, NULL);
	groups->process_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return groups;
}

void pf_groups_free(PfGroups *groups)
{
	if (!groups)
		return;
	g_hash_table_unref(groups->by_key);
	g_hash_table_unref(groups->by_traits);
	g_hash_table_unref(groups->process_names);
	g_ptr_array_unref(groups->rows);
	g_free(groups);
}

static void spell_symbol(const PfGroups *groups, const PfFault *fault, GString *out)
{
	const char *name = pf_symbols_code(groups->symbols, &fault->code, fault->pid);
	const char *mapping = fault->code.object
				      ? pf_short_name(pf_object_mapping(fault->code.object))
				      : "[unknown]";

	if (!groups->grouping.by_object)
		pf_symbols_label(groups->symbols, &fault->code, fault->pid, out);
	else if (name)
		g_string_append_printf(out, "%s (%s)", name,
				       fault->kernel_mode ? "kernel" : mapping);
	else
		g_string_append_printf(out, "unnamed code in %s", mapping);
}

/*
 * Lists the frames from the outermost in. A fault that only ftrace saw has no stack, so its own
 * code is shown instead.
 */
static void spell_stack(const PfGroups *groups, const PfFault *fault, GString *out)
{
	for (uint32_t i = fault->stack ? fault->stack->depth : 1; i-- > 0;) {
		const size_t start = out->len;

		pf_symbols_label(groups->symbols,
				 fault->stack ? &fault->stack->frames[i] : &fault->code, fault->pid,
				 out);
		g_strdelimit(out->str + start, ";", ':');
		if (i)
			g_string_append_c(out, ';');
	}
}

/*
 * Older logs do not record the process's name. It is then taken from the latest fault of the first
 * thread, or else from the process's earliest fault.
 */
static const char *process_name(PfGroups *groups, const PfFault *fault)
{
	void *pid = GUINT_TO_POINTER(fault->pid);

	if (*fault->process)
		return fault->process;
	if (!fault->pid)
		return fault->comm;
	if (fault->tid == fault->pid || !g_hash_table_contains(groups->process_names, pid))
		g_hash_table_insert(groups->process_names, pid, g_strdup(fault->comm));
	return g_hash_table_lookup(groups->process_names, pid);
}

static char *spell(PfGroups *groups, PfKey key, const PfFault *fault)
{
	GString *out = g_string_new(NULL);

	if (key == PF_KEY_FILE) {
		g_string_append(out, fault->data.object ? pf_object_mapping(fault->data.object)
							: "[unmapped]");
	} else if (key == PF_KEY_SYMBOL) {
		spell_symbol(groups, fault, out);
	} else if (key == PF_KEY_STACK) {
		spell_stack(groups, fault, out);
	} else if (key == PF_KEY_KIND) {
		g_string_append(out, pf_kind_name(fault->kind));
	} else {
		g_string_append(out,
				key == PF_KEY_THREAD ? fault->comm : process_name(groups, fault));
		if (!groups->grouping.without_ids)
			g_string_append_printf(out, " (%u)",
					       key == PF_KEY_THREAD ? fault->tid : fault->pid);
	}
	return g_string_free(out, FALSE);
}

static PfGroup *row_by_key(PfGroups *groups, const PfFault *fault)
{
	g_auto(GStrv) parts = g_new0(char *, groups->grouping.count + 1);

	for (size_t i = 0; i < groups->grouping.count; i++)
		parts[i] = spell(groups, groups->grouping.keys[i], fault);

	g_autofree char *key = g_strjoinv(" | ", parts);
	PfGroup *row = g_hash_table_lookup(groups->by_key, key);

	if (!row) {
		row = g_new(PfGroup, 1);
		*row = (PfGroup){ .key = g_steal_pointer(&key), .parts = g_steal_pointer(&parts) };
		g_hash_table_insert(groups->by_key, row->key, row);
		g_ptr_array_add(groups->rows, row);
	}
	return row;
}

static Traits traits_of(unsigned used, const PfFault *fault)
{
	Traits traits = { .data = used & 1U << PF_KEY_FILE ? fault->data.object : NULL,
			  .stack = used & 1U << PF_KEY_STACK ? fault->stack : NULL,
			  .kind = used & 1U << PF_KEY_KIND ? fault->kind : 0 };

	if (used & (1U << PF_KEY_SYMBOL | 1U << PF_KEY_STACK)) {
		traits.code = fault->code.object;
		traits.code_offset = fault->code.offset;
		/* Each process has its own names for the code that it generates. */
		traits.pid = fault->pid;
	}
	if (used & (1U << PF_KEY_PROCESS | 1U << PF_KEY_THREAD)) {
		traits.pid = fault->pid;
		traits.tid = fault->tid;
		traits.space = fault->space;
		memcpy(traits.comm, fault->comm, sizeof(traits.comm));
		memcpy(traits.process, fault->process, sizeof(traits.process));
	}
	return traits;
}

static bool has_traits(const PfFault *fault, const Traits *traits)
{
	return fault->code.offset == traits->code_offset && fault->data.object == traits->data &&
	       fault->code.object == traits->code && fault->stack == traits->stack &&
	       fault->pid == traits->pid && fault->tid == traits->tid &&
	       fault->space == traits->space && fault->kind == traits->kind &&
	       memcmp(fault->comm, traits->comm, sizeof(traits->comm)) == 0 &&
	       memcmp(fault->process, traits->process, sizeof(traits->process)) == 0;
}

static PfGroup *row_by_traits(PfGroups *groups, const PfFault *fault)
{
	const Traits traits = traits_of(groups->used, fault);
	PfGroup *row = g_hash_table_lookup(groups->by_traits, &traits);

	if (!row) {
		if (g_hash_table_size(groups->by_traits) == MOST_REMEMBERED)
			g_hash_table_remove_all(groups->by_traits);
		if (traits.stack)
			g_rc_box_acquire(traits.stack);
		row = row_by_key(groups, fault);
		g_hash_table_insert(groups->by_traits, pf_memdup(&traits, sizeof(traits)), row);
	}
	return row;
}

static void add_to_row(PfGroup *row, const PfFault *fault)
{
	row->faults++;
	row->major += fault->outcome == PF_OUTCOME_MAJOR;
	if (fault->latency_ns >= 0 &&
	    !__builtin_add_overflow(row->latency_ns, fault->latency_ns, &row->latency_ns))
		row->timed++;
}

void pf_groups_add_to_all(const PfFault *fault, PfGroups *const *all, size_t count)
{
	if (!pf_is_reported(fault))
		return;
	/* A loop makes many alike faults in a row, so try the previous fault's row first. */
	if (!all[0]->recent_row || !has_traits(fault, &all[0]->recent)) {
		all[0]->recent = traits_of(~0U, fault);
		for (size_t i = 0; i < count; i++)
			all[i]->recent_row = row_by_traits(all[i], fault);
	}
	for (size_t i = 0; i < count; i++) {
		add_to_row(all[i]->recent_row, fault);
		add_to_row(&all[i]->total, fault);
	}
}

void pf_groups_add(const PfFault *fault, void *data)
{
	PfGroups *groups = data;

	pf_groups_add_to_all(fault, &groups, 1);
}

static int largest_first(const void *a, const void *b)
{
	const PfGroup *x = *(PfGroup *const *)a, *y = *(PfGroup *const *)b;

	if (x->faults != y->faults)
		return x->faults > y->faults ? -1 : 1;
	return strcmp(x->key, y->key);
}

const GPtrArray *pf_groups_rows(PfGroups *groups)
{
	g_ptr_array_sort(groups->rows, largest_first);
	return groups->rows;
}

const PfGroup *pf_groups_find(const PfGroups *groups, const char *key)
{
	return g_hash_table_lookup(groups->by_key, key);
}

const PfGroup *pf_groups_total(const PfGroups *groups)
{
	return &groups->total;
}
