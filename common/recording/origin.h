/* A log whose oldest part was dropped begins with a block that says how much came before it. */
#pragma once

#include "common/recording/block.h"

typedef struct {
	int64_t start_ns;
	uint64_t blocks; /* of faults, late or not */
	uint64_t faults;
} PfOrigin;

static inline void pf_put_origin(GByteArray *records, const PfOrigin *origin)
{
	g_autoptr(GByteArray) body = g_byte_array_new();

	pf_put_number(body, (uint64_t)origin->start_ns);
	pf_put_number(body, origin->blocks);
	pf_put_number(body, origin->faults);
	pf_put_record(records, PF_RECORD_ORIGIN, body->data, body->len);
}

static inline PfOrigin pf_get_origin(PfCursor records)
{
	PfOrigin origin = { 0 };
	PfCursor body;
	uint64_t type;

	if (pf_get_record(&records, &type, &body) && type == PF_RECORD_ORIGIN) {
		origin.start_ns = (int64_t)(pf_get_number(&body) & INT64_MAX);
		origin.blocks = pf_get_number(&body);
		origin.faults = pf_get_number(&body);
	}
	return origin;
}
