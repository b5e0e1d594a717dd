/* The mapping at the time of the fault, and the kind that follows from it. */
#include "tests/unit/rig.h"

static void expect_place(const Rig *rig, size_t index, const char *mapping, uint64_t offset)
{
	const PfPlace *place = &rig_fault(rig, index)->data;

	assert_string_equal(place->object ? pf_object_mapping(place->object) : "none", mapping);
	assert_int_equal(place->offset, offset);
}

static void feed_memory(Rig *rig, PfEventType type, PfMapEvent map)
{
	rig_feed(rig, (PfEvent){ .type = type, .tid = ROOT, .map = map });
}

TEST(a_new_mapping_splits_an_old_one)
{
	g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });

	rig_map(rig, ROOT, 0x10000, 0x5000, "/old");
	rig_fork(rig, ROOT, 101, true);
	rig_map(rig, ROOT, 0x11000, 0x1000, "/new");
	feed_memory(rig, PF_EVENT_UNMAP, (PfMapEvent){ .start = 0x13000, .length = 1 });
	for (uint64_t address = 0x10008; address < 0x15000; address += 0x1000)
		rig_pair(rig, ROOT, user_fault(address));
	rig_pair(rig, 101, user_fault(0x11008));
	rig_ledger(rig);
	expect_place(rig, 0, "/old", 8);
	expect_place(rig, 1, "/new", 8);
	expect_place(rig, 2, "/old", 0x2008);
	expect_place(rig, 3, "none", 0x13008);
	expect_place(rig, 4, "/old", 0x4008);
	expect_place(rig, 5, "/old", 0x1008);
}

TEST(mremap_spares_what_took_the_old_place_meanwhile)
{
	g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });

	rig_map(rig, ROOT, 0x10000, 0x2000, "/moved");
	feed_memory(rig, PF_EVENT_REMAP_ENTER,
		    (PfMapEvent){ .start = 0x11000, .length = 0x1000, .new_length = 0x3000 });
	rig_map(rig, ROOT, 0x11000, 0x1000, "/next");
	feed_memory(rig, PF_EVENT_REMAP_EXIT, (PfMapEvent){ .start = 0x50000 });
	rig_pair(rig, ROOT, user_fault(0x52000));
	rig_pair(rig, ROOT, user_fault(0x11000));
	rig_ledger(rig);
	expect_place(rig, 0, "/moved", 0x3000);
	expect_place(rig, 1, "/next", 0);
}

TEST(the_stack_grows_after_the_fault_that_needs_it)
{
	g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });

	rig_pair(rig, ROOT, user_fault(0x7f000));
	rig_map(rig, ROOT, 0x7f000, 0x2000, "[stack]");
	rig_ledger(rig);
	expect_place(rig, 0, "[stack]", 0x7f000);
}

TEST(threads_share_their_mappings_with_no_first_thread)
{
	g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });

	for (uint32_t tid = 201; tid <= 202; tid++)
		rig_feed(rig, (PfEvent){ .type = PF_EVENT_ATTACHED,
					 .pid = 200,
					 .tid = tid,
					 .task = { .comm = "" } });
	rig_map(rig, 201, 0x10000, 0x1000, "/shared");
	rig_pair(rig, 202, user_fault(0x10008));
	rig_ledger(rig);
	expect_place(rig, 0, "/shared", 8);
}

TEST(a_target_cannot_grow_the_mappings_without_end)
{
	g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });

	for (uint64_t page = 1; page <= 50000; page++)
		rig_map(rig, ROOT, page << 13, 0x1000, "//anon");
	for (uint32_t child = 101; child <= 108; child++) {
		assert_false(pf_tasks_dropped_mappings(rig->tasks));
		rig_fork(rig, ROOT, child, true);
	}
	rig_ledger(rig);
	assert_true(rig->summary->mappings_dropped);
}

TEST(kinds_come_from_evidence)
{
	static const struct {
		const char *mapping;
		uint32_t error_code;
		PfEventType end;
		PfKind kind;
	} rows[] = {
		{ "//anon", PF_CODE_WRITE, PF_EVENT_MINOR, PF_KIND_ANONYMOUS },
		{ "//anon", PF_CODE_WRITE | PF_CODE_PRESENT, PF_EVENT_MINOR,
		  PF_KIND_COPY_ON_WRITE },
		{ "//anon", 0, PF_EVENT_MAJOR, PF_KIND_SWAP },
		{ "/file", 0, PF_EVENT_MINOR, PF_KIND_PAGE_CACHE },
		{ "/file", PF_CODE_WRITE, PF_EVENT_MINOR, PF_KIND_COPY_ON_WRITE },
		{ "/file", 0, PF_EVENT_MAJOR, PF_KIND_DISK },
		{ "/file", 0, PF_EVENT_SIGNAL, PF_KIND_REFUSED },
		{ "/memfd:x", 0, PF_EVENT_MAJOR, PF_KIND_SWAP },
		{ "[vdso]", 0, PF_EVENT_MINOR, PF_KIND_UNKNOWN },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		g_autoptr(Rig) rig = rig_new((PfReconcilerSetup){ 0 });
		PfFaultEvent fault = user_fault(0x10000);

		fault.error_code = rows[i].error_code;
		rig_map(rig, ROOT, 0x10000, 0x1000, rows[i].mapping);
		rig_pair(rig, ROOT, fault);
		rig_feed(rig, (PfEvent){ .type = rows[i].end, .tid = ROOT, .fault = fault });
		assert_int_equal(rig_fault(rig, 0)->kind, rows[i].kind);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_new_mapping_splits_an_old_one),
		cmocka_unit_test(mremap_spares_what_took_the_old_place_meanwhile),
		cmocka_unit_test(the_stack_grows_after_the_fault_that_needs_it),
		cmocka_unit_test(threads_share_their_mappings_with_no_first_thread),
		cmocka_unit_test(a_target_cannot_grow_the_mappings_without_end),
		cmocka_unit_test(kinds_come_from_evidence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
