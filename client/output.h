/* Where results go, and the few ways in which they are dressed. Everything else goes to stderr. */
#pragma once

#include <stdio.h>

#include "common/json.h"

enum {
	PF_WIDTH = 80,
};

typedef enum {
	PF_STYLE_PLAIN,
	PF_STYLE_STRONG,
	PF_STYLE_FAINT,
	PF_STYLE_GOOD,
	PF_STYLE_BAD,
} PfStyle;

typedef struct {
	FILE *file;
	char *path; /* NULL for standard output */
	bool colour;
	bool created;
	bool begun;
	int code; /* errno of the first failed write */
} PfOutput;

/*
 * Opened before a capture, so that a bad path fails early; but an existing file keeps its
 * contents until pf_output_begin, and a new one is removed if that never comes.
 */
PfOutput *pf_output_open(const char *path, GError **error);
void pf_output_begin(PfOutput *output);
bool pf_output_flush(PfOutput *output, GError **error);
void pf_output_free(PfOutput *output);

void pf_write(PfOutput *output, const void *data, size_t size);
void pf_print(PfOutput *output, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Wrapped at PF_WIDTH. `lead` starts the first line, in `style`; `indent` spaces the others. */
void pf_print_wrapped(PfOutput *output, PfStyle style, const char *lead, size_t indent,
		      const char *text);
void pf_print_json(PfOutput *output, json_object *value);
/* The escape sequence, or "" without colour. */
const char *pf_style(const PfOutput *output, PfStyle style);

/* Escaped, and at most `width` columns: "..." replaces the start if `keep_end`, else the end. */
char *pf_fit(const char *text, size_t width, bool keep_end);
size_t pf_width(const char *text);

/* "pfctl: ..." on standard error, escaped. */
void pf_say(const char *format, ...) G_GNUC_PRINTF(1, 2);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfOutput, pf_output_free)
