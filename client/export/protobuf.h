/* Writes the fields of a Protocol Buffers message. Its numbers are LEB128, like a recording's. */
#pragma once

#include "common/recording/bytes.h"

enum {
	PF_WIRE_NUMBER = 0,
	PF_WIRE_BYTES = 2,
	PF_WIRE_TYPE_BITS = 3,
};

static inline void pf_protobuf_number(GByteArray *message, uint32_t field, uint64_t number)
{
	pf_put_number(message, field << PF_WIRE_TYPE_BITS | PF_WIRE_NUMBER);
	pf_put_number(message, number);
}

/* For a string, or a message inside this one. */
static inline void pf_protobuf_bytes(GByteArray *message, uint32_t field, const void *data,
				     size_t size)
{
	pf_put_record(message, field << PF_WIRE_TYPE_BITS | PF_WIRE_BYTES, data, size);
}
