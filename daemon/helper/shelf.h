/*
 * The namer's copies of the files that the target has mapped as code. They are in memory, so that
 * no file stays open. When there are too many, those that have gone unused longest are dropped.
 */
#pragma once

#include "common/elf/records.h"
#include "daemon/helper/inbox.h"

typedef struct PfShelf PfShelf;
/* One file, as it was mapped at one time. */
typedef struct PfShelved PfShelved;

PfShelf *pf_shelf_new(void);
/* Copies what names come from. It borrows the descriptor, and takes a reference to `file`. */
void pf_shelf_add(PfShelf *shelf, PfObject *file, const PfDelivery *delivery);
/* From now on, every record is given again as if for the first time. */
void pf_shelf_start_over(PfShelf *shelf);
/* NULL if the object is of no such file. The result is valid until the next file is added. */
PfShelved *pf_shelf_find(PfShelf *shelf, const PfObject *object);

/*
 * Appends the records that name an offset in the file, or say why it has no name, unless they have
 * been given before. *selected is the last object in `records`, or NULL, and is kept up to date.
 */
void pf_shelved_name(PfShelved *shelved, uint64_t offset, GByteArray *records,
		     const PfObject **selected);
