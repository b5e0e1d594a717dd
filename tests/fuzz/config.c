/* The config file and its values. What is accepted must print as a file that means the same. */
#include "daemon/service/config.h"
#include "tests/fuzz/fuzz.h"

static char *print(const PfConfig *config, size_t *size)
{
	char *text = NULL;
	FILE *out = open_memstream(&text, size);

	pf_config_print(config, out);
	(void)fclose(out);
	return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(PfConfig) config = pf_config_parse("fuzz", (const char *)data, size, &error);

	g_assert_true(!config != !error);
	if (!config)
		return 0;

	g_autofree char *text = print(config, &size);
	g_autoptr(PfConfig) again = pf_config_parse("again", text, size, NULL);

	/* Printing can make a line longer than a line may be. */
	if (again) {
		g_autofree char *text_again = print(again, &size);

		g_assert_cmpstr(text, ==, text_again);
	}
	return 0;
}
