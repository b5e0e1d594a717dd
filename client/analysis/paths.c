#include "client/analysis/paths.h"

#include <stdbool.h>
#include <string.h>

/* Returns the last `parts` parts of the path, from the slash on, or NULL if it has fewer. */
static const char *ending(const char *path, unsigned parts)
{
	for (const char *at = path + strlen(path); at > path;)
		if (*--at == '/' && --parts == 0)
			return at;
	return NULL;
}

static GHashTable *only_in(GHashTable *paths, GHashTable *others)
{
	GHashTable *only = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter iter;
	void *path;

	g_hash_table_iter_init(&iter, paths);
	while (g_hash_table_iter_next(&iter, &path, NULL))
		if (!g_hash_table_contains(others, path))
			g_hash_table_add(only, path);
	return only;
}

/* Returns a table from each ending to its path, or to NULL if several paths end so. */
static GHashTable *by_ending(GHashTable *paths, unsigned parts)
{
	GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter iter;
	void *path;

	g_hash_table_iter_init(&iter, paths);
	while (g_hash_table_iter_next(&iter, &path, NULL)) {
		const char *end = ending(path, parts);

		if (end)
			g_hash_table_insert(table, (char *)end,
					    g_hash_table_contains(table, end) ? NULL : path);
	}
	return table;
}

/* Matches the paths that this many parts tell apart. Returns whether more parts could help. */
static bool match_endings(GHashTable *matches, GHashTable *before, GHashTable *after,
			  unsigned parts)
{
	g_autoptr(GHashTable) old_endings = by_ending(before, parts);
	g_autoptr(GHashTable) new_endings = by_ending(after, parts);
	GHashTableIter iter;
	void *end, *old_path, *new_path;
	bool is_ambiguous = false;

	g_hash_table_iter_init(&iter, old_endings);
	while (g_hash_table_iter_next(&iter, &end, &old_path)) {
		if (!g_hash_table_lookup_extended(new_endings, end, NULL, &new_path))
			continue;
		if (old_path && new_path) {
			g_hash_table_insert(matches, old_path, new_path);
			g_hash_table_remove(before, old_path);
			g_hash_table_remove(after, new_path);
		} else {
			is_ambiguous = true;
		}
	}
	return is_ambiguous;
}

GHashTable *pf_match_paths(GHashTable *before, GHashTable *after)
{
	GHashTable *matches = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) gone = only_in(before, after);
	g_autoptr(GHashTable) added = only_in(after, before);
	unsigned parts = 1;

	while (match_endings(matches, gone, added, parts))
		parts++;
	return matches;
}
