/*
 * The files of one fault log, within the owner's disk quota.
 *
 * A rolling log drops its oldest part. Once it is long enough, every block also goes into a second
 * file, which later takes the place of the first. So nothing is ever copied, and a reader always
 * gets a whole log, without holes.
 */
#pragma once

#include "daemon/feeds/request.h"

typedef struct {
	int fd;		 /* -1 if there is no such file */
	uint64_t number; /* a log's files are numbered from 0 */
	int64_t start_ns;
	int64_t bytes;
	/* The offset after the last block of faults that no newer file has too, or 0. */
	int64_t end_of_faults;
} PfLogFile;

/* Others may read the members. */
typedef struct {
	const PfRequest *request;
	PfLogFile current; /* the one that OpenLog gives */
	PfLogFile next;
	PfLogFile replaced; /* kept for a while, because a client may still be reading it */
	int64_t replaced_ns;
	uint64_t last_number;
} PfLogFiles;

/* Borrows the request, whose log is the first file. */
void pf_log_files_init(PfLogFiles *files, const PfRequest *request);
void pf_log_files_clear(PfLogFiles *files);

/* Writes to the current and the next file, or to neither. */
bool pf_log_files_append(PfLogFiles *files, const GByteArray *blocks, bool of_faults,
			 GError **error);
/* What the files take of the quota. */
int64_t pf_log_files_bytes(const PfLogFiles *files);
/* What they could take, if the owner's other captures took no more. */
int64_t pf_log_files_available(const PfLogFiles *files);

/* The rest is for rolling logs. This starts the next file, with `head` as its first bytes. */
bool pf_log_files_begin_next(PfLogFiles *files, const GByteArray *head, int64_t start_ns);
/* Puts the next file, if there is one, in the place of the current. */
bool pf_log_files_cut(PfLogFiles *files);
/* These two free a file's space. The first returns whether there was such a file. */
bool pf_log_files_drop_replaced(PfLogFiles *files);
void pf_log_files_drop_next(PfLogFiles *files);
