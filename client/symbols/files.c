#include "client/symbols/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/fd.h"
#include "common/units.h"

enum {
	MOST_ROOTS = 64,
};

typedef struct {
	int root;
	/* Holding the namespace keeps its mounts alive after its last process has exited. */
	int namespace;
	ino_t namespace_inode;
} Root;

struct PfRoots {
	Root held[MOST_ROOTS];
	size_t count;
};

PfRoots *pf_roots_new(void)
{
	return g_new0(PfRoots, 1);
}

void pf_roots_free(PfRoots *roots)
{
	for (size_t i = 0; i < roots->count; i++) {
		pf_close(&roots->held[i].root);
		pf_close(&roots->held[i].namespace);
	}
	g_free(roots);
}

void pf_roots_hold(PfRoots *roots, uint32_t pid)
{
	g_autofree char *root = g_strdup_printf("/proc/%u/root", pid);
	g_autofree char *namespace = g_strdup_printf("/proc/%u/ns/mnt", pid);
	struct stat theirs, ours;

	if (roots->count == MOST_ROOTS || stat(namespace, &theirs) < 0 ||
	    stat("/proc/self/ns/mnt", &ours) < 0 || theirs.st_ino == ours.st_ino)
		return;
	for (size_t i = 0; i < roots->count; i++)
		if (roots->held[i].namespace_inode == theirs.st_ino)
			return;
	roots->held[roots->count++] =
		(Root){ open(root, O_PATH | O_CLOEXEC), open(namespace, O_RDONLY | O_CLOEXEC),
			theirs.st_ino };
}

int pf_open_regular(const char *path)
{
	pf_autofd int handle = open(path, O_PATH | O_CLOEXEC);
	g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", handle);
	struct stat info;

	if (handle < 0 || fstat(handle, &info) < 0 || !S_ISREG(info.st_mode))
		return -1;
	return open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The inode that the kernel reports for a mapping of the file, or 0. */
static uint64_t inode_when_mapped(int fd)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);

	if (page == MAP_FAILED)
		return 0;

	g_autofree char *start = g_strdup_printf("\n%08" PRIxPTR "-", (uintptr_t)page);
	g_autofree char *maps = NULL;
	const char *field = g_file_get_contents("/proc/self/maps", &maps, NULL, NULL)
				    ? strstr(maps, start)
				    : NULL;

	munmap(page, 1);
	/* The range, the protection, the offset and the device come first. */
	for (int i = 0; field && i < 4; i++)
		field = strchr(field + 1, ' ');
	return field ? g_ascii_strtoull(field, NULL, 10) : 0;
}

/*
 * On overlayfs, older kernels report the inode of the layer below. stat gives another number for a
 * file that was copied up, and with the xino option it puts the layer into the high bits.
 */
static bool has_inode(int fd, const struct stat *info, uint64_t inode)
{
	struct statfs system;

	if (info->st_ino == inode)
		return true;
	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
	       ((uint32_t)info->st_ino == inode || inode_when_mapped(fd) == inode);
}

/*
 * The inode of a mapped file cannot be reused, and any later change to the file moves its ctime.
 * Deleting the file moves its ctime too, so for a deleted file only the time of the last write can
 * be checked.
 */
static bool is_unchanged(int fd, const PfObject *object)
{
	struct stat info;

	if (fstat(fd, &info) < 0)
		return false;

	const struct timespec changed = info.st_nlink ? info.st_ctim : info.st_mtim;

	return changed.tv_sec <= object->mapped_wall_ns / PF_SECOND &&
	       MAX(changed.tv_sec, 0) * PF_SECOND + changed.tv_nsec <= object->mapped_wall_ns &&
	       has_inode(fd, &info, object->inode);
}

static PfElf *try_path(const PfObject *object, const char *path, const char *debug_path)
{
	pf_autofd int fd = pf_open_regular(path);

	if (fd < 0 || (!*object->build_id && !is_unchanged(fd, object)))
		return NULL;

	g_autoptr(PfElf) elf = pf_elf_open(fd, debug_path);
	g_autofree char *build_id = elf ? pf_elf_build_id(elf) : NULL;

	if (*object->build_id && g_strcmp0(build_id, object->build_id) != 0)
		return NULL;
	return g_steal_pointer(&elf);
}

static PfElf *try_under(const PfObject *object, const char *root)
{
	g_autofree char *path = g_strconcat(root, object->name, NULL);

	return try_path(object, path, path);
}

/*
 * These links in /proc reach even a deleted file while the process lives. Only root may open those
 * other than "exe".
 */
static PfElf *try_mappings(const PfObject *object, uint32_t pid)
{
	g_autofree char *exe = g_strdup_printf("/proc/%u/exe", pid);
	g_autofree char *folder = g_strdup_printf("/proc/%u/map_files", pid);
	g_autoptr(GDir) links = g_dir_open(folder, 0, NULL);
	PfElf *elf = try_path(object, exe, object->name);

	for (const char *name; !elf && links && (name = g_dir_read_name(links));) {
		g_autofree char *link = g_build_filename(folder, name, NULL);
		g_autofree char *target = g_file_read_link(link, NULL);

		if (target && g_str_has_prefix(target, object->name))
			elf = try_path(object, link, object->name);
	}
	return elf;
}

PfElf *pf_find_mapped_file(PfRoots *roots, const PfObject *object, uint32_t pid)
{
	g_autofree char *own_root = g_strdup_printf("/proc/%u/root", pid);
	PfElf *elf = try_under(object, "");

	if (elf)
		return elf;
	pf_roots_hold(roots, pid);
	elf = try_under(object, own_root);
	for (size_t i = 0; !elf && i < roots->count; i++) {
		g_autofree char *root = g_strdup_printf("/proc/self/fd/%d", roots->held[i].root);

		elf = try_under(object, root);
	}
	return elf ? elf : try_mappings(object, pid);
}
