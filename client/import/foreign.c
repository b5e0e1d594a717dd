#include "client/import/foreign.h"

#include <string.h>
#include <unistd.h>

#include "client/import/perf-events.h"
#include "client/import/trace-events.h"

bool pf_foreign_identify(const uint8_t *start, size_t size, PfTool *tool)
{
	static const struct {
		const char *magic;
		PfTool tool;
	} magics[] = {
		{ "\x17\x08\x44tracing", PF_TOOL_TRACE_CMD },
		{ "PERFILE2", PF_TOOL_PERF },
		{ "2ELIFREP", PF_TOOL_PERF },
		{ "PERFFILE", PF_TOOL_PERF },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(magics); i++) {
		const size_t length = strlen(magics[i].magic);

		*tool = magics[i].tool;
		if (size >= length && memcmp(start, magics[i].magic, length) == 0)
			return true;
	}
	return false;
}

bool pf_foreign_identify_file(int fd, PfTool *tool)
{
	uint8_t start[16];
	const ssize_t size = pread(fd, start, sizeof(start), 0);

	return pf_foreign_identify(start, (size_t)MAX(size, 0), tool);
}

PfForeign *pf_foreign_open(int fd, PfTool tool, GError **error)
{
	return tool == PF_TOOL_PERF ? pf_perf_events_open(fd, error)
				    : pf_trace_events_open(fd, error);
}

void pf_foreign_free(PfForeign *file)
{
	if (!file)
		return;
	g_strfreev(file->recorded.command_line);
	g_clear_error(&file->error);
	file->free(file);
}
