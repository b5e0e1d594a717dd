/* Debug files beside a program, where its owner decides what a name leads to. */
#pragma once

#include <elfutils/libdwfl.h>

/*
 * Returns a descriptor of the module's debug file, or -1. Unlike libdw's search, this opens only
 * regular files: a pipe would hang pfctl, and opening a device can have effects. `link` may be
 * NULL.
 */
int pf_open_debug_file_beside(Dwfl_Module *module, const char *path, const char *link,
			      GElf_Word crc, char **found_path);
