#include "daemon/sideband/module-watch.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/base/io.h"
#include "daemon/sideband/bpf-outputs.h"
#include "daemon/sideband/module-layout.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/pmu.h"
#include "daemon/sys/uevents.h"

#define TRACEFS_EVENTS "/sys/kernel/tracing/events"

enum { UEVENTS_PER_READ_MAX = 16384 };

static const struct {
	const char *path, *field;
} tracepoints[MODULE_CHANGES] = {
	[MODULE_LOADED] = {TRACEFS_EVENTS "/module/module_load/format", " name;\toffset:"},
	[MODULE_INITIALIZED] = {TRACEFS_EVENTS "/initcall/initcall_finish/format", " func;\toffset:"},
	[MODULE_FREED] = {TRACEFS_EVENTS "/module/module_free/format", " name;\toffset:"},
};

static uint64_t number_after(const struct buffer *text, const char *label)
{
	const char *found = strstr((const char *)text->data, label);

	return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

int module_tracepoints_find(struct module_tracepoints *points)
{
	struct module_tracepoints found;

	for (int i = 0; i < MODULE_CHANGES; i++) {
		CLEANUP(buffer_done) struct buffer format = {0};
		int r = read_file_at(AT_FDCWD, tracepoints[i].path, 64 * KIB, &format);

		if (r < 0)
			return r;
		found.of[i].id = number_after(&format, "\nID: ");
		found.of[i].field_offset = number_after(&format, tracepoints[i].field);
		if (!found.of[i].id || !found.of[i].field_offset)
			return -EBADMSG;
	}
	*points = found;
	return 0;
}

int sideband_event_open(uint32_t type, uint64_t config, int cpu, int ring_fd, bool wakes, int *fd)
{
	struct perf_event_attr attr = {
		.type = type,
		.size = sizeof(attr),
		.config = config,
		.sample_period = 1,
		.sample_type = MODULE_SAMPLE_TYPE,
		.sample_id_all = 1,
		.wakeup_events = wakes,
	};

	perf_clock_apply(&attr);
	*fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return *fd < 0 || ioctl(*fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd) < 0 ? negative_errno() : 0;
}

int module_tracepoints_attach(const struct module_tracepoints *points, int cpu, int ring_fd,
			      int fds[MODULE_CHANGES])
{
	int r = 0;

	/* Backwards, so that no load is seen whose end could be missed. */
	for (int i = MODULE_CHANGES - 1; r >= 0 && i >= 0; i--)
		r = sideband_event_open(PERF_TYPE_TRACEPOINT, points->of[i].id, cpu, ring_fd, true, &fds[i]);
	return r;
}

/* Room for the fixed fields of each tracepoint, and a name. */
struct frame {
	uint8_t record[32 + MODULE_NAME_SIZE];
};

static int attach_program(int outputs, uint64_t id)
{
	enum { CONTEXT = 6 };
	// clang-format off
	const struct bpf_insn code[] = {
		WITH_REGISTER(MOV, CONTEXT, R1),
		SET_ADDRESS(R1, record), SET(R2, sizeof(struct frame)), WITH_REGISTER(MOV, R3, CONTEXT),
		HELPER(probe_read_kernel),
		/* For programs, the kernel has put a pointer where the record has its id. */
		SET(R0, (int32_t)id), STORE(FRAME, AT(record), R0),
		WITH_REGISTER(MOV, R1, CONTEXT), SET_ADDRESS(R4, record), SET(R5, sizeof(struct frame)),
		OUTPUT(outputs),
		SET(R0, 1), EXIT,
	};
	// clang-format on
	const struct perf_event_attr event = {
		.type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = id};
	/* The kernel keeps both helpers for programs that declare this licence. */
	CLEANUP(closep)
	int program = bpf_prog_load(BPF_PROG_TYPE_TRACEPOINT, "lookback_module", "GPL", code,
				    ARRAY_SIZE(code), NULL);

	return program < 0 ? program : pmu_attach_program(&event, program);
}

int module_programs_start(struct module_programs *programs, const struct module_tracepoints *points)
{
	/* Backwards, as above. */
	for (int i = MODULE_CHANGES - 1; i >= 0; i--)
		if ((programs->events[i] = attach_program(programs->outputs, points->of[i].id)) < 0)
			return programs->events[i];
	return 0;
}

void module_programs_close(struct module_programs *programs)
{
	for (int i = 0; i < MODULE_CHANGES; i++)
		closep(&programs->events[i]);
	closep(&programs->outputs);
}

static int append_uevent(const char *message, struct buffer *events)
{
	const char *added = startswith(message, "add@/module/");
	const char *name = added ? added : startswith(message, "remove@/module/");
	struct journal_module event = {{JOURNAL_MODULE, sizeof(event), perf_clock_now()},
				       .change = added ? MODULE_LOADED : MODULE_FREED};

	if (!name || strchr(name, '/') || strlen(name) >= sizeof(event.name))
		return 0;
	memcpy(event.name, name, strlen(name));
	return buffer_append(events, &event, sizeof(event));
}

static int receive_uevents(int fd, struct buffer *events)
{
	for (int i = 0; i < UEVENTS_PER_READ_MAX; i++) {
		char message[PATH_MAX];
		int r = uevents_next(fd, message);

		if (r <= 0)
			return r;
		if (append_uevent(message, events) < 0)
			return -ENOMEM;
	}
	return -ENOBUFS;
}

static bool some_module_is_loading(void)
{
	CLEANUP(buffer_done) struct buffer list = {0};

	return module_list_read(&list) < 0 || strstr((const char *)list.data, " Loading ");
}

static bool has_load(const struct journal_module *from, const struct journal_module *to, const char *name)
{
	for (; from < to; from++)
		if (from->change == MODULE_LOADED && (!name || streq(from->name, name)))
			return true;
	return false;
}

int module_uevents_read(int fd, uint64_t since, struct buffer *events)
{
	size_t known = events->size;
	int r = receive_uevents(fd, events);

	if (events->size == known)
		return r;

	bool loading = some_module_is_loading();

	if (r >= 0)
		r = receive_uevents(fd, events);

	struct journal_module *first = (void *)(events->data + known),
			      *end = (void *)(events->data + events->size);

	/* If another module may have run in its place already, a module ends when it was last known to be
	 * there. */
	for (struct journal_module *event = first; event < end; event++)
		if (event->change == MODULE_FREED && (loading || has_load(event, end, NULL)) &&
		    !has_load(first, event, event->name))
			event->header.time = since;
	return r;
}
