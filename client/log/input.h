/* Opens what -i names, which may be a pipe, as a descriptor that can be read at any offset. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	PF_INPUT_HEAD_SIZE = 16,
};

/* Judges an input by its first PF_INPUT_HEAD_SIZE bytes, or by fewer if it has no more. */
typedef bool (*PfHeadCheck)(const uint8_t *head, size_t size, GError **error);

/* How messages call it. Borrowed. */
const char *pf_input_name(const char *path);
/*
 * "-" is standard input. A pipe is copied whole into a file that has no name. `check` runs before
 * that, so that an endless stream of something else is refused at once. Returns -1 on failure.
 */
int pf_input_open(const char *path, PfHeadCheck check, GError **error);
/* Makes a file that has no name, to keep what messages call `name`. Returns -1 on failure. */
int pf_scratch_open(const char *name, GError **error);
