/* The Chrome trace format, which Perfetto opens: one event for each fault, on its thread. */
#include <inttypes.h>

#include "client/export/formats.h"
#include "client/render/fault.h"

typedef struct {
	PfOutput *output;
	const PfSummary *summary;
	const PfView *view;
	PfFaultPrinter *printer;
	GHashTable *threads; /* the name last written for each thread id */
	GHashTable *processes;
	GString *text;
	int64_t seq; /* the fault's number in pfctl faults */
	int64_t written;
} Trace;

static void write_name(Trace *trace, GHashTable *written, const char *of, uint32_t id,
		       const char *name, const PfFault *fault)
{
	if (g_strcmp0(g_hash_table_lookup(written, GUINT_TO_POINTER(id)), name) == 0)
		return;

	g_autoptr(json_object) json = pf_json_new_string(name);

	g_hash_table_insert(written, GUINT_TO_POINTER(id), g_strdup(name));
	g_string_append_printf(
		trace->text,
		"{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":%s}},\n",
		of, fault->pid, fault->tid, pf_json_text(json));
}

static void write_names(Trace *trace, const PfFault *fault)
{
	const char *process = fault->tid == fault->pid ? fault->comm : fault->process;

	write_name(trace, trace->threads, "thread", fault->tid, fault->comm, fault);
	if (*process)
		write_name(trace, trace->processes, "process", fault->pid, process, fault);
}

static void append_microseconds(GString *text, const char *key, int64_t ns)
{
	g_string_append_printf(text, "\"%s\":%" PRId64 ".%03" PRId64 ",", key, ns / PF_US,
			       ns % PF_US);
}

static void write_fault(const PfFault *fault, void *data)
{
	Trace *trace = data;

	trace->seq++;
	if (!pf_is_reported(fault))
		return;

	GString *text = g_string_assign(trace->text, trace->written++ ? ",\n" : "\n");

	write_names(trace, fault);
	g_string_append_printf(text,
			       "{\"name\":\"%s\",\"cat\":\"page-fault\",\"pid\":%u,\"tid\":%u,%s,",
			       pf_kind_name(fault->kind), fault->pid, fault->tid,
			       fault->latency_ns < 0 ? "\"ph\":\"i\",\"s\":\"t\"" : "\"ph\":\"X\"");
	append_microseconds(text, "ts", fault->time_ns);
	if (fault->latency_ns >= 0)
		append_microseconds(text, "dur", fault->latency_ns);
	g_string_append(text, "\"args\":");
	pf_fault_append_json(trace->printer, text, fault, trace->seq,
			     pf_view_judge(trace->view, trace->summary, fault).cause,
			     trace->summary->options.latency);
	g_string_append_c(text, '}');
	pf_write(trace->output, text->str, text->len);
}

bool pf_export_chrome(PfOutput *output, PfSource *source, const PfArguments *arguments,
		      GError **error)
{
	g_autoptr(PfFaultPrinter) printer = pf_fault_printer_new(pf_source_symbols(source));
	g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GString) text = g_string_new(NULL);
	Trace trace = {
		output, pf_source_summary(source), &arguments->view, printer, threads, processes,
		text
	};

	pf_print(output, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
	if (!pf_source_replay(source, write_fault, &trace, error))
		return false;
	pf_print(output, "\n]}\n");
	return true;
}
