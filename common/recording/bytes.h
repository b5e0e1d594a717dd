/* LEB128 numbers, strings and typed records: what a block is made of. See doc/recording.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
	PF_LONGEST_NUMBER = 10,
};

static inline uint64_t pf_zigzag(uint64_t difference)
{
	return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t pf_unzigzag(uint64_t number)
{
	return number >> 1 ^ (0 - (number & 1));
}

/* Needs room for PF_LONGEST_NUMBER bytes. Returns the end. */
static inline uint8_t *pf_write_number(uint8_t *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (uint8_t)(number | 0x80);
	*at++ = (uint8_t)number;
	return at;
}

static inline void pf_put_number(GByteArray *out, uint64_t number)
{
	uint8_t bytes[PF_LONGEST_NUMBER];

	g_byte_array_append(out, bytes, (guint)(pf_write_number(bytes, number) - bytes));
}

static inline void pf_put_string(GByteArray *out, const char *text)
{
	g_byte_array_append(out, (const guint8 *)text, (guint)strlen(text) + 1);
}

static inline void pf_put_record(GByteArray *out, uint32_t type, const void *data, size_t size)
{
	pf_put_number(out, type);
	pf_put_number(out, size);
	g_byte_array_append(out, data, (guint)size);
}

/* Reading past the end gives zeros and sets `overrun`, so that callers check once. */
typedef struct {
	const uint8_t *at;
	const uint8_t *end;
	bool overrun;
} PfCursor;

static inline uint64_t pf_get_number(PfCursor *cursor)
{
	uint64_t number = 0;

	if (G_LIKELY(cursor->at != cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	for (unsigned shift = 0; cursor->at != cursor->end && shift < 64; shift += 7) {
		const uint8_t byte = *cursor->at++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	cursor->overrun = true;
	return 0;
}

static inline const char *pf_get_string(PfCursor *cursor)
{
	const uint8_t *text = cursor->at;
	const uint8_t *nul =
		text == cursor->end ? NULL : memchr(text, 0, (size_t)(cursor->end - text));

	cursor->overrun |= !nul;
	cursor->at = nul ? nul + 1 : cursor->end;
	return nul ? (const char *)text : "";
}

/* False at the end, or with `overrun` set. */
static inline bool pf_get_record(PfCursor *cursor, uint64_t *type, PfCursor *body)
{
	if (cursor->at == cursor->end)
		return false;
	*type = pf_get_number(cursor);

	const uint64_t size = pf_get_number(cursor);

	cursor->overrun |= size > (uint64_t)(cursor->end - cursor->at);
	if (cursor->overrun)
		return false;
	*body = (PfCursor){ cursor->at, cursor->at + size, false };
	cursor->at += size;
	return true;
}
