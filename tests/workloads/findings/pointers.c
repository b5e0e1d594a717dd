/* A constant table with PAGES pages of pointers, each of which the loader has to relocate. */
#include <stddef.h>

enum {
	PAGES = 800,
	COUNT = PAGES * 512,
};

int count_pointers(void);

static const char word[] = "word";
static volatile char scratch[8192];
__extension__ static const char *const table[COUNT] = { [0 ... COUNT - 1] = word };

int count_pointers(void)
{
	const char *const volatile *entries = table;
	int count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += entries[i] != NULL;
	/* A fault outside the file, which has this function on its stack. */
	scratch[sizeof(scratch) - 1] = 1;
	return count;
}
