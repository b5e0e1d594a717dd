/* Writes a small arm64 program, so that its readers can be tested with no cross compiler. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Addresses are equal to offsets in the file. */
enum {
	ARM64_PLT = 0x400, /* 64 bytes */
	ARM64_TEXT = 0x1000,
	ARM64_FUNCTION_BYTES = 0x100, /* function N starts N times this far into the text */
	ARM64_FILE_BYTES = 0x3000,
};

/* It has no symbol. With no `rules`, it has no entry in .eh_frame either. */
typedef struct {
	const char *rules; /* DWARF's instructions, none of them with a byte of 0 */
	uint32_t code[12]; /* up to the first 0; with none, the function fills its room */
} Arm64Function;

static inline uint64_t arm64_function(size_t index)
{
	return ARM64_TEXT + index * ARM64_FUNCTION_BYTES;
}

/* Returns a descriptor of the file, which the caller closes. */
int arm64_file(const Arm64Function *functions, size_t count);
