/* perf ring records, decoded as each stream and fed to the reconciler. */
#include "common/copy.h"
#include "common/core/reconciler.h"
#include "daemon/kernel/perf/record.h"
#include "tests/fuzz/fuzz.h"

static PfObject *look_up(uint64_t address, uint64_t *offset, void *function)
{
	*offset = address & 0xff;
	return function;
}

static void feed_record(PfReconciler *reconciler, const struct perf_event_header *record)
{
	/* The high bits of misc are free to say which ring it came from. */
	PfPerfDecoder decoder = { .stream = (PfStream)((record->misc >> 4 & 15) % PF_STREAM_COUNT),
				  .stacks = record->misc >> 8 & 1,
				  .user_limit = UINT64_C(1) << 47 };
	PfEvent event = { 0 };

	if (!pf_perf_decode(&decoder, record, &event))
		return;
	if (event.type == PF_EVENT_COUNTERS && event.counters.count)
		(void)*(const volatile uint64_t *)&event.counters.values[event.counters.count - 1];
	/* Now and then as ftrace's, so that there is something to pair. */
	if (event.type == PF_EVENT_SAMPLE && (record->misc >> 9 & 1))
		event.type = PF_EVENT_TRACE;
	pf_reconciler_feed(&event, reconciler);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(PfObject) function = pf_object_new_named(PF_OBJECT_KERNEL, "function");
	const PfReconcilerSetup setup = { .sight = { .tracepoints = true,
						     .pages = { 1 << 12, 1 << 21 },
						     .kernel = { look_up, function } } };
	g_autoptr(PfTasks) tasks = pf_tasks_new(setup.sight.pages);
	g_autoptr(PfReconciler) reconciler = pf_reconciler_new(&setup, tasks);
	struct perf_event_header header;

	pf_reconciler_armed(reconciler, 1);
	for (; size >= sizeof(header); data += header.size, size -= header.size) {
		memcpy(&header, data, sizeof(header));
		if (header.size < sizeof(header) || header.size > size)
			break;

		/* A copy of its own, so that ASan sees a read past the record's end. */
		g_autofree struct perf_event_header *record = pf_memdup(data, header.size);

		feed_record(reconciler, record);
	}
	pf_reconciler_finish(reconciler);
	return 0;
}
