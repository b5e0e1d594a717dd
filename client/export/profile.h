/* Builds the Profile message of pprof's profile.proto. Whatever is alike is stored once. */
#pragma once

#include "client/output.h"

enum {
	PF_PROFILE_MOST_VALUES = 3,
};

typedef struct PfProfile PfProfile;

/* One function at a location. `file` is "" and `line` is 0 if they are not known. */
typedef struct {
	const char *function;
	const char *file;
	uint32_t line;
} PfProfileLine;

typedef struct {
	const char *key;
	const char *value;
} PfProfileLabel;

/* `start_wall_ns` and `duration_ns` may be PF_UNKNOWN. */
PfProfile *pf_profile_new(int64_t start_wall_ns, int64_t duration_ns);
void pf_profile_free(PfProfile *profile);

/* Each sample gets one more value. The first type is the one that pprof shows by default. */
void pf_profile_add_type(PfProfile *profile, const char *name, const char *unit);
void pf_profile_add_comment(PfProfile *profile, const char *text);

/* These two return an id, which is never 0. The first program comes first among the mappings. */
uint32_t pf_profile_mapping(PfProfile *profile, const char *name, const char *build_id,
			    bool is_program);
/* `mapping` may be 0. `lines` has the innermost function first; all but the last were inlined. */
uint32_t pf_profile_location(PfProfile *profile, uint32_t mapping, uint64_t offset,
			     const PfProfileLine *lines, size_t line_count);
/*
 * `locations` has the outermost first, and `labels` ends with a NULL key. Returns the sample's
 * values, to add to. They start at 0, and live as long as the profile.
 */
int64_t *pf_profile_sample(PfProfile *profile, const uint32_t *locations, size_t depth,
			   const PfProfileLabel *labels);

/* Writes it with gzip. Call it once. pf_output_flush reports a failure. */
void pf_profile_write(PfProfile *profile, PfOutput *output);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfProfile, pf_profile_free)
