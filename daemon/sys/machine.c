#include "daemon/sys/machine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/base/io.h"
#include "common/base/parallel.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"
#define STACK_SIZE (256 * KIB)

size_t cpu_mask_size(const struct cpu_mask *mask)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(mask->words); i++)
		count += (size_t)__builtin_popcountll(mask->words[i]);
	return count;
}

int machine_cpus(const char *list, struct cpu_mask *mask)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	char path[64];
	int r;

	snprintf(path, sizeof(path), CPU_DIRECTORY "/%s", list);
	r = read_file_at(AT_FDCWD, path, 64 * KIB, &text);
	return r < 0 ? r : parse_cpu_list((const char *)text.data, mask);
}

void machine_leave_tickless_cpus(void)
{
	struct cpu_mask allowed = {0}, tickless = {0};

	if (machine_cpus("nohz_full", &tickless) < 0 || !cpu_mask_size(&tickless) ||
	    sched_getaffinity(0, sizeof(allowed), (cpu_set_t *)&allowed) < 0)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(allowed.words); i++)
		allowed.words[i] &= ~tickless.words[i];
	/* It fails if none is left, and then the process was put there on purpose. */
	sched_setaffinity(0, sizeof(allowed), (cpu_set_t *)&allowed);
}

bool machine_has_run_guests(void)
{
	CLEANUP(fclosep) FILE *times = fopen("/proc/stat", "re");
	char guest[24], niced[24];

	return times && fscanf(times, "cpu %*s %*s %*s %*s %*s %*s %*s %*s %23s %23s", guest, niced) == 2 &&
	       !(streq(guest, "0") && streq(niced, "0"));
}

int machine_node_of(int cpu)
{
	CLEANUP(closedirp) DIR *directory = NULL;
	char path[64];

	snprintf(path, sizeof(path), CPU_DIRECTORY "/cpu%d", cpu);
	directory = opendir(path);
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		const char *number = startswith(entry->d_name, "node");
		uint64_t node;

		if (number && parse_u64(number, &node) == 0)
			return (int)node;
	}
	return -1;
}

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, data) == 0 &&
	       (data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

uint64_t machine_lockable(size_t online_cpus)
{
	struct rlimit limit = {0};
	uint64_t allowance = 0;

	if (has_capability(CAP_IPC_LOCK))
		return UINT64_MAX;
	getrlimit(RLIMIT_MEMLOCK, &limit);
	read_u64(&allowance, "/proc/sys/kernel/perf_event_mlock_kb");
	return saturating_add(limit.rlim_cur, allowance * KIB * online_cpus);
}

bool machine_may_record_kernel(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
	};
	CLEANUP(closep) int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd >= 0 || (errno != EACCES && errno != EPERM);
}

int start_urgent_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	pthread_attr_t attr;
	int r;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	r = pthread_create(thread, &attr, run, argument);
	pthread_attr_destroy(&attr);
	if (r)
		return -r;
	pthread_setname_np(*thread, name);
	pthread_setschedparam(*thread, SCHED_FIFO, &(struct sched_param){.sched_priority = PRIORITY_URGENT});
	return 0;
}

struct visit {
	int (*function)(void *);
	void *argument;
	int result;
};

static void *pay_visit(void *argument)
{
	struct visit *visit = argument;

	visit->result = visit->function(visit->argument);
	return NULL;
}

int run_on_cpu(int cpu, uint64_t patience, int (*function)(void *), void *argument)
{
	struct visit visit = {function, argument, 0};
	struct cpu_mask cpus = {0};
	pthread_attr_t attr;
	pthread_t thread;

	cpu_mask_add(&cpus, cpu);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(cpus), (cpu_set_t *)&cpus);
	pthread_attr_setstacksize(&attr, STACK_SIZE);

	int r = pthread_create(&thread, &attr, pay_visit, &visit);

	pthread_attr_destroy(&attr);
	/* A cpuset may forbid it. */
	if (r)
		return function(argument);
	if (thread_joins_within(thread, patience))
		return visit.result;
	/* A real-time task may never let it run there. */
	sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus);
	pthread_setaffinity_np(thread, sizeof(cpus), (cpu_set_t *)&cpus);
	pthread_join(thread, NULL);
	return visit.result;
}

void init_urgent_mutex(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	if (pthread_mutex_init(mutex, &attr))
		pthread_mutex_init(mutex, NULL);
	pthread_mutexattr_destroy(&attr);
}
