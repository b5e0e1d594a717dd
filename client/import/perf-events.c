#include "client/import/perf-events.h"

#include <string.h>
#include <sys/mman.h>

#include "client/import/perf-order.h"
#include "common/error.h"
#include "common/kernel/callchain.h"
#include "common/kernel/x86.h"
#include "common/text.h"

enum {
	MOST_NAMED_EVENTS = 8,
	BUILD_ID_BYTES = 20,
	/* With this in a mapping's `misc`, it has a build-id in place of the device and inode. */
	MAP_HAS_BUILD_ID = 1 << 14,
	/* Older headers have no name for this flag of an attribute. */
	ATTR_FLAGS_OFFSET = 40,
	DEFERS_CALLCHAIN_BIT = 38,
};

typedef struct {
	uint32_t pid, parent_pid;
	uint32_t tid, parent_tid;
} TaskRecord;

typedef struct {
	uint32_t pid, tid;
	uint64_t start, length, offset;
} MapRecord;

/* PERF_RECORD_MMAP2 has this between those fields and the name. */
typedef struct {
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		};
		struct {
			uint8_t build_id_size, unused[3];
			uint8_t build_id[BUILD_ID_BYTES];
		};
	};
	uint32_t prot, flags;
} MapDetails;

typedef struct {
	PfForeign base;
	PfPerfFile *file;
	PfPerfOrder *order;
	/* perf record can have the event twice, such as once for each mode. */
	const PfPerfEventType *by_mode[2];
	const PfPerfEventType *minor;
	const PfPerfEventType *major;
	PfObject *kernel;
	PfFaultEvent blank; /* copying it is quicker than the compiler's way to clear one */
	char build_id[2 * BUILD_ID_BYTES + 1];
} PerfEvents;

static bool is_software(const PfPerfEventType *type, uint64_t config)
{
	return type->attr.type == PERF_TYPE_SOFTWARE && type->attr.config == config;
}

/* A software event ignores a fixed period if its samples are to say what the period was. */
static bool takes_all(const PfPerfEventType *type)
{
	return !type->attr.freq &&
	       (type->attr.sample_period == 1 || (type->attr.sample_type & PERF_SAMPLE_PERIOD));
}

static void choose_types(PerfEvents *self, const PfPerfHeader *header)
{
	for (guint i = header->types->len; i-- > 0;) {
		const PfPerfEventType *type = header->types->pdata[i];

		if (is_software(type, PERF_COUNT_SW_PAGE_FAULTS) && type->attr.sample_period) {
			self->by_mode[false] =
				type->attr.exclude_user ? self->by_mode[false] : type;
			self->by_mode[true] =
				type->attr.exclude_kernel ? self->by_mode[true] : type;
		} else if (takes_all(type)) {
			self->minor = is_software(type, PERF_COUNT_SW_PAGE_FAULTS_MIN)
					      ? type
					      : self->minor;
			self->major = is_software(type, PERF_COUNT_SW_PAGE_FAULTS_MAJ)
					      ? type
					      : self->major;
		}
	}
}

static bool fail_no_faults(const PfPerfHeader *header, GError **error)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (guint i = 0; i < MIN(header->types->len, MOST_NAMED_EVENTS); i++) {
		const PfPerfEventType *type = header->types->pdata[i];

		g_string_append_printf(names, "%s%s", i ? ", " : "",
				       type->name ? type->name : "an unnamed event");
	}

	g_autofree char *shown = pf_text_escape(names->len ? names->str : "no event");

	return pf_fail(error, PF_ERROR_UNSUPPORTED,
		       "this perf.data holds %s, and no samples of page-faults; record them with "
		       "'perf record -c 1 -d -e page-faults COMMAND'",
		       shown);
}

static bool ends_every_fault(const PerfEvents *self, const PfPerfEventType *end)
{
	const PfPerfEventType *faults = self->by_mode[self->by_mode[false] == NULL];
	const uint64_t keys = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;

	return end && !((end->attr.sample_type ^ faults->attr.sample_type) & keys) &&
	       end->attr.inherit == faults->attr.inherit &&
	       !(end->attr.exclude_user && self->by_mode[false]) &&
	       !(end->attr.exclude_kernel && self->by_mode[true]);
}

static bool is_recorded_alike(const PfPerfEventType *a, const PfPerfEventType *b)
{
	return a->attr.sample_type == b->attr.sample_type && a->attr.freq == b->attr.freq &&
	       a->attr.sample_period == b->attr.sample_period;
}

/* From Linux 6.19, the user's frames can come later, in records that are not read here. */
static bool has_user_frames(const PfPerfEventType *type)
{
	uint64_t flags;

	memcpy(&flags, (const uint8_t *)&type->attr + ATTR_FLAGS_OFFSET, sizeof(flags));
	return (type->attr.sample_type & PERF_SAMPLE_CALLCHAIN) &&
	       !type->attr.exclude_callchain_user && !(flags >> DEFERS_CALLCHAIN_BIT & 1);
}

static bool describe(PerfEvents *self, GError **error)
{
	const PfPerfHeader *header = pf_perf_file_header(self->file);
	const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;

	choose_types(self, header);

	const PfPerfEventType *type = self->by_mode[self->by_mode[false] == NULL];

	if (!type)
		return fail_no_faults(header, error);
	if ((type->attr.sample_type & needed) != needed)
		return pf_fail(
			error, PF_ERROR_UNSUPPORTED,
			"the samples in this perf.data lack their times, threads or code "
			"addresses; record them with 'perf record -c 1 -d -T -e page-faults COMMAND'");
	if (type->attr.write_backward)
		return pf_fail(
			error, PF_ERROR_UNSUPPORTED,
			"perf record --overwrite keeps only the last samples, and does not count the others; record again without it");
	if (self->by_mode[true] && !is_recorded_alike(type, self->by_mode[true]))
		return pf_fail(
			error, PF_ERROR_UNSUPPORTED,
			"this perf.data has page-faults with different settings for user and kernel mode; record both with 'perf record -c 1 -d -e page-faults COMMAND'");
	/* An end is matched with its fault by address, and only if every fault is there. */
	if (!takes_all(type) || !ends_every_fault(self, self->major))
		self->major = NULL;
	if (!self->major || !ends_every_fault(self, self->minor))
		self->minor = NULL;
	self->base.recorded = (PfRecorded){
		.user_mode = self->by_mode[false] != NULL,
		.kernel_mode = self->by_mode[true] != NULL,
		.addresses = type->attr.sample_type & PERF_SAMPLE_ADDR,
		.stacks = has_user_frames(type),
		.copies_stacks = type->attr.sample_type & PERF_SAMPLE_STACK_USER,
		.children = type->attr.inherit,
		.major_ends = self->major != NULL,
		.minor_ends = self->minor != NULL,
		.frequency_hz =
			type->attr.freq ? (int64_t)MIN(type->attr.sample_freq, INT32_MAX) : 0,
		.period = type->attr.freq || takes_all(type)
				  ? 1
				  : (int64_t)MIN(type->attr.sample_period, INT32_MAX),
		.command_line = g_strdupv(header->command_line),
	};
	return true;
}

static bool decode_sample(PerfEvents *self, const struct perf_event_header *record,
			  const PfPerfFields *fields, PfEvent *event)
{
	const bool kernel_mode =
		(record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;

	event->fault = self->blank;
	event->fault.address = fields->address;
	event->fault.ip = fields->ip;
	event->fault.kernel_address =
		pf_x86_is_kernel_address(fields->address, PF_FOREIGN_USER_LIMIT);
	event->fault.kernel_ip = pf_x86_is_kernel_address(fields->ip, PF_FOREIGN_USER_LIMIT);
	event->fault.kernel_mode = kernel_mode;
	event->fault.lacks_address = !(fields->type->attr.sample_type & PERF_SAMPLE_ADDR);
	if (fields->type == self->minor || fields->type == self->major) {
		event->type = fields->type == self->major ? PF_EVENT_MAJOR : PF_EVENT_MINOR;
		return true;
	}
	if (fields->type != self->by_mode[kernel_mode])
		return false;
	event->type = PF_EVENT_SAMPLE;
	self->base.period = CLAMP(fields->period, 1, INT32_MAX);
	if (fields->callchain && self->base.recorded.stacks)
		pf_callchain_split(fields->callchain, PF_FOREIGN_USER_LIMIT, &event->fault);
	return true;
}

/* NULL unless the record has a whole string from that offset on. */
static const char *text_at(const struct perf_event_header *record, size_t offset)
{
	const char *body = (const char *)(record + 1);
	const size_t size = record->size - sizeof(*record);

	return offset < size && memchr(body + offset, '\0', size - offset) ? body + offset : NULL;
}

/* A path and an inode prove nothing on another machine, so only a build-id identifies a file. */
static const char *find_build_id(PerfEvents *self, const struct perf_event_header *record,
				 const MapDetails *details, const char *name)
{
	if (!details || !(record->misc & MAP_HAS_BUILD_ID)) {
		const char *listed =
			g_hash_table_lookup(pf_perf_file_header(self->file)->build_ids, name);

		return listed ? listed : "";
	}
	self->build_id[0] = '\0';
	for (size_t i = 0; i < MIN(details->build_id_size, BUILD_ID_BYTES); i++)
		g_snprintf(self->build_id + 2 * i, 3, "%02x", details->build_id[i]);
	return self->build_id;
}

static bool decode_map(PerfEvents *self, const struct perf_event_header *record, PfEvent *event)
{
	const MapRecord *map = (const void *)(record + 1);
	const MapDetails *details =
		record->type == PERF_RECORD_MMAP2 ? (const void *)(map + 1) : NULL;
	const char *name = text_at(record, sizeof(*map) + (details ? sizeof(*details) : 0));
	const uint32_t guessed =
		PROT_READ | (record->misc & PERF_RECORD_MISC_MMAP_DATA ? 0 : PROT_EXEC);

	if (!name || (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
		return false;
	event->type = PF_EVENT_MAP;
	event->pid = map->pid;
	event->tid = map->tid;
	event->map = (PfMapEvent){ .start = map->start,
				   .length = map->length,
				   .offset = map->offset,
				   .prot = details ? details->prot : guessed,
				   .shared = details && (details->flags & MAP_SHARED),
				   .hugetlb = details && (details->flags & MAP_HUGETLB),
				   .name = name,
				   .build_id = find_build_id(self, record, details, name) };
	return true;
}

static bool decode_task(const struct perf_event_header *record, PfEvent *event)
{
	const TaskRecord *task = (const void *)(record + 1);
	const bool is_fork = record->type == PERF_RECORD_FORK;

	if (record->size < sizeof(*record) + sizeof(*task))
		return false;
	event->type = is_fork ? PF_EVENT_FORK : PF_EVENT_EXIT;
	event->pid = is_fork ? task->parent_pid : task->pid;
	event->tid = is_fork ? task->parent_tid : task->tid;
	event->task = (PfTaskEvent){ .other_tid = task->tid, .other_pid = task->pid };
	return true;
}

static bool decode_comm(const struct perf_event_header *record, PfEvent *event)
{
	const uint32_t *ids = (const void *)(record + 1);

	event->task = (PfTaskEvent){ .comm = text_at(record, 2 * sizeof(*ids)) };
	if (!event->task.comm)
		return false;
	event->type = record->misc & PERF_RECORD_MISC_COMM_EXEC ? PF_EVENT_EXEC : PF_EVENT_RENAME;
	event->pid = ids[0];
	event->tid = ids[1];
	return true;
}

static bool decode_lost(const struct perf_event_header *record, PfEvent *event)
{
	const uint64_t *id_and_count = (const void *)(record + 1);

	if (record->size < sizeof(*record) + 2 * sizeof(*id_and_count))
		return false;
	event->type = PF_EVENT_GAP;
	event->gap.stream = PF_STREAM_FAULTS;
	event->gap.until_ns = event->time_ns;
	event->gap.records = (int64_t)MIN(id_and_count[1], UINT32_MAX);
	return true;
}

/* At its end, perf 6.1 and later write each event's loss again, with what no record told of. */
static void note_lost_samples(PerfEvents *self, const struct perf_event_header *record,
			      const PfPerfFields *fields)
{
	const uint64_t *count = (const void *)(record + 1);

	if (record->size >= sizeof(*record) + sizeof(*count) &&
	    is_software(fields->type, PERF_COUNT_SW_PAGE_FAULTS))
		self->base.extras.lost_in_all += (int64_t)MIN(*count, UINT32_MAX);
}

static bool decode(PerfEvents *self, const struct perf_event_header *record,
		   const PfPerfFields *fields, PfEvent *event)
{
	event->time_ns = (int64_t)CLAMP(fields->time, 1, INT64_MAX / 4);
	event->pid = fields->pid;
	event->tid = fields->tid;
	event->cpu =
		fields->type->attr.sample_type & PERF_SAMPLE_CPU ? fields->cpu : PF_UNKNOWN_CPU;
	/* perf makes up records for the processes that it finds running, with no time. */
	event->from_proc = fields->time == 0;
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return decode_sample(self, record, fields, event);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return decode_map(self, record, event);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return decode_task(record, event);
	case PERF_RECORD_COMM:
		return decode_comm(record, event);
	case PERF_RECORD_LOST:
		return decode_lost(record, event);
	case PERF_RECORD_LOST_SAMPLES:
		note_lost_samples(self, record, fields);
		return false;
	default:
		return false;
	}
}

static bool next(PfEventCursor *cursor, PfEvent *event)
{
	PerfEvents *self = (PerfEvents *)cursor;
	const struct perf_event_header *record;
	const PfPerfFields *fields;

	while (!self->base.error &&
	       (record = pf_perf_order_next(self->order, &fields, &self->base.error)))
		if (decode(self, record, fields, event))
			return true;
	return false;
}

/* The file has no names for the kernel's code. */
static PfObject *look_up_kernel(uint64_t address G_GNUC_UNUSED, uint64_t *offset, void *data)
{
	*offset = 0;
	return data;
}

static void free_events(PfForeign *base)
{
	PerfEvents *self = (PerfEvents *)base;

	pf_perf_order_free(self->order);
	pf_perf_file_free(self->file);
	pf_object_unref(self->kernel);
	g_free(self);
}

PfForeign *pf_perf_events_open(int fd, GError **error)
{
	PerfEvents *self = g_new0(PerfEvents, 1);
	g_autoptr(PfForeign) base = &self->base;

	self->kernel = pf_object_new_named(PF_OBJECT_KERNEL, "");
	*base = (PfForeign){ .cursor = { next, PF_STREAM_FAULTS },
			     .free = free_events,
			     .kernel = { look_up_kernel, self->kernel } };
	self->file = pf_perf_file_open(fd, error);
	if (!self->file || !describe(self, error))
		return NULL;
	self->order = pf_perf_order_new(self->file);
	return g_steal_pointer(&base);
}
