#include "daemon/kernel/proc/cgroup.h"

#include <mntent.h>
#include <string.h>

#include "daemon/kernel/proc/machine.h"

/* Lines are "ID:CONTROLLERS:PATH". The controller is on cgroup2 unless an old hierarchy has it. */
static char *path_of(uint32_t pid, const char *controller, bool *unified)
{
	g_autofree char *file = g_strdup_printf("/proc/%u/cgroup", pid);
	g_autofree char *text = pf_read_text(file);
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 0);
	g_autofree char *path = NULL;

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_strv_length(fields) < 3)
			continue;
		*unified = !strstr(fields[1], controller);
		if (!*unified)
			return g_strdup(fields[2]);
		if (!*fields[1] && !path)
			path = g_strdup(fields[2]);
	}
	return g_steal_pointer(&path);
}

static char *find_mount(const char *controller, bool unified)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char strings[8192], *folder = NULL;
	struct mntent entry;

	while (mounts && !folder && getmntent_r(mounts, &entry, strings, sizeof(strings)))
		if (unified ? strcmp(entry.mnt_type, "cgroup2") == 0
			    : strcmp(entry.mnt_type, "cgroup") == 0 &&
				      hasmntopt(&entry, controller))
			folder = g_strdup(entry.mnt_dir);
	if (mounts)
		endmntent(mounts);
	return folder;
}

PfCgroup pf_cgroup_find(uint32_t pid, const char *controller)
{
	PfCgroup cgroup = { .unified = true };

	cgroup.path = path_of(pid, controller, &cgroup.unified);
	cgroup.mount = find_mount(controller, cgroup.unified);
	return cgroup;
}

void pf_cgroup_clear(PfCgroup *cgroup)
{
	g_free(g_steal_pointer(&cgroup->mount));
	g_free(g_steal_pointer(&cgroup->path));
}
