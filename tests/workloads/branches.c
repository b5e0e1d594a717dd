/* Faults under a known tree of calls: branches few | wide | deep. */
#include <string.h>
#include <sys/mman.h>

enum {
	PAGE = 4096,
	PAGES = 1 << 16,
};

static volatile char *next_page;
/* A store after each call keeps the compiler from turning the call into a jump. */
static volatile int returned;

#define FRAME static __attribute__((noipa)) void

FRAME touch(int pages)
{
	for (int i = 0; i < pages; i++, next_page += PAGE)
		*next_page = 1;
}

FRAME parse(void)
{
	touch(30);
	returned = 1;
}

FRAME render(void)
{
	touch(10);
	returned = 2;
}

// NOLINTBEGIN(misc-no-recursion): the recursion makes the stacks that are tested.
FRAME descend(int levels, int pages)
{
	if (levels)
		descend(levels - 1, pages);
	else
		touch(pages);
	returned = 3;
}

FRAME right(int levels);

/* With right(), makes 2 to the power of `levels` faults, each under a stack of its own. */
FRAME left(int levels)
{
	if (levels) {
		left(levels - 1);
		right(levels - 1);
	} else {
		touch(1);
	}
	returned = 4;
}

FRAME right(int levels)
{
	if (levels) {
		left(levels - 1);
		right(levels - 1);
	} else {
		touch(1);
	}
	returned = 5;
}
// NOLINTEND(misc-no-recursion)

int main(int argc, char **argv)
{
	const size_t size = (size_t)PAGES * PAGE;
	char *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (argc != 2 || region == MAP_FAILED)
		return 1;
	madvise(region, size, MADV_NOHUGEPAGE);
	next_page = region;
	if (strcmp(argv[1], "wide") == 0) {
		left(15);
	} else if (strcmp(argv[1], "deep") == 0) {
		descend(100, 20000);
	} else {
		/* The first call takes any fault on the code, which would add to the counts. */
		touch(0);
		parse();
		render();
		descend(600, 5);
	}
	return 0;
}
