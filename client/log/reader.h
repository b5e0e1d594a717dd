/* Reads a recording a block at a time: a saved file, or the daemon's log while it grows. */
#pragma once

#include "client/symbols/symbols.h"
#include "common/recording/decoder.h"

typedef struct PfReader PfReader;
typedef bool (*PfBlockFunc)(const uint8_t *block, size_t size, void *data, GError **error);

/* Takes `fd`. `name` is for messages. */
PfReader *pf_reader_new(int fd, const char *name);
/* Checks that it is a recording that this release can read. */
PfReader *pf_reader_open(const char *path, GError **error);
void pf_reader_free(PfReader *reader);
/* Ignores what lies past `size` bytes, unless that is PF_UNKNOWN. */
void pf_reader_end_at(PfReader *reader, int64_t size);

/*
 * Gives `symbols` the saved names, and sets *summary to the last one in the file, if any.
 * *whole: the file ends with its closing summary.
 */
bool pf_reader_survey(PfReader *reader, PfSymbols *symbols, PfSummary **summary, bool *whole,
		      GError **error);
/* Checks every block's checksum. */
bool pf_reader_verify(PfReader *reader, GError **error);
/* The faults not yet followed, as they were written; then `copy`, if set, gets each one's block. */
bool pf_reader_follow(PfReader *reader, PfFaultFunc each, void *data, PfBlockFunc copy,
		      void *copy_data, GError **error);
/* All faults, with the late ones put back in time order. */
bool pf_reader_replay(PfReader *reader, PfFaultFunc each, void *data, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfReader, pf_reader_free)
