#include "client/advice/by-file.h"

void *pf_by_file_find(const PfByFile *files, const PfObject *file)
{
	return files->by_path && file ? g_hash_table_lookup(files->by_path, file->name) : NULL;
}

void *pf_by_file_get(PfByFile *files, const PfObject *file, size_t size)
{
	void *entry = pf_by_file_find(files, file);

	if (entry)
		return entry;
	if (!files->by_path)
		*files = (PfByFile){ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				     g_ptr_array_new_with_free_func(g_free) };
	entry = g_malloc0(size);
	g_hash_table_insert(files->by_path, g_strdup(file->name), entry);
	g_ptr_array_add(files->entries, entry);
	return entry;
}

void pf_by_file_each(const PfByFile *files, GFunc each, void *data)
{
	if (files->entries)
		g_ptr_array_foreach(files->entries, each, data);
}

void pf_by_file_clear(PfByFile *files, GDestroyNotify clear_entry)
{
	for (guint i = 0; clear_entry && files->entries && i < files->entries->len; i++)
		clear_entry(files->entries->pdata[i]);
	g_clear_pointer(&files->by_path, g_hash_table_unref);
	g_clear_pointer(&files->entries, g_ptr_array_unref);
}
