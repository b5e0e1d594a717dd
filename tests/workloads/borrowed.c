/* Takes faults in code that has no symbol of the program's: the vDSO, and a PLT stub. */
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	PAGES = 100,
};

/* The linker puts the stubs right behind this function, and main on a later page. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern char _init[];

__attribute__((aligned(PAGE))) int main(void)
{
	char *pages = mmap(NULL, (size_t)PAGES * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	/* The coarse clock never needs a system call, so the vDSO itself writes the result. */
	for (size_t i = 0; i < PAGES; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, (void *)(pages + i * PAGE));
	for (size_t i = 0; i < PAGES; i++) {
		madvise(_init - (uintptr_t)_init % PAGE, PAGE, MADV_DONTNEED);
		getppid();
	}
	return 0;
}
