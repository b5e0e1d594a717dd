/* workload [--gate] MODE [N [M [ARG...]]] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "workload.h"

static bool gated;

static void say_and_wait(const char *word, size_t length)
{
	char byte;

	if (gated)
		must(write(STDOUT_FILENO, word, length) > 0 && read(STDIN_FILENO, &byte, 1) >= 0,
		     "gate");
}

void gate(void)
{
	say_and_wait("ready\n", 6);
}

char *map_file(int fd, size_t pages, int prot, int flags)
{
	must(mmap(REGION, (pages ? pages : 1) * PAGE, prot, flags | MAP_FIXED, fd, 0) == REGION,
	     "mmap");
	return REGION;
}

char *fresh(size_t pages, int prot)
{
	char *region = map_file(-1, pages, prot, MAP_PRIVATE | MAP_ANONYMOUS);

	madvise(region, pages * PAGE, MADV_NOHUGEPAGE);
	return region;
}

void touch_pages(char *start, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		((volatile char *)start)[i * PAGE] = 1;
}

void wait_for_children(void)
{
	for (int status; wait(&status) > 0;)
		must(status == 0, "child");
}

int main(int argc, char **argv)
{
	const Mode *const tables[] = { cause_modes, task_modes, memory_modes, scope_modes };
	char **end = argv + argc;
	Job job = { 0 };

	gated = argc > 1 && strcmp(argv[1], "--gate") == 0;
	argv += 1 + gated;
	must(argv < end, "no mode");

	const char *name = *argv++;

	job.n = argv < end ? strtoul(*argv++, NULL, 10) : 0;
	job.m = argv < end ? strtoul(*argv++, NULL, 10) : 0;
	job.rest = argv;
	for (size_t t = 0; t < sizeof(tables) / sizeof(const Mode *); t++) {
		for (const Mode *mode = tables[t]; mode->name; mode++) {
			if (strcmp(mode->name, name) == 0) {
				mode->run(&job);
				say_and_wait("done\n", 5);
				return 0;
			}
		}
	}
	must(false, "no such mode");
}
