/* The fields of arm64's instructions. Each instruction is one little-endian word. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
	PF_ARM64_BYTES = 4,
};

static inline uint32_t pf_arm64_word(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	return GUINT32_FROM_LE(word);
}

static inline uint32_t pf_arm64_field(uint32_t word, unsigned lowest, unsigned bits)
{
	return word >> lowest & ((1U << bits) - 1);
}

static inline int64_t pf_arm64_signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
	const int64_t sign = INT64_C(1) << (bits - 1);

	return (pf_arm64_field(word, lowest, bits) ^ sign) - sign;
}

/* The address that an adr computes, or the start of the 4 KiB that an adrp does. */
static inline uint64_t pf_arm64_named_address(uint32_t word, uint64_t address)
{
	const uint64_t distance =
		(uint64_t)pf_arm64_signed_field(word, 5, 19) << 2 | pf_arm64_field(word, 29, 2);

	return word >> 31 ? ((address >> 12) + distance) << 12 : address + distance;
}
