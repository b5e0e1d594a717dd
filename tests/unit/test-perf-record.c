/* What the perf feed makes of a sample's callchain. */
#include "daemon/kernel/perf/record.h"
#include "tests/unit/rig.h"

#define KERNEL_MARKER ((uint64_t)PERF_CONTEXT_KERNEL)
#define USER_MARKER ((uint64_t)PERF_CONTEXT_USER)
#define KERNEL_CODE 0xffffffff81000000

typedef struct {
	struct perf_event_header header;
	uint64_t ip, ids, time, address;
	uint64_t count;
	uint64_t words[5];
} Sample;

static PfFaultEvent decode(Sample *sample)
{
	PfPerfDecoder decoder = { PF_STREAM_FAULTS, true, 0x7ffffffff000 };
	PfEvent event = { 0 };

	sample->header = (struct perf_event_header){ PERF_RECORD_SAMPLE, 0, sizeof(*sample) };
	sample->ids = UINT64_C(7) << 32 | 7;
	sample->count = G_N_ELEMENTS(sample->words);
	assert_true(pf_perf_decode(&decoder, &sample->header, &event));
	return event.fault;
}

TEST(each_mode_gets_its_own_frames)
{
	Sample sample = { .words = { KERNEL_MARKER, KERNEL_CODE, USER_MARKER, 0x1000, 0x2000 } };
	const PfFaultEvent fault = decode(&sample);

	assert_int_equal(fault.kernel_chain.count, 1);
	assert_int_equal(fault.kernel_chain.addresses[0], KERNEL_CODE);
	assert_int_equal(fault.user_chain.count, 2);
	assert_int_equal(fault.user_chain.addresses[0], 0x1000);
}

/* Otherwise a member's program could have any kernel address named for it. */
TEST(a_marker_on_the_users_stack_starts_no_kernel_frames)
{
	Sample sample = { .words = { USER_MARKER, 0x1000, KERNEL_MARKER, KERNEL_CODE, 0x2000 } };
	const PfFaultEvent fault = decode(&sample);

	assert_int_equal(fault.kernel_chain.count, 0);
	assert_int_equal(fault.user_chain.count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_mode_gets_its_own_frames),
		cmocka_unit_test(a_marker_on_the_users_stack_starts_no_kernel_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
