#include "daemon/kernel/proc/paging.h"

#include <string.h>

#include "daemon/base/clock.h"
#include "daemon/kernel/proc/machine.h"

void pf_swap_ins_read(PfSwapIns *swap_ins)
{
	const int64_t now_ns = pf_now_ns();
	g_autofree char *vmstat = pf_read_text("/proc/vmstat");
	const int64_t from_devices = pf_keyed_number(vmstat, "pswpin ");
	const int64_t count = from_devices + MAX(pf_keyed_number(vmstat, "zswpin "), 0) +
			      MAX(pf_keyed_number(vmstat, "swpin_zero "), 0);

	/* If the kernel does not count swap-ins, we must assume that one may have happened. */
	if (from_devices < 0 || count != swap_ins->count)
		swap_ins->changed_ns = pf_now_ns();
	swap_ins->count = count;
	swap_ins->read_ns = now_ns;
}

bool pf_swap_ins_between(int64_t from_ns, int64_t to_ns, void *data)
{
	PfSwapIns *swap_ins = data;

	/* Faults arrive in batches, so one reading serves many. */
	if (swap_ins->changed_ns < from_ns && swap_ins->read_ns < to_ns)
		pf_swap_ins_read(swap_ins);
	return swap_ins->changed_ns >= from_ns;
}

GHashTable *pf_thread_hugetlbfs_devices(uint32_t tid)
{
	GHashTable *devices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autofree char *path = g_strdup_printf("/proc/%u/mountinfo", tid);
	g_autofree char *text = pf_read_text(path);
	char *rest = text;

	/* id parent major:minor ... - type source options; a path has its spaces escaped. */
	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *type = strstr(line, " - ");

		if (!type || !g_str_has_prefix(type, " - hugetlbfs "))
			continue;

		g_auto(GStrv) fields = g_strsplit(line, " ", 4);

		g_hash_table_add(devices, g_strdup(fields[2]));
	}
	return devices;
}

bool pf_thread_has_userfaultfd(uint32_t tid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%u/fd", tid);
	g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);

	for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
		g_autofree char *link = g_build_filename(folder, name, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (g_strcmp0(target, "anon_inode:[userfaultfd]") == 0)
			return true;
	}
	return false;
}
