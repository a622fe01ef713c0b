#include "daemon/rings/cycles.h"

#include <sys/syscall.h>
#include <time.h>

#include "common/base/io.h"

enum { PMU_TYPE_SHIFT = 32 };
#define SPIN_TIME (5 * NSEC_PER_MSEC)

/* Only the PMUs of cores have a file `cpus`. Intel's must be named; of Arm's, the kernel finds the CPU's own.
 */
static bool read_kind(const char *pmus, const char *name, struct core_kind *kind)
{
	uint64_t type = 0;
	char list[4096];

	if (read_line(list, sizeof(list), "%s/%s/cpus", pmus, name) < 0 ||
	    parse_cpu_list(list, &kind->cpus) < 0 ||
	    (startswith(name, "cpu_") && read_u64(&type, "%s/%s/type", pmus, name) < 0))
		return false;
	kind->config = type << PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES;
	return true;
}

void core_kinds_read(const char *pmus, struct core_kinds *kinds)
{
	CLEANUP(closedirp) DIR *folder = opendir(pmus);
	struct core_kind *kind = kinds->list;

	for (const struct dirent *entry;
	     folder && kind < kinds->list + ARRAY_SIZE(kinds->list) - 1 && (entry = readdir(folder));)
		kind += read_kind(pmus, entry->d_name, kind);
	memset(&kind->cpus, 0xff, sizeof(kind->cpus));
	kind->config = PERF_COUNT_HW_CPU_CYCLES;
	kinds->count = (size_t)(kind + 1 - kinds->list);
}

size_t core_kind_of(const struct core_kinds *kinds, int cpu)
{
	size_t index = 0;

	while (!cpu_mask_has(&kinds->list[index].cpus, cpu))
		index++;
	return index;
}

static uint64_t thread_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

uint64_t cycles_measure_rate(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.exclude_guest = 1,
	};
	CLEANUP(closep) int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	struct {
		uint64_t cycles, time;
	} counted;

	if (fd < 0)
		return 0;
	/* Asking for the time enters the kernel, where nothing is counted. */
	for (uint64_t end = thread_time() + SPIN_TIME; thread_time() < end;)
		for (volatile int i = 0; i < 100000; i++)
			;
	if (read(fd, &counted, sizeof(counted)) != sizeof(counted) || !counted.time)
		return 0;
	return (uint64_t)((unsigned __int128)counted.cycles * NSEC_PER_SEC / counted.time);
}

uint64_t cycles_top_rate(int cpu)
{
	uint64_t kilohertz = 0;

	read_u64(&kilohertz, "/sys/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq", cpu);
	return kilohertz * 1000;
}
