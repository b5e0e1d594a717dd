/* Faults counted by file, symbol, process, thread, kind or stack, or by several of those. */
#pragma once

#include "client/symbols/symbols.h"

typedef enum {
	PF_KEY_FILE,
	PF_KEY_SYMBOL,
	PF_KEY_PROCESS,
	PF_KEY_THREAD,
	PF_KEY_KIND,
	PF_KEY_STACK,
	PF_KEY_COUNT,
} PfKey;

typedef struct {
	PfKey keys[PF_KEY_COUNT];
	size_t count;
	bool without_ids; /* processes and threads by name alone, as two runs can be compared */
	bool by_object;	  /* symbols with their file, and a file's unnamed code as one */
} PfGrouping;

typedef struct {
	char *key; /* the parts, joined; not escaped */
	char **parts;
	int64_t faults;
	int64_t major;
	int64_t timed; /* faults with a latency, and their sum */
	int64_t latency_ns;
} PfGroup;

typedef struct PfGroups PfGroups;

bool pf_grouping_parse(PfGrouping *grouping, const char *list, GError **error);
bool pf_grouping_has(const PfGrouping *grouping, PfKey key);
/* "file,symbol" */
char *pf_grouping_name(const PfGrouping *grouping);

PfGroups *pf_groups_new(const PfGrouping *grouping, PfSymbols *symbols);
void pf_groups_free(PfGroups *groups);
/* A PfFaultFunc. */
void pf_groups_add(const PfFault *fault, void *data);
/* Quicker, for groups that always get the same faults. */
void pf_groups_add_to_all(const PfFault *fault, PfGroups *const *all, size_t count);
/* PfGroup, largest first. Borrowed. */
const GPtrArray *pf_groups_rows(PfGroups *groups);
const PfGroup *pf_groups_find(const PfGroups *groups, const char *key);
/* Over all rows; it has no key. */
const PfGroup *pf_groups_total(const PfGroups *groups);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfGroups, pf_groups_free)
