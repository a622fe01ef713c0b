#include "daemon/sys/pmu.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/base/io.h"
#include "common/base/parse.h"

uint64_t pmu_capability(const char *pmu, const char *name)
{
	char line[32];

	if (read_line(line, sizeof(line), PMU_DIRECTORY "/%s/caps/%s", pmu, name) < 0)
		return 0;
	return strtoull(line, NULL, 16);
}

/* A format reads "config:14-17" or "config1:0,4-5". */
static int set_bits(const char *format, uint64_t value, struct perf_event_attr *attr)
{
	const char *list;
	struct cpu_mask bits;
	__u64 *word;

	if ((list = startswith(format, "config:")))
		word = &attr->config;
	else if ((list = startswith(format, "config1:")))
		word = &attr->config1;
	else if ((list = startswith(format, "config2:")))
		word = &attr->config2;
	else
		return -EINVAL;
	if (parse_cpu_list(list, &bits) < 0)
		return -EINVAL;
	for (int bit = 0; bit < 64; bit++) {
		if (!cpu_mask_has(&bits, bit))
			continue;
		*word |= (value & 1) << bit;
		value >>= 1;
	}
	return value ? -ERANGE : 0;
}

int pmu_set_field(const char *pmu, const char *name, uint64_t value, struct perf_event_attr *attr,
		  struct error *error)
{
	char format[128];

	if (read_line(format, sizeof(format), PMU_DIRECTORY "/%s/format/%s", pmu, name) < 0 ||
	    set_bits(format, value, attr) < 0)
		return error_set(error, -EOPNOTSUPP, "the kernel's %s driver does not take %s=%" PRIu64, pmu,
				 name, value);
	return 0;
}

static int probe_event(const char *pmu, struct perf_event_attr *event, struct error *error)
{
	uint64_t type;

	if (read_u64(&type, PMU_DIRECTORY "/%s/type", pmu) < 0)
		return error_set(error, -ENODEV, "this kernel has no %s events", pmu);
	*event = (struct perf_event_attr){.size = sizeof(*event), .type = (uint32_t)type};
	return 0;
}

int pmu_kprobe_event(const char *function, bool at_return, struct perf_event_attr *event, struct error *error)
{
	int r = probe_event("kprobe", event, error);

	if (r < 0)
		return r;
	event->config1 = (uintptr_t)function;
	return pmu_set_field("kprobe", "retprobe", at_return, event, error);
}

int pmu_uprobe_event(struct perf_event_attr *event, struct error *error)
{
	return probe_event("uprobe", event, error);
}

int pmu_open_for_programs(struct perf_event_attr event)
{
	event.disabled = 1;

	long fd = syscall(SYS_perf_event_open, &event, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? negative_errno() : (int)fd;
}

int pmu_attach_program(const struct perf_event_attr *event, int program)
{
	CLEANUP(closep) int fd = pmu_open_for_programs(*event);

	if (fd < 0)
		return fd;
	return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ? negative_errno() : take_fd(&fd);
}

int pmu_attach_kprobe(const char *function, bool at_return, int program)
{
	struct perf_event_attr event;
	int r = pmu_kprobe_event(function, at_return, &event, NULL);

	return r < 0 ? r : pmu_attach_program(&event, program);
}
