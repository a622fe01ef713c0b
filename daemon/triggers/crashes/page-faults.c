/*
 * The crashes of a recorded command, for a user who may watch no signal. Such a user may sample page faults,
 * and their completions. A thread whose last page fault was never completed has crashed there.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/epoll.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/rings/stacks.h"
#include "daemon/sys/machine.h"
#include "daemon/triggers/event-rings.h"

#define FAULT_RING_SIZE (64 * KIB)
/* From the fault to the end of a process whose status is no longer to be had. */
#define DYING_TIME_MAX NSEC_PER_SEC

enum { RECORD_MAX = 2048 };

static const uint64_t completions[] = {PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ};

struct fault_cpu {
	int cpu;
	struct perf_ring faults, exits;
	int completion_fds[ARRAY_SIZE(completions)];
};

struct page_fault_watcher {
	struct watcher base;
	struct fault_cpu *cpus;
	size_t count;
	uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

/* The last that the rings have of one thread. */
struct last_fault {
	uint64_t record[RECORD_MAX / sizeof(uint64_t)];
	uint64_t time;
	uint64_t whole_since; /* no ring has overwritten anything later */
};

/* A completion has the same layout as a fault, and is told by its empty call chain. */
static int open_faults(struct fault_cpu *cpu, const struct scope *scope, struct error *error)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_PAGE_FAULTS,
				       .sample_period = 1,
				       .sample_type = PERF_SAMPLE_ADDR,
				       .exclude_kernel = 1,
				       .exclude_hv = 1,
				       .exclude_callchain_kernel = 1,
				       .write_backward = 1};

	stacks_ask_for_chain(&attr);

	int r = perf_ring_open(&cpu->faults, &attr, scope, cpu->cpu,
			       MAX(FAULT_RING_SIZE, (size_t)getpagesize()), 0, error);

	attr.exclude_callchain_user = 1;
	for (size_t i = 0; i < ARRAY_SIZE(completions) && r >= 0; i++) {
		attr.config = completions[i];
		r = cpu->completion_fds[i] = perf_ring_add_event(&cpu->faults, attr, scope, cpu->cpu, error);
	}
	return MIN(r, 0);
}

static int open_exits(struct fault_cpu *cpu, const struct scope *scope, int epoll_fd, struct error *error)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
				       .config = PERF_COUNT_SW_DUMMY,
				       .task = 1,
				       .exclude_kernel = 1,
				       .exclude_hv = 1,
				       .watermark = 1,
				       .wakeup_watermark = 1};
	int r = perf_ring_open(&cpu->exits, &attr, scope, cpu->cpu, (size_t)getpagesize(), 0, error);

	/* By edge, because the event of a command that has exited hangs up for good. */
	if (r >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, cpu->exits.fd,
				&(struct epoll_event){.events = EPOLLIN | EPOLLET}) < 0)
		return error_set(error, negative_errno(), "%m");
	return r;
}

static int open_page_faults(struct watcher *base, struct error *error)
{
	struct page_fault_watcher *watcher = (struct page_fault_watcher *)base;
	const struct scope scope = {.command = base->command, .cgroup_fd = -1};
	struct cpu_mask online;
	int r = machine_cpus("online", &online);

	if (r < 0)
		return error_set(error, r, "cannot read which CPUs are online from /sys: %m");
	base->poll = (struct pollfd){.fd = epoll_create1(EPOLL_CLOEXEC), .events = POLLIN};
	watcher->cpus = calloc(cpu_mask_size(&online), sizeof(*watcher->cpus));
	if (base->poll.fd < 0 || !watcher->cpus)
		return error_set(error, negative_errno(), "%m");
	for (int number = 0; number < CPUS_MAX && r >= 0; number++) {
		if (!cpu_mask_has(&online, number))
			continue;

		struct fault_cpu *cpu = &watcher->cpus[watcher->count++];

		cpu->cpu = number;
		memset(cpu->completion_fds, -1, sizeof(cpu->completion_fds));
		r = open_faults(cpu, &scope, error) ?: open_exits(cpu, &scope, base->poll.fd, error);
	}
	return r;
}

static void close_page_faults(struct watcher *base)
{
	struct page_fault_watcher *watcher = (struct page_fault_watcher *)base;

	while (watcher->count) {
		struct fault_cpu *cpu = &watcher->cpus[--watcher->count];

		for (size_t i = 0; i < ARRAY_SIZE(completions); i++)
			closep(&cpu->completion_fds[i]);
		perf_ring_close(&cpu->faults);
		perf_ring_close(&cpu->exits);
	}
	free(watcher->cpus);
	closep(&base->poll.fd);
}

/* From the newest record back to the thread's, or to one that is older than what has been found. */
static void search_ring(struct page_fault_watcher *watcher, const struct perf_ring *ring, int tid,
			struct last_fault *last)
{
	const struct perf_event_header *record = (const void *)watcher->record;
	struct perf_origin origin = {.time = TIME_NEVER};

	/* The head falls from 0. */
	for (uint64_t at = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE); at;
	     at += record->size) {
		size_t size = perf_ring_read(ring, at, watcher->record);

		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (size > RECORD_MAX || at - ring->page->data_head + size + RECORD_MAX > ring->data_size ||
		    perf_parse_origin(&ring->layout, record, &origin) < 0) {
			last->whole_since = MAX(last->whole_since, origin.time);
			return;
		}
		if (origin.time < last->time)
			return;
		if (origin.tid == tid && record->type == PERF_RECORD_SAMPLE) {
			memcpy(last->record, record, size);
			last->time = origin.time;
			return;
		}
	}
}

/* As wait() has it, or -1 if the process has been reaped. It is field 52. */
static int read_status(int pid)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	char path[32], *field;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	if (read_file_at(AT_FDCWD, path, 4 * KIB, &text) < 0)
		return -1;
	field = strrchr((char *)text.data, ')');
	for (int number = 2; field && number < 52; number++)
		field = strchr(field + 1, ' ');
	return field ? (int)strtol(field, NULL, 10) : -1;
}

static bool has_crashed(struct page_fault_watcher *watcher, size_t cpu_index, const struct perf_origin *end,
			struct trigger *hit)
{
	int status = read_status(end->pid), signal = status < 0 ? 0 : status & 0x7f;
	struct last_fault last = {0};
	struct perf_sample sample;

	if (status >= 0 && signal != SIGSEGV && signal != SIGBUS)
		return false;
	/* The CPU on which it ended first, so that the search of the others is short. */
	for (size_t i = 0; i < watcher->count; i++)
		search_ring(watcher, &watcher->cpus[(cpu_index + i) % watcher->count].faults, end->tid,
			    &last);
	if (!last.time ||
	    perf_parse_sample(&watcher->cpus->faults.layout, (const void *)last.record, &sample) < 0 ||
	    !sample.chain_count)
		return false;
	if (!signal && (last.whole_since > last.time || end->time - last.time > DYING_TIME_MAX))
		return false;

	/* After the header, the identifier, the task and the time. */
	uint64_t address = last.record[4];

	hit_from_sample(hit, &sample);
	hit->cause.has_address = true;
	hit->cause.address = address;
	hit->victim = (struct victim){
		.task = {.pid = end->pid, .tid = end->tid}, .signal = signal, .sent_by_kernel = signal};
	task_identity_from_proc(&hit->victim.task);
	snprintf(hit->origin.program, sizeof(hit->origin.program), "%s", hit->victim.task.comm);
	if (signal)
		snprintf(hit->detail, sizeof(hit->detail),
			 "%s died of SIG%s, after a page fault at address 0x%" PRIx64 " had failed",
			 CAUSE_TASK(&hit->cause), sigabbrev_np(signal), address);
	else
		snprintf(hit->detail, sizeof(hit->detail),
			 "%s ended %s after a page fault at address 0x%" PRIx64 " had failed",
			 CAUSE_TASK(&hit->cause), TEXT_DURATION((int64_t)(end->time - last.time)), address);
	return true;
}

static int next_crash(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct page_fault_watcher *watcher = (struct page_fault_watcher *)base;
	const struct perf_event_header *record = (const void *)watcher->record;
	struct epoll_event edges[16];
	struct perf_origin end;

	while (epoll_wait(base->poll.fd, edges, ARRAY_SIZE(edges), 0) == ARRAY_SIZE(edges))
		;
	for (size_t i = 0; i < watcher->count; i++) {
		struct perf_ring *ring = &watcher->cpus[i].exits;

		while (perf_ring_take(ring, watcher->record))
			if (record->type == PERF_RECORD_EXIT &&
			    perf_parse_origin(&ring->layout, record, &end) >= 0 &&
			    has_crashed(watcher, i, &end, hit))
				return 1;
	}
	return 0;
}

const struct watcher_ops page_fault_watcher = {
	.size = sizeof(struct page_fault_watcher),
	.open = open_page_faults,
	.close = close_page_faults,
	.next = next_crash,
};
