#include "daemon/kernel/cgroup.h"

#include <fcntl.h>
#include <mntent.h>
#include <sched.h>
#include <string.h>

#include "common/error.h"
#include "common/fd.h"
#include "daemon/kernel/machine.h"
#include "daemon/kernel/perf-open.h"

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

/* On a fresh cgroup2 mount only the root has perf's controller, and the others give ENOENT. */
static bool has_controller(int cgroup)
{
	const struct perf_event_attr attr = pf_perf_attr(PERF_COUNT_SW_DUMMY);
	pf_autofd int fd = pf_perf_open(&attr, cgroup, sched_getcpu(), -1, PERF_FLAG_PID_CGROUP);

	return fd >= 0 || errno != ENOENT;
}

int pf_cgroup_open(uint32_t pid, GError **error)
{
	g_auto(PfCgroup) own = pf_cgroup_find(pid, "perf_event");

	while (own.path && own.mount) {
		g_autofree char *folder = g_build_filename(own.mount, own.path, NULL);
		int cgroup = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		char *last = strrchr(own.path, '/');

		if (cgroup < 0 && !pf_check_file_limit(errno, error))
			return -1;
		if (cgroup >= 0 && has_controller(cgroup))
			return cgroup;
		pf_close(&cgroup);
		if (!last)
			break;
		*last = '\0';
	}
	pf_fail(error, PF_ERROR_UNSUPPORTED,
		"cannot find the cgroup of pid %u, which a scope is counted through; run 'mount -t "
		"cgroup2 none /sys/fs/cgroup'",
		pid);
	return -1;
}
