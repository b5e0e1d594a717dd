/* What the feeds make of x86's addresses and error codes. */
#include "common/kernel/x86.h"
#include "tests/unit/rig.h"

TEST(the_vsyscall_page_is_no_kernel_address)
{
	const uint64_t limit = 0x7ffffffff000;

	assert_false(pf_x86_is_kernel_address(limit - 1, limit));
	assert_true(pf_x86_is_kernel_address(limit, limit));
	assert_false(pf_x86_is_kernel_address(0xffffffffff600400, limit));
	assert_true(pf_x86_is_kernel_address(0xffffffffff601000, limit));
}

TEST(the_error_code_gives_the_access)
{
	static const struct {
		uint64_t code;
		PfAccess access;
		bool present;
	} rows[] = { { 0x04, PF_ACCESS_READ, false },
		     { 0x07, PF_ACCESS_WRITE, true },
		     { 0x14, PF_ACCESS_EXEC, false } };

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		PfFaultEvent fault = { 0 };

		pf_x86_read_error_code(&fault, rows[i].code);
		assert_int_equal(fault.access, rows[i].access);
		assert_int_equal(fault.present, rows[i].present);
	}
}

TEST(a_routine_is_known_by_its_name)
{
	static const struct {
		const char *name;
		PfRoutine routine;
	} rows[] = { { "__get_user_nocheck_8", PF_ROUTINE_STACK_WALK },
		     { "__get_user_nocheck_4", PF_ROUTINE_WALK_OR_FUTEX },
		     { "rep_movs_alternative", PF_ROUTINE_COPY },
		     { "copy_from_user_nmi", PF_ROUTINE_PROFILERS_COPY },
		     { "__get_user_8", PF_ROUTINE_OTHER } };

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
		assert_int_equal(pf_x86_routine_of(rows[i].name), rows[i].routine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_vsyscall_page_is_no_kernel_address),
		cmocka_unit_test(the_error_code_gives_the_access),
		cmocka_unit_test(a_routine_is_known_by_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
