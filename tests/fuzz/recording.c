/*
 * A recording, through every command that reads one. Checksums would stop nearly every mutation,
 * so unless the input starts as a recording does, each of its records is packed as one block.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "client/commands/commands.h"
#include "common/fd.h"
#include "common/recording/block.h"
#include "tests/fuzz/fuzz.h"

static void pack(const uint8_t *data, size_t size, GByteArray *file)
{
	g_autoptr(PfBlockCodec) codec = pf_block_codec_new();
	PfCursor input = { data, data + size, false }, body;
	uint64_t class;

	g_byte_array_append(file, pf_file_header, sizeof(pf_file_header));
	while (pf_get_record(&input, &class, &body)) {
		const GByteArray records = { (guint8 *)body.at, (guint)(body.end - body.at) };

		pf_block_pack(codec, (PfBlockClass)(class & 7), &records, NULL, file);
	}
}

static void run_commands(const char *path, size_t choice)
{
	static const struct {
		bool (*run)(PfArguments *arguments, int *status, GError **error);
		const char *format;
		PfScope scope;
	} commands[] = {
		{ pf_run_diff },
		{ pf_run_faults },
		{ pf_run_report },
		{ pf_run_latency },
		{ pf_run_export, "folded" },
		{ pf_run_export, "chrome" },
		{ pf_run_export, "html" },
		{ pf_run_latency, NULL, PF_SCOPE_SYSCALL },
		{ pf_run_stat, NULL, PF_SCOPE_SYSCALL },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		g_auto(PfArguments) arguments = {
			.input = g_strdup(path),
			.output = g_strdup("/dev/null"),
			.format = g_strdup(commands[i].format),
			.json = choice & 1,
			.view = { .ftrace_kernel = choice & 2 },
			.options = { .scope = commands[i].scope,
				     .scope_name = g_strdup(commands[i].scope ? "read" : NULL) },
		};
		g_autoptr(GError) error = NULL;
		int status = 0;
		const bool ok = commands[i].run(&arguments, &status, &error);

		g_assert_true(ok == !error);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GByteArray) file = g_byte_array_new();
	pf_autofd int fd = memfd_create("recording", MFD_CLOEXEC);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);

	if (size && data[0] == pf_file_header[0])
		g_byte_array_append(file, data, (guint)size);
	else
		pack(data, size, file);
	g_assert_true(pf_write_all(fd, file->data, file->len));
	run_commands(path, size);
	return 0;
}
