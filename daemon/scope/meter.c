#include "daemon/scope/meter.h"

#include <string.h>

#include "daemon/kernel/perf-group.h"

enum {
	/* Deeper than the kernel follows, so only returns that never come can fill it. */
	DEEPEST = 4096,
	MOST_VALUES = PF_GROUP_FIRST_COUNTER + PF_MAX_COUNTERS,
};

typedef struct {
	int64_t time_ns;
	uint64_t stack_pointer; /* 0 unless the scope is a user function */
} Frame;

/* One thread's calls under way. */
typedef struct {
	GArray *frames;
	int64_t counted[PF_MAX_COUNTERS]; /* since the outermost began */
} Stack;

struct PfMeter {
	PfMeterSetup setup;
	PfTasks *tasks;
	uint64_t (*last)[MOST_VALUES]; /* by CPU */
	int64_t from_ns;
	int64_t until_ns;
	int64_t lost_until_ns;
	bool tasks_lost;
	int64_t open_calls;
	PfMeterResult result;
};

/* Takes frames off the top, down to `depth`, and adds them to `*tally`. */
static void unwind(PfMeter *meter, Stack *stack, guint depth, int64_t *tally)
{
	*tally += stack->frames->len - depth;
	meter->open_calls -= stack->frames->len - depth;
	g_array_set_size(stack->frames, depth);
	if (!depth)
		memset(stack->counted, 0, sizeof(stack->counted));
}

static void retire(PfThread *thread, void *data)
{
	PfMeter *meter = data;
	Stack *stack = g_steal_pointer(&thread->user);

	unwind(meter, stack, 0, &meter->result.unfinished);
	g_array_unref(stack->frames);
	g_free(stack);
}

PfMeter *pf_meter_new(const PfMeterSetup *setup, PfTasks *tasks)
{
	PfMeter *meter = g_new0(PfMeter, 1);

	meter->setup = *setup;
	meter->tasks = tasks;
	meter->last = g_malloc0_n(setup->cpus, sizeof(*meter->last));
	meter->from_ns = INT64_MAX;
	meter->result.durations = pf_durations_new();
	pf_tasks_on_retire(tasks, retire, meter);
	return meter;
}

void pf_meter_free(PfMeter *meter)
{
	if (!meter)
		return;
	pf_tasks_clear(meter->tasks);
	pf_durations_free(meter->result.durations);
	g_free(meter->last);
	g_free(meter);
}

void pf_meter_set_window(PfMeter *meter, int64_t from_ns, int64_t until_ns)
{
	meter->from_ns = from_ns;
	meter->until_ns = until_ns;
}

/* The cgroup has other processes too. Of those, nothing is kept. */
static PfThread *target_thread(PfMeter *meter, const PfEvent *event)
{
	PfThread *thread = pf_tasks_find(meter->tasks, event->tid);

	if (!thread || thread->pid != event->pid || thread->exited ||
	    (meter->setup.launched && !pf_tasks_saw_exec(meter->tasks)))
		return NULL;
	meter->result.detached |= thread->detached;
	/* A lost record may be that of a setuid exec. */
	return thread->detached || (meter->setup.restricted && meter->tasks_lost) ? NULL : thread;
}

static Stack *stack_of(PfThread *thread)
{
	if (!thread->user) {
		Stack *stack = g_new0(Stack, 1);

		stack->frames = g_array_new(FALSE, FALSE, sizeof(Frame));
		thread->user = stack;
	}
	return thread->user;
}

/* How many frames lie above this stack pointer. Those at or below it have been left for good. */
static guint frames_above(const Stack *stack, uint64_t stack_pointer)
{
	guint depth = stack->frames->len;

	while (depth &&
	       g_array_index(stack->frames, Frame, depth - 1).stack_pointer <= stack_pointer)
		depth--;
	return depth;
}

static void enter(PfMeter *meter, Stack *stack, const PfEvent *event)
{
	const Frame frame = { event->time_ns, event->counters.stack_pointer };

	if (!meter->setup.nests || stack->frames->len == DEEPEST)
		unwind(meter, stack, 0, &meter->result.unfinished);
	else if (frame.stack_pointer) /* longjmp leaves frames with no return. */
		unwind(meter, stack, frames_above(stack, frame.stack_pointer),
		       &meter->result.unfinished);
	g_array_append_val(stack->frames, frame);
	meter->open_calls++;
}

static void leave(PfMeter *meter, Stack *stack, const PfThread *thread, const PfEvent *event)
{
	/* The return has popped its address, which is where the entry's stack pointer was. */
	const uint64_t stack_pointer = event->counters.stack_pointer;
	const guint depth =
		stack_pointer ? frames_above(stack, stack_pointer - 1) : stack->frames->len - 1;

	if (depth >= stack->frames->len) {
		meter->result.unmatched++;
		return;
	}
	unwind(meter, stack, depth + 1, &meter->result.unfinished);

	const int64_t entered_ns = g_array_index(stack->frames, Frame, depth).time_ns;
	PfTimedCall call = { MAX(event->time_ns - entered_ns, 0),
			     entered_ns - meter->setup.origin_ns, thread->pid, thread->tid };
	int64_t returned = 0;

	memcpy(call.comm, thread->comm, sizeof(call.comm));
	pf_durations_add(meter->result.durations, &call);
	for (uint32_t i = 0; !depth && i < meter->setup.counters; i++)
		meter->result.inside[i] += stack->counted[i];
	unwind(meter, stack, depth, &returned);
}

static void feed_sample(PfMeter *meter, const PfEvent *event)
{
	const uint32_t count = MIN(event->counters.count, MOST_VALUES);
	int64_t rise[MOST_VALUES] = { 0 };

	if (event->cpu >= meter->setup.cpus)
		return;
	for (uint32_t i = 0; i < count; i++) {
		rise[i] = (int64_t)(event->counters.values[i] - meter->last[event->cpu][i]);
		meter->last[event->cpu][i] = event->counters.values[i];
	}
	meter->result.samples++;

	/* The sampler whose count rose is the one that fired. More than one: some were lost. */
	const bool is_clear =
		rise[PF_GROUP_ENTER] + rise[PF_GROUP_EXIT] + rise[PF_GROUP_SWITCH] == 1;
	PfThread *thread = target_thread(meter, event);

	if (!is_clear) {
		meter->lost_until_ns = MAX(meter->lost_until_ns, event->time_ns);
		meter->result.samples--;
		return;
	}
	if (!thread || (!thread->user && rise[PF_GROUP_SWITCH]))
		return;
	meter->result.entries += rise[PF_GROUP_ENTER];
	if (event->time_ns < meter->from_ns || event->time_ns >= meter->until_ns)
		return;

	Stack *stack = stack_of(thread);

	if (stack->frames->len &&
	    g_array_index(stack->frames, Frame, 0).time_ns <= meter->lost_until_ns)
		unwind(meter, stack, 0, &meter->result.broken);
	for (uint32_t i = 0; stack->frames->len && i < meter->setup.counters; i++)
		stack->counted[i] += rise[PF_GROUP_FIRST_COUNTER + i];
	if (rise[PF_GROUP_ENTER])
		enter(meter, stack, event);
	else if (rise[PF_GROUP_EXIT])
		leave(meter, stack, thread, event);
}

/* The kernel steps over a probed instruction on a page of its own, which faults once. */
static void feed_fault(PfMeter *meter, const PfEvent *event)
{
	const PfThread *thread = target_thread(meter, event);
	const PfRegion *region =
		thread && thread->space ? pf_space_find(thread->space, event->fault.address) : NULL;

	if (!region || strcmp(region->object->name, "[uprobes]") != 0)
		return;

	Stack *stack = thread->user;

	meter->result.probe_faults++;
	for (uint32_t i = 0; stack && stack->frames->len && i < meter->setup.counters; i++)
		stack->counted[i] -= meter->setup.fault_counters >> i & 1;
}

void pf_meter_feed(const PfEvent *event, void *data)
{
	PfMeter *meter = data;

	if (event->type == PF_EVENT_COUNTERS)
		feed_sample(meter, event);
	else if (event->type == PF_EVENT_SAMPLE)
		feed_fault(meter, event);
	else if (event->type != PF_EVENT_GAP)
		pf_tasks_apply(meter->tasks, event);
	else if (event->gap.stream == PF_STREAM_SCOPE)
		meter->lost_until_ns = MAX(meter->lost_until_ns, event->gap.until_ns);
	else
		meter->tasks_lost |= event->gap.stream == PF_STREAM_TASKS;
}

const PfMeterResult *pf_meter_result(const PfMeter *meter)
{
	return &meter->result;
}

int64_t pf_meter_open_calls(const PfMeter *meter)
{
	return meter->open_calls;
}
