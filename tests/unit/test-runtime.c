#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "client/symbols/runtime.h"

#include <cmocka.h>

static void test_functions(void **state G_GNUC_UNUSED)
{
	static const struct {
		const char *name;
		bool is_own;
	} rows[] = {
		{ "malloc", false },
		{ "realloc.part.0", false },
		{ "_int_malloc", false },
		{ "__memset_avx2_unaligned_erms", false },
		{ "__memcpy_generic", false },
		{ "__memset_a64fx", false },
		{ "__aarch64_ldadd4_acq_rel", false },
		{ "memcpy@plt", false },
		{ "operator new[]", false },
		{ "je_malloc_default", false },
		{ "tc_newarray", false },
		{ "mi_heap_zalloc", false },
		{ "std::vector<app::Row>::push_back", false },
		{ "alloc::raw_vec::finish_grow", false },
		{ "<alloc::vec::Vec<T> as core::clone::Clone>::clone", false },
		{ "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem", false },
		{ "<[hashbrown::control::tag::Tag] as hashbrown::TagSliceExt>::fill_tag", false },
		{ "runtime.mallocgc", false },
		{ "main", true },
		{ "mi_open", true },
		{ "_mi_search", true },
		{ "read_index", true },
		{ "read_generic", true },
		{ "malloc_stress", true },
		{ "__pyx_pf_5table_load", true },
		{ "core::Engine::load", true },
		{ "app::Cache<std::string>::free", true },
		{ "<app::Row as core::clone::Clone>::clone", true },
		{ "mmap.Open", true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		if ((pf_function_role(rows[i].name) == PF_ROLE_PROGRAM) != rows[i].is_own)
			fail_msg("%s", rows[i].name);
}

static void test_libraries(void **state G_GNUC_UNUSED)
{
	static const struct {
		const char *path;
		bool is_runtime;
	} rows[] = {
		{ "/usr/lib/libc.so.6", true },
		{ "/lib/libc-2.31.so", true },
		{ "/lib/ld-musl-x86_64.so.1", true },
		{ "/usr/lib/libtcmalloc_minimal.so.4", true },
		{ "/usr/lib/libc-client.so.2007e", false },
		{ "/usr/lib/libcrypto.so.3", false },
		{ "/usr/bin/ld", false },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		g_autoptr(PfObject) object = pf_object_new_named(PF_OBJECT_FILE, rows[i].path);

		if (pf_is_runtime_object(object) != rows[i].is_runtime)
			fail_msg("%s", rows[i].path);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_functions),
					    cmocka_unit_test(test_libraries) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
