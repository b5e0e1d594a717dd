/* restless MODE: says "ready", then starts tasks without pause until it is killed. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	PAGES = 8,
	BEFORE_EXEC_US = 1500,
};

static void *touch_once(void *unused)
{
	const size_t bytes = (size_t)PAGES * PAGE;
	char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		abort();
	for (size_t at = 0; at < bytes; at += PAGE)
		((volatile char *)pages)[at] = 1;
	munmap(pages, bytes);
	return unused;
}

static void *touch_for_ever(void *unused)
{
	for (;;)
		touch_once(unused);
	return NULL;
}

static pthread_t start(void *(*work)(void *), void *data)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, data))
		abort();
	return thread;
}

static void *exec_again(void *program)
{
	usleep(BEFORE_EXEC_US);
	execl(program, program, "exec", "again", NULL);
	abort();
}

static void fork_one(void)
{
	if (fork() == 0) {
		touch_once(NULL);
		_exit(0);
	}
	wait(NULL);
}

static void start_two_threads(void)
{
	const pthread_t first = start(touch_once, NULL), second = start(touch_once, NULL);

	pthread_join(first, NULL);
	pthread_join(second, NULL);
}

int main(int argc, char **argv)
{
	if (argc < 2 || (argc == 2 && (puts("ready") < 0 || fflush(stdout))))
		return 2;
	while (strcmp(argv[1], "fork") == 0)
		fork_one();
	while (strcmp(argv[1], "threads") == 0)
		start_two_threads();
	if (strcmp(argv[1], "exec") != 0)
		return 2;
	start(touch_for_ever, NULL);
	start(exec_again, argv[0]);
	touch_for_ever(NULL);
}
