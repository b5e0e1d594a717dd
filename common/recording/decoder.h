/* The faults of one block, given back one at a time. */
#pragma once

#include "common/fault.h"
#include "common/recording/block.h"

/* The fault is valid during the call only; its objects live as long as the table that has them. */
typedef void (*PfFaultFunc)(const PfFault *fault, void *data);

/*
 * Equal objects come out as one pointer, kept in `objects` (see pf_get_object). False if the
 * records are malformed, perhaps after some faults.
 */
bool pf_decode_faults(PfCursor records, GHashTable *objects, PfFaultFunc each, void *data);
