/* Mappings that come, go, move and grow, and code with known names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workload.h"

#define WRITABLE (PROT_READ | PROT_WRITE)

char big_table[256 * PAGE] __attribute__((aligned(PAGE)));

/* Page i * M modulo N, at byte i of it. */
static void shuffled(const Job *job)
{
	char *region = fresh(job->n, WRITABLE);

	gate();
	for (size_t i = 0; i < job->n; i++)
		region[i * job->m % job->n * PAGE + i] = 1;
}

/* Every Mth page of a file of N, which is not in the cache. */
static void evicted(const Job *job)
{
	const int fd = open(job->rest[0], O_RDONLY);

	must(fsync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0, "evict");

	char *region = map_file(fd, job->n, PROT_READ, MAP_SHARED);

	madvise(region, job->n * PAGE, MADV_RANDOM);
	gate();
	for (size_t i = 0; i < job->n; i += job->m)
		(void)((volatile char *)region)[i * PAGE];
}

static void copy_on_write(const Job *job)
{
	char *region = fresh(job->n, WRITABLE);

	touch_pages(region, job->n);
	gate();
	if (fork() == 0) {
		warm_up_code();
		touch_pages(region, job->n);
		_exit(0);
	}
	wait_for_children();
}

/* Each library in turn touches N pages, and is closed, so that the next takes its addresses. */
static void plugins(const Job *job)
{
	gate();
	for (char **path = job->rest; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);
		void (*run)(char *, size_t);

		must(library != NULL, "dlopen");
		*(void **)&run = dlsym(library, "plugin_run");
		run(fresh(job->n, WRITABLE), job->n);
		dlclose(library);
	}
}

static void first_caller(char *start, size_t pages)
{
	touch_pages(start, pages);
}

static void second_caller(char *start, size_t pages)
{
	touch_pages(start, pages);
}

static void two_callers(const Job *job)
{
	char *region = fresh(job->n + job->m, WRITABLE);

	gate();
	first_caller(region, job->n);
	second_caller(region + job->n * PAGE, job->m);
}

/* A file is mapped elsewhere, grown, moved over anonymous memory, and only then touched. */
static void moved(const Job *job)
{
	const int fd = memfd_create("moved", 0);
	char *old = mmap(NULL, PAGE, WRITABLE, MAP_SHARED, fd, PAGE);

	must(ftruncate(fd, (off_t)((job->n + 1) * PAGE)) == 0, "ftruncate");
	fresh(job->n, WRITABLE);
	gate();
	must(mremap(old, PAGE, job->n * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, REGION) == REGION,
	     "mremap");
	touch_pages(REGION, job->n);
}

static void unmapped(const Job *job __attribute__((unused)))
{
	munmap(map_file(memfd_create("gone", 0), 1, WRITABLE, MAP_SHARED), PAGE);
	touch_pages(REGION, 1);
}

static void grow_stack(size_t pages)
{
	char *low = __builtin_alloca((pages + 64) * PAGE);

	for (size_t i = pages; i-- > 0;)
		((volatile char *)low)[i * PAGE] = 1;
}

static void grow_heap(size_t pages)
{
	touch_pages((char *)sbrk((intptr_t)((pages + 1) * PAGE)) + PAGE, pages);
}

static void growth(const Job *job)
{
	gate();
	grow_stack(job->n);
	grow_heap(job->n);
	touch_pages(big_table, sizeof(big_table) / PAGE);
}

/* Generated code, named in a perf map, touches N pages. */
static void jit(const Job *job)
{
	static const uint8_t store[] = { 0xc6, 0x07, 0x01, 0xc3 }; /* movb $1,(%rdi); ret */
	void *code = mmap(NULL, PAGE, WRITABLE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *region = fresh(job->n, WRITABLE);
	void (*run)(char *);
	char path[64];

	memcpy(code, store, sizeof(store));
	must(snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid()) > 0, "snprintf");
	dprintf(creat(path, 0600), "%lx %zx JS:*hot loop.js:1\n", (unsigned long)code,
		sizeof(store));
	*(void **)&run = code;
	gate();
	for (size_t i = 0; i < job->n; i++)
		run(region + i * PAGE);
}

const Mode memory_modes[] = {
	{ "shuffled", shuffled },
	{ "evicted", evicted },
	{ "copy-on-write", copy_on_write },
	{ "plugins", plugins },
	{ "two-callers", two_callers },
	{ "moved", moved },
	{ "unmapped", unmapped },
	{ "growth", growth },
	{ "jit", jit },
	{ NULL, NULL },
};
