/* Reads a recording a block at a time: a saved file, or the daemon's log while it grows. */
#pragma once

#include "client/symbols/symbols.h"
#include "common/recording/decoder.h"

typedef struct PfReader PfReader;
typedef bool (*PfBlockFunc)(const uint8_t *block, size_t size, void *data, GError **error);

/* Takes `fd`. `name` is for messages. */
PfReader *pf_reader_new(int fd, const char *name);
void pf_reader_free(PfReader *reader);
/* Where a daemon's log begins if its oldest part was dropped, or else PF_UNKNOWN. */
int64_t pf_reader_start_ns(PfReader *reader);
/* Whether `fd`, which is the daemon's log as it is now, is the file that the reader has. */
bool pf_reader_has_file(const PfReader *reader, int fd);
/*
 * Takes `fd`, the file that has replaced the daemon's log. pf_reader_follow goes on there with the
 * first block that it has not passed on. Returns how many faults were dropped before it got to
 * them.
 */
int64_t pf_reader_change_file(PfReader *reader, int fd);
/* Whether the daemon has emptied the file, as it does some time after replacing it. */
bool pf_reader_is_emptied(const PfReader *reader);
/* The objects that it has read, as from pf_object_table_new. Any of them may be removed. */
GHashTable *pf_reader_objects(const PfReader *reader);
/* Ignores what lies past `size` bytes, unless that is PF_UNKNOWN. */
void pf_reader_end_at(PfReader *reader, int64_t size);

/*
 * Loads the saved names into `symbols`, and sets *summary to the last summary in the file, if there
 * is one. Sets *whole if the file ends with its closing summary.
 */
bool pf_reader_survey(PfReader *reader, PfSymbols *symbols, PfSummary **summary, bool *whole,
		      GError **error);
/*
 * Loads the names that the daemon has logged since the last call. They are an extra, so a block
 * that cannot be read is passed over.
 */
void pf_reader_load_names(PfReader *reader, PfSymbols *symbols);
/* Checks every block's checksum. */
bool pf_reader_verify(PfReader *reader, GError **error);
/*
 * Passes on the faults that are new since the last call, in the order in which they were written.
 * If `copy` is set, it gets each block after that block's faults.
 */
bool pf_reader_follow(PfReader *reader, const PfLogSink *sink, PfBlockFunc copy, void *copy_data,
		      GError **error);
/* Passes on all faults in time order, including those that were written late. */
bool pf_reader_replay(PfReader *reader, const PfLogSink *sink, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfReader, pf_reader_free)
