/*
 * Preloaded into pfdiffd, it makes the Nth call into the kernel fail while a capture arms. N is in
 * the file $PFDIFF_FAIL_AT, which is removed once the failure has been injected.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))

static atomic_long steps_left;
static __thread bool looked, arming;

static long read_step(const char *path)
{
	char text[16] = "";
	const int fd = REAL(open)(path, O_RDONLY);
	const bool ok = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;

	close(fd);
	return ok ? strtol(text, NULL, 10) : 0;
}

static bool fails(int code)
{
	const char *path = getenv("PFDIFF_FAIL_AT");
	char name[16] = "";

	if (path && !looked) {
		looked = true;
		prctl(PR_GET_NAME, name);
		if (strcmp(name, "capture") == 0)
			steps_left = read_step(path);
		arming = strcmp(name, "capture") == 0 || strcmp(name, "instance") == 0;
	}
	if (!path || !arming || --steps_left != 0)
		return false;
	unlink(path);
	errno = code;
	return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
int open(const char *path, int flags, ...)
{
	va_list args;

	va_start(args, flags);
	const mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
	va_end(args);
	return fails(EMFILE) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode)
{
	return fails(ENOMEM) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

ssize_t write(int fd, const void *data, size_t size)
{
	return fails(ENOMEM) ? -1 : REAL(write)(fd, data, size);
}

void *mmap(void *address, size_t size, int prot, int flags, int fd, off_t offset)
{
	return fd >= 0 && fails(ENOMEM) ? MAP_FAILED
					: REAL(mmap)(address, size, prot, flags, fd, offset);
}

long syscall(long number, ...)
{
	va_list args;
	long word[6];

	va_start(args, number);
	for (size_t i = 0; i < 6; i++)
		word[i] = va_arg(args, long);
	va_end(args);
	if (number == SYS_perf_event_open && fails(ENOMEM))
		return -1;
	return REAL(syscall)(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

/* A capture's first poll is the end of its arming. */
int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	arming = false;
	return REAL(poll)(fds, count, timeout);
}

/* The same calls, as programs built with large-file support name them. */
__typeof__(open64) open64 __attribute__((alias("open")));
__typeof__(mmap64) mmap64 __attribute__((alias("mmap")));
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
