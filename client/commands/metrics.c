/* The service's totals in Prometheus's text format. */
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/commands/commands.h"
#include "client/output.h"
#include "client/target/daemon.h"
#include "common/error.h"
#include "common/text.h"

static const struct {
	const char *name;
	const char *type;
	const char *help;
	struct {
		const char *key; /* in a Total of io.pfdiff.varlink */
		const char *more_labels;
	} series[2];
} families[] = {
	{ "pfdiff_faults_total",
	  "counter",
	  "Page faults that ftrace or perf recorded.",
	  { { "faults", "" } } },
	{ "pfdiff_major_faults_total",
	  "counter",
	  "Page faults that the kernel counted as major.",
	  { { "major", "" } } },
	{ "pfdiff_lost_records_total",
	  "counter",
	  "Records that the kernel dropped because a buffer was full.",
	  { { "ftrace_lost", ",side=\"ftrace\"" }, { "perf_lost", ",side=\"perf\"" } } },
	{ "pfdiff_unexplained_faults_total",
	  "counter",
	  "Page faults that only one side recorded, for no known cause.",
	  { { "unexplained", "" } } },
	{ "pfdiff_running_watches", "gauge", "Watches that are recording.", { { "running", "" } } },
};

/* A name is used only if it leads back to the uid, so that two owners never share a label. */
static char *name_user(uid_t uid)
{
	const struct passwd *account = getpwuid(uid);
	g_autofree char *name = account ? g_strdup(account->pw_name) : NULL;

	if (name && pf_text_is_name(name, "._-@$") && name[strspn(name, "0123456789")] &&
	    (account = getpwnam(name)) && account->pw_uid == uid)
		return g_steal_pointer(&name);
	return g_strdup_printf("%u", uid);
}

/* The service has escaped control bytes already; this is the quoting of the format itself. */
static void append_label(GString *text, const char *name, const char *value)
{
	g_string_append_printf(text, "%s%s=\"", text->len ? "," : "", name);
	for (; value && *value; value++) {
		if (*value == '\\' || *value == '"')
			g_string_append_c(text, '\\');
		g_string_append_c(text, *value);
	}
	g_string_append_c(text, '"');
}

static char *format_labels(const json_object *total)
{
	g_autofree char *user = name_user((uid_t)pf_json_count(total, "uid"));
	GString *text = g_string_new(NULL);

	append_label(text, "user", user);
	append_label(text, "kind", pf_json_string(total, "kind"));
	append_label(text, "target", pf_json_string(total, "target"));
	return g_string_free(text, FALSE);
}

static char *format_totals(const json_object *reply)
{
	g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
	GString *text = g_string_new(NULL);

	for (size_t t = 0; t < pf_json_length(reply, "totals"); t++)
		g_ptr_array_add(labels, format_labels(pf_json_item(reply, "totals", t)));
	for (size_t f = 0; f < G_N_ELEMENTS(families); f++) {
		const char *name = families[f].name;

		g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, families[f].help,
				       name, families[f].type);
		for (size_t s = 0; s < G_N_ELEMENTS(families[f].series); s++) {
			const char *key = families[f].series[s].key;

			for (guint t = 0; key && t < labels->len; t++) {
				const int64_t value =
					pf_json_count(pf_json_item(reply, "totals", t), key);

				if (value >= 0)
					g_string_append_printf(text, "%s{%s%s} %" PRId64 "\n", name,
							       (const char *)labels->pdata[t],
							       families[f].series[s].more_labels,
							       value);
			}
		}
	}
	return g_string_free(text, FALSE);
}

/* A collector may read at any moment, so it must find either the old file or the new one. */
static bool replace_file(const char *path, const char *text, GError **error)
{
	/* A link stays a link. */
	g_autofree char *real = realpath(path, NULL);
	g_autoptr(GError) failure = NULL;

	return g_file_set_contents_full(real ? real : path, text, -1,
					G_FILE_SET_CONTENTS_CONSISTENT, 0666, &failure) ||
	       pf_fail(error, PF_ERROR_FAILED,
		       "cannot replace %s: %s; its folder must be writable, and have room", path,
		       failure->message);
}

bool pf_run_metrics(PfArguments *arguments, int *status G_GNUC_UNUSED, GError **error)
{
	g_autoptr(PfDaemon) daemon = pf_daemon_connect(arguments->socket, PF_PRIVATE_NEVER, error);
	g_autoptr(json_object) reply =
		daemon ? pf_daemon_call(daemon, "List", NULL, NULL, 0, error) : NULL;
	struct stat info;

	if (!reply)
		return false;
	if (!pf_json_get(reply, "totals", json_type_array))
		return pf_fail(error, PF_ERROR_UNSUPPORTED,
			       "this pfdiffd is too old to give metrics; upgrade and restart it");

	g_autofree char *text = format_totals(reply);

	if (arguments->output && (stat(arguments->output, &info) < 0 || S_ISREG(info.st_mode)))
		return replace_file(arguments->output, text, error);

	g_autoptr(PfOutput) output = pf_output_open(arguments->output, error);

	if (!output)
		return false;
	pf_write(output, text, strlen(text));
	return pf_output_flush(output, error);
}
