/* Runs a fuzz target once on each file named. */
#include <glib.h>
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		g_autofree char *data = NULL;
		gsize size = 0;

		if (!g_file_get_contents(argv[i], &data, &size, NULL))
			return 1;
		LLVMFuzzerTestOneInput((const uint8_t *)data, size);
	}
	return printf("replayed %d\n", argc - 1) < 0;
}
