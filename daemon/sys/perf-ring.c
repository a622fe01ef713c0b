#include "daemon/sys/perf-ring.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"

static uint64_t soft_limit(int resource)
{
	struct rlimit limit = {0};

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

static int explain_denial(int r, const struct perf_event_attr *attr, const struct scope *scope,
			  struct error *error)
{
	char level[16] = "unknown";
	int needed = !scope->command ? 0 : attr->exclude_kernel ? 2 : 1;

	read_line(level, sizeof(level), "/proc/sys/kernel/perf_event_paranoid");
	return error_set(error, r,
			 "perf_event_open: %m: recording %s needs root, or kernel.perf_event_paranoid at "
			 "most %d (it is %s)",
			 !scope->command        ? "the whole machine"
			 : attr->exclude_kernel ? "a command"
						: "the kernel",
			 needed, level);
}

static int explain_open(int r, const struct perf_event_attr *attr, const struct scope *scope, int cpu,
			struct error *error)
{
	if (r == -ENOENT && scope->cgroup_fd >= 0 && attr->type == PERF_TYPE_SOFTWARE)
		return error_set(
			error, r,
			"the cgroup has no perf_event controller: it is on another hierarchy, or none "
			"has been enabled in the root's cgroup.subtree_control yet");

	switch (r) {
	case -EACCES:
	case -EPERM:
		return explain_denial(r, attr, scope, error);
	case -EMFILE:
		return error_set(error, r,
				 "out of file descriptors at CPU %d: raise RLIMIT_NOFILE (ulimit -n, "
				 "LimitNOFILE=), which is %" PRIu64,
				 cpu, soft_limit(RLIMIT_NOFILE));
	case -EBUSY:
		return error_set(error, r, "another program is using the PMU of CPU %d", cpu);
	case -ENOSYS:
		return error_set(error, r, "this kernel has no perf events (CONFIG_PERF_EVENTS)");
	default:
		return error_set(error, r, "perf_event_open on CPU %d: %m", cpu);
	}
}

static int explain_mmap(int r, size_t size, int cpu, struct error *error)
{
	if (r == -EPERM)
		return error_set(
			error, -ENOBUFS,
			"cannot lock %s more for CPU %d: raise RLIMIT_MEMLOCK (ulimit -l, LimitMEMLOCK=), "
			"which is %s, or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK",
			TEXT_SIZE(size), cpu, TEXT_SIZE(soft_limit(RLIMIT_MEMLOCK)));
	return error_set(error, r, "cannot map a ring of %s for CPU %d: %m", TEXT_SIZE(size), cpu);
}

/* Some kernels fault the pages in one by one, which must not happen while a ring is frozen. */
static void touch_pages(const volatile uint8_t *memory, size_t size)
{
	size_t step = (size_t)getpagesize();

	for (size_t offset = 0; offset < size; offset += step)
		(void)memory[offset];
}

static int map_data(struct perf_ring *ring, bool overwrite, size_t size, int cpu, struct error *error)
{
	size_t page_size = (size_t)getpagesize();
	uint8_t *memory = mmap(NULL, page_size + size, PROT_READ | (overwrite ? 0 : PROT_WRITE), MAP_SHARED,
			       ring->fd, 0);

	if (memory == MAP_FAILED)
		return explain_mmap(negative_errno(), page_size + size, cpu, error);
	ring->page = (struct perf_event_mmap_page *)memory;
	ring->data = memory + page_size;
	ring->data_size = size;
	touch_pages(ring->data, size);
	return 0;
}

/* The data ring's mode was fixed when it was mapped, so one that overwrites goes on doing so. */
static int make_header_writable(struct perf_ring *ring)
{
	size_t size = (size_t)getpagesize() + ring->data_size;

	return mprotect(ring->page, size, PROT_READ | PROT_WRITE) < 0 ? negative_errno() : 0;
}

static int map_aux(struct perf_ring *ring, size_t size, int cpu, struct error *error)
{
	size_t offset = (size_t)getpagesize() + ring->data_size;
	void *memory;
	int r = make_header_writable(ring);

	if (r < 0)
		return error_set(error, r, "cannot set up the trace ring of CPU %d: %m", cpu);
	ring->page->aux_offset = offset;
	ring->page->aux_size = size;
	memory = mmap(NULL, size, PROT_READ, MAP_SHARED, ring->fd, (off_t)offset);
	if (memory == MAP_FAILED)
		return explain_mmap(negative_errno(), size, cpu, error);
	ring->aux = memory;
	ring->aux_size = size;
	touch_pages(ring->aux, size);
	return 0;
}

static int open_event(struct perf_event_attr *attr, const struct scope *scope, int cpu)
{
	bool by_cgroup = !scope->command && scope->cgroup_fd >= 0;
	int target = scope->command ? scope->command : scope->cgroup_fd;
	long fd;

	attr->size = sizeof(*attr);
	attr->disabled = 1;
	attr->sample_id_all = 1;
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	attr->inherit = attr->enable_on_exec = scope->command != 0;
	/* Alone it yields no record, but it puts the event on a list that a crash dump's reader can walk. */
	attr->comm_exec = 1;
	perf_clock_apply(attr);
	fd = syscall(SYS_perf_event_open, attr, target, cpu, -1,
		     PERF_FLAG_FD_CLOEXEC | (by_cgroup ? PERF_FLAG_PID_CGROUP : 0));
	return fd < 0 ? negative_errno() : (int)fd;
}

/* The cgroup may have been removed at any time since it was found. */
static int open_or_hold(struct perf_event_attr *attr, const struct scope *scope, int cpu, bool *vacant)
{
	int fd = open_event(attr, scope, cpu);

	*vacant = scope->vacant;
	if (fd != -ENOENT || scope->cgroup_fd < 0 || !cgroup_is_gone(scope->cgroup_fd))
		return fd;
	*vacant = true;
	return open_event(attr, &(struct scope){.cgroup_fd = -1}, cpu);
}

int perf_ring_open(struct perf_ring *ring, struct perf_event_attr *attr, const struct scope *scope, int cpu,
		   size_t data_size, size_t aux_size, struct error *error)
{
	struct perf_ring opened = {0};
	int r;

	opened.fd = open_or_hold(attr, scope, cpu, &opened.vacant);
	if (opened.fd < 0)
		return explain_open(opened.fd, attr, scope, cpu, error);
	r = map_data(&opened, attr->write_backward, data_size, cpu, error);
	if (r < 0) {
		close(opened.fd);
		return r;
	}
	if (aux_size && (r = map_aux(&opened, aux_size, cpu, error)) < 0) {
		perf_ring_close(&opened);
		return r;
	}
	opened.layout = perf_layout_of(attr);
	opened.attr = *attr;
	*ring = opened;
	return 0;
}

int perf_ring_reopen(struct perf_ring *ring, const struct scope *scope, int cpu, struct error *error)
{
	bool vacant;
	CLEANUP(closep) int fd = open_or_hold(&ring->attr, scope, cpu, &vacant);

	if (fd < 0)
		return explain_open(fd, &ring->attr, scope, cpu, error);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return error_set(error, negative_errno(), "cannot keep the ring of CPU %d: %m", cpu);
	/* The mapping keeps the first event alive. */
	perf_ring_disable(ring);
	close(ring->fd);
	ring->fd = take_fd(&fd);
	ring->vacant = vacant;
	return 0;
}

int perf_ring_add_event(const struct perf_ring *ring, struct perf_event_attr attr, const struct scope *scope,
			int cpu, struct error *error)
{
	CLEANUP(closep) int fd = open_event(&attr, scope, cpu);

	if (fd < 0)
		return explain_open(fd, &attr, scope, cpu, error);
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return error_set(error, negative_errno(), "cannot share a ring of CPU %d: %m", cpu);
	return take_fd(&fd);
}

size_t perf_ring_read(const struct perf_ring *ring, uint64_t position, void *out)
{
	size_t offset = position & (ring->data_size - 1);
	const struct perf_event_header *header = (const void *)(ring->data + offset);
	size_t stated = __atomic_load_n(&header->size, __ATOMIC_RELAXED);
	size_t size = MIN(MAX(stated, sizeof(*header)), ring->data_size),
	       first = MIN(size, ring->data_size - offset);

	memcpy(out, header, first);
	memcpy((uint8_t *)out + first, ring->data, size - first);
	return size;
}

bool perf_ring_take(struct perf_ring *ring, void *out)
{
	uint64_t tail = ring->page->data_tail;

	if (tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
		return false;
	tail += perf_ring_read(ring, tail, out);
	__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	return true;
}

int perf_event_try(struct perf_event_attr attr, const struct scope *scope, int cpu)
{
	bool vacant;
	CLEANUP(closep) int fd = open_or_hold(&attr, scope, cpu, &vacant);

	return MIN(fd, 0);
}

int perf_ring_enable(struct perf_ring *ring)
{
	return !ring->vacant && ioctl(ring->fd, PERF_EVENT_IOC_ENABLE, 0) < 0 ? negative_errno() : 0;
}

int perf_ring_disable(struct perf_ring *ring)
{
	return ioctl(ring->fd, PERF_EVENT_IOC_DISABLE, 0) < 0 ? negative_errno() : 0;
}

int perf_ring_mark(struct perf_ring *ring, const struct ring_mark *template)
{
	struct ring_mark *mark = (struct ring_mark *)((uint8_t *)ring->page + RING_MARK_OFFSET);
	struct ring_identity identity = template->identity;
	int r = ring->mark ? 0 : make_header_writable(ring);

	if (r < 0)
		return r;
	identity.data_size = ring->data_size;
	identity.aux_size = ring->aux_size;
	mark->version = RING_MARK_VERSION;
	mark->identity = identity;
	mark->opened_at = template->opened_at;
	mark->opened_by = template->opened_by;
	mark->description_size = template->description_size;
	memcpy(mark->description, template->description, template->description_size);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	memcpy(mark->magic, RING_MARK_MAGIC, sizeof(mark->magic));
	ring->mark = mark;
	return 0;
}

void perf_ring_mark_pause(struct perf_ring *ring, uint64_t from)
{
	if (!ring->mark)
		return;
	/* In this order: an end before the start says that there is no pause yet. */
	__atomic_store_n(&ring->mark->paused_from, from, __ATOMIC_RELEASE);
	__atomic_store_n(&ring->mark->paused_until, TIME_NEVER, __ATOMIC_RELEASE);
}

void perf_ring_mark_resumption(struct perf_ring *ring, uint64_t time)
{
	if (ring->mark)
		__atomic_store_n(&ring->mark->paused_until, time, __ATOMIC_RELEASE);
}

void perf_ring_close(struct perf_ring *ring)
{
	if (!ring->page)
		return;
	if (ring->mark)
		explicit_bzero(ring->mark->magic, sizeof(ring->mark->magic));
	if (ring->aux) {
		/* munmap() would wait for a CPU that is stuck with the lock that every thread needs for
		 * memory. */
		perf_ring_disable(ring);
		munmap((void *)ring->aux, ring->aux_size);
	}
	munmap(ring->page, (size_t)getpagesize() + ring->data_size);
	close(ring->fd);
	*ring = (struct perf_ring){.fd = -1};
}
