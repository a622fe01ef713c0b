/* The stack of a task as it leaves its CPU. Where switches come too fast, only some are taken. */
#include <sys/ioctl.h>

#include "daemon/rings/stacks.h"
#include "daemon/sys/clock.h"

#define RING_SIZE (1 * MIB)
#define RING_SIZE_WITH_STACKS (16 * MIB)
#define LOOK_INTERVAL NSEC_PER_SEC
#define GLANCE_INTERVAL (100 * NSEC_PER_MSEC)
#define STOP_MAX (10 * NSEC_PER_SEC)

static int waits_probe(struct source *source, struct error *error)
{
	struct perf_ring ring;
	int cpu = 0;

	/* The event happens in the kernel, whichever code is recorded. So it leaves out its own address. */
	source->attr = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
		.write_backward = 1,
	};
	stacks_configure(source);
	source->wanted_size = source->attr.sample_stack_user ? RING_SIZE_WITH_STACKS : RING_SIZE;
	while (!cpu_mask_has(&source->settings.cpus, cpu))
		cpu++;

	int r = perf_ring_open(&ring, &source->attr, &source->scope, cpu, (size_t)getpagesize(), 0, error);

	if (r >= 0)
		perf_ring_close(&ring);
	return r == -ENOBUFS ? 0 : r;
}

static void waits_layout(uint64_t ring_size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_WAITS] = ring_size;
}

static int waits_open(struct source *source, struct source_cpu *cpu, uint64_t ring_size, struct error *error)
{
	/* A storm then wakes the recorder well within a second's allowance of usual stacks. */
	source->attr.watermark = !source->scope.command;
	if (source->attr.watermark)
		source->attr.wakeup_watermark = (uint32_t)MIN(
			source->settings.wait_frequency * source->record_max / 16, ring_size / 2);

	int r = perf_ring_open(&cpu->ring, &source->attr, &source->scope, cpu->cpu, ring_size, 0, error);
	uint64_t now = perf_clock_now();

	cpu->pace = (struct pace){.period = 1,
				  .time = now,
				  .due = now + LOOK_INTERVAL,
				  .credit = source->settings.wait_frequency};
	return r < 0 ? r : source_start(source, cpu, error);
}

static void waits_copy(const struct source *source, struct source_cpu *cpu, bool frozen UNUSED)
{
	ring_copy_records(&cpu->copies[STREAM_WAITS], &cpu->ring, source->record_max);
}

/* How many stacks were written before `head`, since the last look. The newest few tell how large they are. */
static uint64_t stacks_taken(const struct source_cpu *cpu, uint64_t head)
{
	const struct perf_ring *ring = &cpu->ring;
	uint64_t written = cpu->pace.head - head, bytes = 0, records = 0;

	while (bytes < MIN(written, ring->data_size / 4) && records < 64) {
		const struct perf_event_header *record =
			(const void *)(ring->data + ((head + bytes) & (ring->data_size - 1)));

		bytes += MAX(record->size, sizeof(*record)) & ~7U;
		records++;
	}
	return bytes ? written * records / bytes : 0;
}

/* The kernel's own frequency mode will not do: before Linux 6.12, its period never comes back down to 1. */
static void thin_out(struct source_cpu *cpu, uint64_t taken, uint64_t allowed, uint64_t frequency)
{
	uint64_t switches = taken * cpu->pace.period;

	/* A burst may use up what the second before it left over. */
	cpu->pace.credit = MIN(saturating_sub(cpu->pace.credit + allowed, taken), frequency);

	/* Odd, or it could keep meeting the same of two tasks that take turns. */
	uint64_t period = switches <= allowed + cpu->pace.credit ? 1 : (switches / allowed + 1) | 1;

	if (period != cpu->pace.period && ioctl(cpu->ring.fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
		cpu->pace.period = period;
}

/*
 * A new period does not reach the events that a command's threads and children have inherited. So they stop
 * until their stacks are paid for, and then run for as long as a second's worth took. Returns the stop's
 * length.
 */
static uint64_t stop_for_a_while(struct source_cpu *cpu, uint64_t taken, uint64_t elapsed, uint64_t frequency)
{
	uint64_t owed = saturating_sub(taken * NSEC_PER_SEC / frequency, elapsed);

	if (ioctl(cpu->ring.fd, PERF_EVENT_IOC_DISABLE, 0) < 0)
		return LOOK_INTERVAL;
	cpu->pace.next_run = MAX(elapsed * frequency / taken, 1);
	/* The second in which a storm began is forgiven. */
	return MIN(owed, elapsed >= LOOK_INTERVAL ? LOOK_INTERVAL : STOP_MAX);
}

static uint64_t waits_monitor(const struct source *source, struct source_cpu *cpu)
{
	struct pace *pace = &cpu->pace;
	uint64_t now = perf_clock_now(), elapsed = now - pace->time, delay = LOOK_INTERVAL;
	uint64_t head = __atomic_load_n(&cpu->ring.page->data_head, __ATOMIC_ACQUIRE);
	bool fills = source->attr.watermark && pace->head - head >= source->attr.wakeup_watermark / 2;

	if (now < pace->due && !fills)
		return pace->due - now;

	uint64_t taken = stacks_taken(cpu, head), frequency = source->settings.wait_frequency;
	uint64_t allowed = MAX(frequency * elapsed / NSEC_PER_SEC, 1);

	if (!source->scope.command) {
		thin_out(cpu, taken, allowed, frequency);
		/* Nothing would tell of the end of a storm. */
		delay = pace->period > 1 ? GLANCE_INTERVAL : LOOK_INTERVAL;
	} else if (pace->next_run && ioctl(cpu->ring.fd, PERF_EVENT_IOC_ENABLE, 0) == 0) {
		delay = pace->next_run;
		pace->next_run = 0;
	} else if (taken > allowed) {
		delay = stop_for_a_while(cpu, taken, elapsed, frequency);
	}
	pace->head = head;
	pace->time = now;
	pace->due = now + delay;
	return delay;
}

static int waits_describe(const struct source *source, struct manifest *manifest)
{
	manifest->layouts[STREAM_WAITS] = perf_layout_of(&source->attr);
	manifest->recorder.wait_frequency = (uint32_t)source->settings.wait_frequency;
	return 0;
}

const struct source_ops waits_source = {
	.name = "waits",
	.smallest_ring = 32 * KIB,
	.probe = waits_probe,
	.layout = waits_layout,
	.open = waits_open,
	.close = source_close_ring,
	.copy = waits_copy,
	.monitor = waits_monitor,
	.describe = waits_describe,
};
