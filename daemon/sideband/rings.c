#include "daemon/sideband/rings.h"

#include <assert.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/base/text.h"
#include "common/elf/filter-event.h"
#include "common/format/journal/cgroup-event.h"
#include "common/format/journal/perf-journal.h"
#include "daemon/sideband/bpf-outputs.h"
#include "daemon/sideband/cgroup-watch.h"
#include "daemon/sideband/doorbell.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/perf-ring.h"
#include "daemon/sys/uevents.h"

enum {
	BATCH_MS_MAX = 16,
	PASSES_MAX = 8,
	RING_SIZE_MIN = 16 * KIB,
};

/* How much a drain has found. */
enum flow { FLOW_NONE, FLOW_SOME, FLOW_FAST };

struct sideband_ring {
	struct perf_ring perf, bell;
	uint64_t started_at;
	uint64_t whole_until; /* nothing unnoticed was dropped before this time */
	bool loss_noticed;    /* the kernel's next report of a loss is no news */
	int cpu;
	bool machine_wide;
	int module_fds[MODULE_CHANGES];
};

struct sideband_rings {
	struct sideband_ring *rings;
	size_t count, capacity, ring_size;
	struct perf_layout layout;
	struct perf_event_attr attr; /* of the machine-wide event, as the kernel took it */
	bool follows_command, sees_machine;
	_Atomic bool misses_a_cpu;
	struct sideband_sink sink;
	bool pokes;
	int epoll_fd, stop_fd;
	struct background_job drainer;
	uint64_t lost;
	_Atomic uint64_t loss_found_at;
	const char *_Atomic module_source;
	_Atomic bool sees_filters, sees_cgroups;

	pthread_mutex_t lock;
	struct module_tracepoints tracepoints;
	struct module_programs module_programs; /* closed where perf events are used instead */
	struct filter_watch filters;
	struct cgroup_watch cgroups;
	char awaited[PATH_MAX]; /* how the path of a cgroup ends; empty for none */
	uint64_t made_at;
	int uevent_fd;
	uint64_t uevents_read_at;
	struct buffer module_events;
	struct buffer batch;
	uint64_t joined[(UINT16_MAX + 1) / sizeof(uint64_t)]; /* a record that wraps around its ring's end */
};

static const struct perf_event_header *record_at(struct sideband_rings *rings, const struct perf_ring *ring,
						 uint64_t position)
{
	size_t offset = position & (ring->data_size - 1), first = ring->data_size - offset;
	const struct perf_event_header *record = (const void *)(ring->data + offset);

	if (record->size <= first)
		return record;
	memcpy(rings->joined, record, first);
	memcpy((uint8_t *)rings->joined + first, ring->data, record->size - first);
	return (const void *)rings->joined;
}

static bool take_sample(struct sideband_rings *rings, const struct perf_event_header *sample)
{
	struct journal_module event;
	int r = cgroup_event_to_journal(sample, &rings->batch);

	if (r == 0)
		r = filter_event_to_journal(sample, &rings->batch);
	if (r != 0)
		return r > 0;
	return module_tracepoints_parse(&rings->tracepoints, sample, &event) >= 0 &&
	       buffer_append(&rings->module_events, &event, sizeof(event)) >= 0 &&
	       buffer_append(&rings->batch, &event, sizeof(event)) >= 0;
}

static void take_new_cgroup(struct sideband_rings *rings, const struct perf_event_header *record)
{
	const char *path = (const char *)(record + 1) + sizeof(uint64_t);
	size_t length = strlen(path), wanted = strlen(rings->awaited);
	struct perf_origin origin;

	if (wanted && length >= wanted && streq(path + length - wanted, rings->awaited) &&
	    perf_parse_origin(&rings->layout, record, &origin) >= 0)
		rings->made_at = MIN(rings->made_at ?: TIME_NEVER, origin.time);
}

/* Returns false if this record shows, or causes, a loss that was not known. */
static bool take_record(struct sideband_rings *rings, struct sideband_ring *ring,
			const struct perf_event_header *record)
{
	if (record->type == PERF_RECORD_SAMPLE)
		return take_sample(rings, record);
	if (record->type == PERF_RECORD_CGROUP)
		take_new_cgroup(rings, record);
	if (record->type != PERF_RECORD_LOST)
		return perf_record_to_journal(&rings->layout, record, &rings->batch) >= 0;

	const struct {
		struct perf_event_header header;
		uint64_t id, count;
	} *lost = (const void *)record;

	__atomic_add_fetch(&rings->lost, lost->count, __ATOMIC_RELAXED);
	return ring->loss_noticed;
}

static void report_loss(struct sideband_rings *rings, uint64_t since)
{
	rings->loss_found_at = perf_clock_now();
	rings->sink.lost(rings->sink.context, since);
}

static enum flow drain_ring(struct sideband_rings *rings, struct sideband_ring *ring, uint64_t now)
{
	struct perf_event_mmap_page *page = ring->perf.page;
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
	uint64_t safe_fill = ring->perf.data_size - SIDEBAND_RECORD_ROOM;
	bool whole = true, poked = false;

	if (head == tail) {
		ring->whole_until = now;
		return FLOW_NONE;
	}
	rings->batch.size = 0;
	for (uint64_t position = tail; position < head;) {
		const struct perf_event_header *record = record_at(rings, &ring->perf, position);
		struct perf_origin origin;

		if (record->size < sizeof(*record) || record->size > head - position) {
			whole = false;
			break;
		}
		position += record->size;
		poked |= record->type == PERF_RECORD_TEXT_POKE;
		whole &= take_record(rings, ring, record);
		if (whole && position - tail <= safe_fill && record->type != PERF_RECORD_SAMPLE &&
		    perf_parse_origin(&rings->layout, record, &origin) >= 0)
			ring->whole_until = origin.time;
	}
	rings->sink.records(rings->sink.context, &rings->batch);
	__atomic_store_n(&page->data_tail, head, __ATOMIC_SEQ_CST);

	/*
	 * The kernel reports a loss only with its next record, which may never come, and asking for the
	 * count would wait for that CPU. But it drops nothing until the ring is all but full.
	 */
	ring->loss_noticed = __atomic_load_n(&page->data_head, __ATOMIC_SEQ_CST) - tail > safe_fill;
	if (ring->loss_noticed || !whole)
		report_loss(rings, ring->whole_until);
	return poked || head - tail > ring->perf.data_size / 8 ? FLOW_FAST : FLOW_SOME;
}

static void drain_uevents(struct sideband_rings *rings)
{
	if (module_uevents_read(rings->uevent_fd, rings->uevents_read_at, &rings->module_events) < 0)
		report_loss(rings, rings->uevents_read_at);
	rings->uevents_read_at = perf_clock_now();
}

static int compare_module_events(const void *left, const void *right)
{
	return COMPARE(((const struct journal_module *)left)->header.time,
		       ((const struct journal_module *)right)->header.time);
}

static void report_modules(struct sideband_rings *rings)
{
	struct journal_module *events = (struct journal_module *)rings->module_events.data;
	size_t count = rings->module_events.size / sizeof(*events);

	if (count)
		qsort(events, count, sizeof(*events), compare_module_events);
	for (size_t i = 0; i < count; i++)
		rings->sink.module(rings->sink.context, &events[i]);
	rings->module_events.size = 0;
}

static enum flow drain_all(struct sideband_rings *rings)
{
	LOCKED(&rings->lock);
	size_t known = SIZE_MAX;
	enum flow most = FLOW_NONE;

	/* What led to a module's event may have come to a ring that this pass had left behind. */
	for (int pass = 0; pass < PASSES_MAX && known != rings->module_events.size; pass++) {
		uint64_t now = perf_clock_now();

		known = rings->module_events.size;
		for (size_t i = 0; i < rings->count; i++) {
			enum flow flow = drain_ring(rings, &rings->rings[i], now);

			most = MAX(most, flow);
		}
		if (rings->sink.drained)
			rings->sink.drained(rings->sink.context, now);
	}
	if (rings->uevent_fd >= 0)
		drain_uevents(rings);
	report_modules(rings);
	return most;
}

void sideband_rings_drain(struct sideband_rings *rings)
{
	drain_all(rings);
}

static void reset_doorbells(struct sideband_rings *rings)
{
	LOCKED(&rings->lock);

	for (size_t i = 0; i < rings->count; i++)
		doorbell_reset(&rings->rings[i].bell);
}

/* The first record is drained at once. While more follow, the batches grow longer, and no bell is needed. */
static void drain_until_stopped(void *context)
{
	struct sideband_rings *rings = context;
	struct pollfd stop = {.fd = rings->stop_fd, .events = POLLIN};
	struct epoll_event events[64];
	int pause_ms = 1, wait_ms = 0;
	enum flow flow;

	do {
		uint64_t before = perf_clock_now();
		bool woken = epoll_wait(rings->epoll_fd, events, ARRAY_SIZE(events), wait_ms) != 0;
		bool was_quiet = perf_clock_now() - before > BATCH_MS_MAX * NSEC_PER_MSEC;

		flow = drain_all(rings);
		if (flow == FLOW_FAST || was_quiet)
			pause_ms = 1;
		else if (flow == FLOW_SOME)
			pause_ms = MIN(2 * pause_ms, BATCH_MS_MAX);
		if (flow == FLOW_NONE && (woken || wait_ms == 0))
			reset_doorbells(rings);
		/* A record may have just missed the reset, or be a little later than its bell: look once
		 * more. */
		wait_ms = flow != FLOW_NONE ? 0 : woken || wait_ms == 0 ? BATCH_MS_MAX : -1;
	} while (poll(&stop, 1, flow == FLOW_NONE ? 0 : pause_ms) <= 0);
}

static int watch(struct sideband_rings *rings, int fd)
{
	/* By edge, because the event of a command that has exited hangs up for good. */
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? negative_errno() : 0;
}

static void detach_tracepoints(struct sideband_ring *ring)
{
	for (int i = 0; i < MODULE_CHANGES; i++)
		closep(&ring->module_fds[i]);
}

static void close_rings_from(struct sideband_rings *rings, size_t first)
{
	while (rings->count > first) {
		detach_tracepoints(&rings->rings[--rings->count]);
		perf_ring_close(&rings->rings[rings->count].perf);
		perf_ring_close(&rings->rings[rings->count].bell);
	}
}

static int open_ring(struct sideband_rings *rings, struct perf_event_attr attr, pid_t command, int cpu,
		     size_t size, struct error *error)
{
	struct scope scope = {.command = command, .cgroup_fd = -1};

	if (ARRAY_RESERVE(rings->rings, rings->capacity, rings->count + 1) < 0)
		return error_set(error, -ENOMEM, "%m");

	struct sideband_ring *ring = &rings->rings[rings->count];

	*ring = (struct sideband_ring){.whole_until = perf_clock_now(), .cpu = cpu, .machine_wide = !command};
	memset(ring->module_fds, -1, sizeof(ring->module_fds));

	/* Without a bell, the ring wakes the drainer itself. Each of a command's tasks would inherit one. */
	if (!command && doorbell_open(&ring->bell, attr, cpu) >= 0)
		attr.wakeup_watermark = (uint32_t)(size / 8);

	int r = perf_ring_open(&ring->perf, &attr, &scope, cpu, size, 0, error);

	if (r < 0) {
		perf_ring_close(&ring->bell);
		return r;
	}
	rings->count++;
	rings->layout = perf_layout_of(&attr);
	rings->ring_size = size;
	r = watch(rings, ring->perf.fd);
	if (r >= 0 && ring->bell.page)
		r = watch(rings, ring->bell.fd);
	if (r >= 0)
		r = perf_ring_enable(&ring->perf);
	ring->started_at = perf_clock_now();
	return r < 0 ? error_set(error, r, "cannot start the event of CPU %d: %m", cpu) : 0;
}

/* Opens one ring on each CPU, or none. What the kernel is too old for is taken out of attr. */
static int open_rings(struct sideband_rings *rings, struct perf_event_attr *attr, pid_t command,
		      const struct cpu_mask *cpus, size_t size, struct error *error)
{
	size_t first = rings->count, wanted = size;

	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		int r = cpu_mask_has(cpus, cpu) ? open_ring(rings, *attr, command, cpu, size, error) : 0;

		if (r >= 0 || r == -ENODEV)
			continue;
		close_rings_from(rings, first);
		if (r == -ENOBUFS && size / 2 >= MAX(RING_SIZE_MIN, (size_t)getpagesize()))
			size /= 2;
		else if (r == -EINVAL && attr->text_poke)
			attr->text_poke = 0;
		else if (r == -EINVAL && attr->cgroup)
			attr->cgroup = 0;
		else if (r == -EINVAL && attr->ksymbol)
			attr->ksymbol = 0;
		else
			return r;
		cpu = -1;
	}
	if (size < wanted)
		log_warning("locked memory is short: the sideband rings have %s each, not %s",
			    TEXT_SIZE(size), TEXT_SIZE(wanted));
	return rings->count > first ? 0 : error_set(error, -ENODEV, "no CPU takes the event");
}

static int open_all(struct sideband_rings *rings, pid_t command, size_t size, struct error *error)
{
	struct perf_event_attr tasks = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(tasks),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.watermark = 1,
		.wakeup_watermark = 1,
	};
	struct perf_event_attr kernel = tasks;
	struct cpu_mask cpus;
	char online[4096];
	int r = read_line(online, sizeof(online), "/sys/devices/system/cpu/online");

	if (r >= 0)
		r = parse_cpu_list(online, &cpus);
	if (r < 0)
		return error_set(error, r, "cannot read /sys/devices/system/cpu/online: %m");

	tasks.mmap = tasks.mmap2 = tasks.comm = tasks.comm_exec = tasks.task = 1;
	tasks.ksymbol = tasks.text_poke = tasks.cgroup = !command;
	r = open_rings(rings, &tasks, command, &cpus, size, error);
	rings->attr = tasks;
	rings->follows_command = command;
	rings->sees_machine = !command;
	rings->pokes = tasks.text_poke;
	if (r < 0 || !command)
		return r;

	/* Other tasks patch the kernel under the command too. Only the privileged may watch them. */
	kernel.ksymbol = kernel.text_poke = 1;
	rings->sees_machine = open_rings(rings, &kernel, 0, &cpus, size, NULL) >= 0;
	rings->attr = kernel;
	rings->pokes = rings->sees_machine && kernel.text_poke;
	return 0;
}

int sideband_rings_new(pid_t command, uint64_t ring_size, const struct sideband_sink *sink,
		       struct sideband_rings **result, struct error *error)
{
	CLEANUP(sideband_rings_freep) struct sideband_rings *rings = calloc(1, sizeof(*rings));

	if (!rings)
		return error_set(error, -ENOMEM, "cannot open the sideband rings: %m");
	rings->sink = *sink;
	rings->uevent_fd = -1;
	rings->module_programs = (struct module_programs)MODULE_PROGRAMS_INIT;
	rings->filters = (struct filter_watch)FILTER_WATCH_INIT;
	rings->cgroups = (struct cgroup_watch)CGROUP_WATCH_INIT;
	init_urgent_mutex(&rings->lock);
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	rings->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (rings->epoll_fd < 0 || rings->stop_fd < 0 || watch(rings, rings->stop_fd) < 0)
		return error_set(error, negative_errno(), "cannot watch the sideband rings: %m");

	int r = open_all(rings, command, MAX(ring_size, RING_SIZE_MIN), error);

	if (r < 0)
		return error_wrap(error, r, "cannot follow tasks and mappings");
	r = background_job_start(&rings->drainer, "lb-drain", drain_until_stopped, rings);
	if (r < 0)
		return error_set(error, r, "cannot start the sideband rings' thread: %m");
	/* In this order, because whoever the sink wakes may want to drain. */
	*result = TAKE_PTR(rings);
	background_job_wake(&(*result)->drainer);
	return 0;
}

void sideband_rings_free(struct sideband_rings *rings)
{
	if (!rings)
		return;
	if (rings->stop_fd >= 0)
		eventfd_write(rings->stop_fd, 1);
	background_job_stop(&rings->drainer);
	module_programs_close(&rings->module_programs);
	filter_watch_close(&rings->filters);
	cgroup_watch_close(&rings->cgroups);
	close_rings_from(rings, 0);
	closep(&rings->epoll_fd);
	closep(&rings->stop_fd);
	closep(&rings->uevent_fd);
	buffer_done(&rings->module_events);
	buffer_done(&rings->batch);
	free(rings->rings);
	free(rings);
}

static int connect_outputs(const struct sideband_rings *rings, int outputs, bool wakes)
{
	int r = 0;

	for (struct sideband_ring *ring = rings->rings; r >= 0 && ring < rings->rings + rings->count; ring++)
		if (ring->machine_wide)
			r = bpf_outputs_add_cpu(outputs, ring->cpu, ring->perf.fd, wakes);
	return r;
}

static bool watch_by_programs(struct sideband_rings *rings)
{
	struct module_programs *programs = &rings->module_programs;

	programs->outputs = bpf_outputs_new("lookback_module");
	if (programs->outputs >= 0 && connect_outputs(rings, programs->outputs, true) >= 0 &&
	    module_programs_start(programs, &rings->tracepoints) >= 0)
		return true;
	module_programs_close(programs);
	return false;
}

static bool watch_tracepoints(struct sideband_rings *rings)
{
	int r = rings->sees_machine ? module_tracepoints_find(&rings->tracepoints) : -EPERM;

	if (r >= 0 && watch_by_programs(rings))
		return true;
	for (struct sideband_ring *ring = rings->rings; r >= 0 && ring < rings->rings + rings->count; ring++)
		if (ring->machine_wide)
			r = module_tracepoints_attach(&rings->tracepoints, ring->cpu, ring->perf.fd,
						      ring->module_fds);
	for (size_t i = 0; r < 0 && i < rings->count; i++)
		detach_tracepoints(&rings->rings[i]);
	return r >= 0;
}

static bool watch_uevents(struct sideband_rings *rings)
{
	CLEANUP(closep) int fd = uevents_open();

	if (fd < 0 || watch(rings, fd) < 0)
		return false;
	rings->uevent_fd = take_fd(&fd);
	rings->uevents_read_at = perf_clock_now();
	return true;
}

void sideband_rings_watch_modules(struct sideband_rings *rings)
{
	LOCKED(&rings->lock);

	if (rings->module_source)
		return;
	if (watch_tracepoints(rings))
		rings->module_source = "tracepoints";
	else if (watch_uevents(rings))
		rings->module_source = "uevents";
	else
		log_warning("modules are not followed: neither their tracepoints nor uevents can be had");
}

void sideband_rings_watch_filters(struct sideband_rings *rings, const struct kernel_layout *layout)
{
	LOCKED(&rings->lock);

	assert(!rings->sees_filters);

	int r = rings->sees_machine ? filter_watch_open(&rings->filters) : -EPERM;

	if (r >= 0)
		r = connect_outputs(rings, rings->filters.outputs, true);
	if (r >= 0)
		r = filter_watch_start(&rings->filters, layout);
	rings->sees_filters = r >= 0;
	if (r >= 0)
		return;
	filter_watch_close(&rings->filters);
	log_warning("seccomp and socket filters will not decode: that takes kprobes, BTF and Linux 5.19 (%s)",
		    strerror(-r));
}

bool sideband_rings_see_filters(const struct sideband_rings *rings)
{
	return rings->sees_filters;
}

void sideband_rings_watch_cgroups(struct sideband_rings *rings, const struct kernel_layout *layout)
{
	LOCKED(&rings->lock);

	assert(!rings->sees_cgroups);

	int r = cgroup_watch_open(&rings->cgroups);

	/* Nothing has to be copied in time, so these wait for the next drain and cost the task no interrupt.
	 */
	if (r >= 0)
		r = connect_outputs(rings, rings->cgroups.outputs, false);
	if (r >= 0)
		r = cgroup_watch_start(&rings->cgroups, layout);
	rings->sees_cgroups = r >= 0;
	if (r >= 0)
		return;
	cgroup_watch_close(&rings->cgroups);
	if (r == -EXDEV)
		log_warning("tasks' cgroups will not be known: the recorder is in a PID namespace");
	else
		log_warning("tasks' cgroups will not be known: that takes BPF, BTF and Linux 5.8 (%s)",
			    strerror(-r));
}

bool sideband_rings_see_cgroups(const struct sideband_rings *rings)
{
	return rings->sees_cgroups;
}

void sideband_rings_scan_cgroups(struct sideband_rings *rings,
				 bool (*visit)(void *context, struct buffer *records), void *context)
{
	int r = rings->sees_cgroups ? cgroup_watch_scan(&rings->cgroups, visit, context) : 0;

	if (r < 0 && r != -ECANCELED)
		log_warning("cannot list the cgroups of running tasks: %s", strerror(-r));
}

uint64_t sideband_rings_await_cgroup(struct sideband_rings *rings, const char *ending)
{
	drain_all(rings);

	LOCKED(&rings->lock);
	uint64_t made_at = streq(rings->awaited, ending) ? rings->made_at : 0;

	snprintf(rings->awaited, sizeof(rings->awaited), "%s", ending);
	rings->made_at = 0;
	return made_at;
}

uint64_t sideband_rings_cgroup_made_at(struct sideband_rings *rings)
{
	drain_all(rings);

	LOCKED(&rings->lock);

	return rings->made_at;
}

static bool has_ring(const struct sideband_rings *rings, int cpu, bool machine_wide)
{
	for (size_t i = 0; i < rings->count; i++)
		if (rings->rings[i].cpu == cpu && rings->rings[i].machine_wide == machine_wide)
			return true;
	return false;
}

static int follow_modules_on(const struct sideband_rings *rings, struct sideband_ring *ring)
{
	if (rings->module_programs.outputs >= 0)
		return bpf_outputs_add_cpu(rings->module_programs.outputs, ring->cpu, ring->perf.fd, true);
	return module_tracepoints_attach(&rings->tracepoints, ring->cpu, ring->perf.fd, ring->module_fds);
}

static int add_cpu(struct sideband_rings *rings, int cpu, struct error *error)
{
	size_t known = rings->count;
	int r = open_ring(rings, rings->attr, 0, cpu, rings->ring_size, error);

	if (r >= 0 && rings->module_source && streq(rings->module_source, "tracepoints") &&
	    (r = follow_modules_on(rings, &rings->rings[known])) < 0)
		error_set(error, r, "cannot follow modules on CPU %d: %m", cpu);
	if (r >= 0 && rings->sees_filters &&
	    (r = bpf_outputs_add_cpu(rings->filters.outputs, cpu, rings->rings[known].perf.fd, true)) < 0)
		error_set(error, r, "cannot follow filters on CPU %d: %m", cpu);
	if (r >= 0 && rings->sees_cgroups &&
	    (r = bpf_outputs_add_cpu(rings->cgroups.outputs, cpu, rings->rings[known].perf.fd, false)) < 0)
		error_set(error, r, "cannot follow cgroups on CPU %d: %m", cpu);
	if (r < 0)
		close_rings_from(rings, known);
	return r;
}

int sideband_rings_follow_cpus(struct sideband_rings *rings, const struct cpu_change *change,
			       struct error *error)
{
	drain_all(rings);

	LOCKED(&rings->lock);
	bool came = false, misses = false;
	int r = 0;

	for (size_t i = rings->count; i-- > 0;) {
		struct sideband_ring ring = rings->rings[i];

		/* A command's events wait for their CPU to come back. */
		if (!ring.machine_wide ||
		    (cpu_mask_has(&change->online, ring.cpu) && !cpu_mask_has(&change->stale, ring.cpu)))
			continue;
		rings->rings[i] = rings->rings[rings->count - 1];
		rings->rings[rings->count - 1] = ring;
		close_rings_from(rings, rings->count - 1);
	}
	for (int cpu = 0; cpu < CPUS_MAX && r >= 0; cpu++) {
		if (!cpu_mask_has(&change->online, cpu))
			continue;
		misses |= rings->follows_command && !has_ring(rings, cpu, false);
		if (!rings->sees_machine || has_ring(rings, cpu, true))
			continue;
		came = true;
		r = add_cpu(rings, cpu, error);
	}
	/* Tasks have run there unseen. When such a CPU goes, a rescan can end the loss. */
	came |= misses != rings->misses_a_cpu;
	rings->misses_a_cpu = misses;
	if (came)
		report_loss(rings, change->since);
	return r;
}

bool sideband_rings_miss_a_cpu(const struct sideband_rings *rings)
{
	return rings->misses_a_cpu;
}

const char *sideband_rings_module_source(const struct sideband_rings *rings)
{
	return rings->module_source;
}

bool sideband_rings_lost_since(const struct sideband_rings *rings, uint64_t time)
{
	return rings->loss_found_at >= time;
}

bool sideband_rings_see_pokes(const struct sideband_rings *rings)
{
	return rings->pokes;
}

uint64_t sideband_rings_lost(const struct sideband_rings *rings)
{
	return __atomic_load_n(&rings->lost, __ATOMIC_RELAXED);
}

void sideband_rings_describe(const struct sideband_rings *rings, struct recorder_facts *facts)
{
	const char *source = rings->module_source;

	facts->sideband_rings = (uint32_t)rings->count;
	facts->sees_pokes = rings->pokes;
	if (source && streq(source, "tracepoints"))
		facts->tracepoints = rings->tracepoints;
}

int sideband_rings_mark(struct sideband_rings *rings, const struct ring_mark *template)
{
	struct ring_mark mark = *template;
	int r = 0;

	for (struct sideband_ring *ring = rings->rings; r >= 0 && ring < rings->rings + rings->count;
	     ring++) {
		mark.identity.role = MARK_SIDEBAND;
		mark.identity.cpu = ring->cpu;
		mark.identity.started_at = ring->started_at;
		r = perf_ring_mark(&ring->perf, &mark);
	}
	return r;
}
