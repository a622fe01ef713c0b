#include "client/control/probes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "client/control/request.h"
#include "common/base/io.h"
#include "common/base/pid-namespace.h"
#include "common/base/text.h"

#define CS_ETM "/sys/bus/event_source/devices/cs_etm"
#define INTEL_PT "/sys/bus/event_source/devices/intel_pt"
#define AS_ROOT "run lookbackd as root"

#ifdef __aarch64__
#define ON_ARM true
#else
#define ON_ARM false
#endif

enum { EVERY_TASK = -1, THIS_TASK = 0 };

void conclude(struct finding *finding, enum verdict verdict, const char *remedy, const char *format, ...)
{
	va_list arguments;

	finding->verdict = verdict;
	finding->remedy = remedy;
	va_start(arguments, format);
	vsnprintf(finding->detail, sizeof(finding->detail), format, arguments);
	va_end(arguments);
}

static void append_word(struct finding *finding, const char *word)
{
	size_t length = strlen(finding->detail);

	snprintf(finding->detail + length, sizeof(finding->detail) - length, " %s", word);
}

static const char *sysctl_text(char out[static 32], const char *name)
{
	return read_line(out, 32, "/proc/sys/kernel/%s", name) < 0 ? "unknown" : out;
}
#define SYSCTL(name) sysctl_text((char[32]){0}, (name))

static bool has_capability(int capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	return syscall(SYS_capget, &header, sets) == 0 &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

/* The event is never enabled, so it disturbs nobody. */
static int open_event(uint32_t type, uint64_t config, pid_t task, bool kernel)
{
	struct perf_event_attr attr = {.type = type,
				       .size = sizeof(attr),
				       .config = config,
				       .sample_period = type <= PERF_TYPE_SOFTWARE ? 10000000 : 0,
				       .disabled = 1,
				       .exclude_kernel = !kernel,
				       .exclude_hv = !kernel};
	long fd = syscall(SYS_perf_event_open, &attr, task, task == EVERY_TASK ? sched_getcpu() : -1, -1,
			  PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? negative_errno() : (int)fd;
}

static int try_event(uint32_t type, uint64_t config, pid_t task, bool kernel)
{
	CLEANUP(closep) int fd = open_event(type, config, task, kernel);

	return MIN(fd, 0);
}

static void probe_daemon(struct machine *machine, struct finding *finding)
{
	json_auto_t *status = NULL;
	struct error error;
	int r = request_get(machine->socket, "/v1/status", &status, &error);
	const char *source = member_text(status, "source", "none");
	const char *loses = json_string_value(json_array_get(json_object_get(status, "crash_loses"), 0));
	const json_t *stop = json_object_get(status, "event_stop");

	machine->daemon_records = json_is_true(json_object_get(status, "recording"));
	machine->daemon_traces = streq(source, "intel_pt");
	machine->daemon_has_coresight = streq(source, "coresight");
	machine->daemon_in_namespace = json_is_true(json_object_get(status, "pid_namespace"));
	machine->daemon_stops_at_event = streq(member_text(stop, "means", ""), "trace-stop");
	snprintf(machine->late_stops, sizeof(machine->late_stops), "%s", member_text(stop, "why", ""));
	snprintf(machine->crash_loses, sizeof(machine->crash_loses), "%s", loses ? loses : "");
	if (r < 0)
		conclude(finding, VERDICT_LIMITED, r == -ECONNREFUSED ? "start lookbackd" : NULL, "%s",
			 error.text);
	else if (!machine->daemon_records)
		conclude(finding, VERDICT_LIMITED, "see `lookback status`",
			 "lookbackd runs but does not record");
	else
		conclude(finding, VERDICT_OK, NULL, "lookbackd (pid %" PRIu64 ") records with %s",
			 member_number(status, "pid"), source);
}

void probe_perf_events(struct machine *machine, struct finding *finding)
{
	const char *paranoid = SYSCTL("perf_event_paranoid");
	int r = try_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, EVERY_TASK, true);

	machine->can_sample = r == 0;
	if (r == 0)
		conclude(finding, VERDICT_OK, NULL, "every CPU can be recorded (perf_event_paranoid is %s)",
			 paranoid);
	else if (try_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, THIS_TASK, false) == 0)
		conclude(finding, VERDICT_FAILED,
			 AS_ROOT ", or record one program with `lookbackd -- COMMAND`",
			 "this user may record only their own commands (perf_event_paranoid is %s)",
			 paranoid);
	else
		conclude(finding, VERDICT_FAILED,
			 r == -ENOSYS
				 ? "use a kernel with CONFIG_PERF_EVENTS, and no seccomp filter against it"
			 : r == -EPERM || geteuid() == 0 ? "give the container CAP_SYS_ADMIN, and let its "
							   "seccomp filter pass perf_event_open"
							 : AS_ROOT
				 ", or allow `lookbackd -- COMMAND` with sysctl kernel.perf_event_paranoid=2",
			 "perf_event_open: %s (perf_event_paranoid is %s)", strerror(-r), paranoid);
}

static void probe_capabilities(struct machine *machine UNUSED, struct finding *finding)
{
	static const struct {
		int bit;
		bool within_sys_admin;
		const char *name;
	} wanted[] = {
		{CAP_PERFMON, true, "CAP_PERFMON"},
		{CAP_BPF, true, "CAP_BPF"},
		{CAP_CHECKPOINT_RESTORE, true, "CAP_CHECKPOINT_RESTORE"},
		{CAP_IPC_LOCK, false, "CAP_IPC_LOCK"},
		{CAP_SYS_RAWIO, false, "CAP_SYS_RAWIO"},
		{CAP_SYSLOG, false, "CAP_SYSLOG"},
		{CAP_SYS_PTRACE, false, "CAP_SYS_PTRACE"},
		{CAP_DAC_READ_SEARCH, false, "CAP_DAC_READ_SEARCH"},
	};

	conclude(finding, VERDICT_OK, NULL, "this user has all that the daemon needs");
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (has_capability(wanted[i].bit) ||
		    (wanted[i].within_sys_admin && has_capability(CAP_SYS_ADMIN)))
			continue;
		if (finding->verdict == VERDICT_OK)
			conclude(finding, VERDICT_LIMITED,
				 geteuid() ? AS_ROOT : "grant them to the container or service",
				 "this user lacks");
		append_word(finding, wanted[i].name);
	}
}

/* What counts is where the daemon runs, or else where one that was started from here would. */
static void probe_pid_namespace(struct machine *machine, struct finding *finding)
{
	if (machine->daemon_records ? machine->daemon_in_namespace : in_pid_namespace())
		conclude(finding, VERDICT_LIMITED, PID_NAMESPACE_REMEDY, PID_NAMESPACE_EFFECT);
	else
		conclude(finding, VERDICT_OK, NULL, "every task that is recorded can be named");
}

static bool in_virtual_machine(void)
{
#if defined(__x86_64__)
	unsigned eax, ebx, ecx, edx;

	return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx >> 31;
#else
	return access("/sys/hypervisor/type", F_OK) == 0;
#endif
}

static void probe_virtualization(struct machine *machine UNUSED, struct finding *finding)
{
	conclude(finding, VERDICT_OK, NULL, "%s",
		 in_virtual_machine() ? "a virtual machine: its hypervisor decides what hardware it sees"
				      : "no hypervisor was seen");
}

static void probe_pmu(struct machine *machine UNUSED, struct finding *finding)
{
	int r = try_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, THIS_TASK, false);

	if (r == 0)
		conclude(finding, VERDICT_OK, NULL, "samples can be taken on CPU cycles");
	else if (r == -EACCES || r == -EPERM)
		conclude(finding, VERDICT_LIMITED, AS_ROOT, "this user may not count cycles");
	else
		conclude(finding, VERDICT_LIMITED,
			 in_virtual_machine() ? "turn on the hypervisor's virtual PMU" : NULL,
			 "no cycle counter: samples come from a timer, which misses code that has interrupts "
			 "off");
}

static void append_pt_caps(struct finding *finding)
{
	static const char *const caps[] = {"mtc", "psb_cyc", "ip_filtering", "num_address_ranges",
					   "topa_multiple_entries"};
	char value[32], word[64];

	for (size_t i = 0; i < ARRAY_SIZE(caps); i++) {
		if (read_line(value, sizeof(value), INTEL_PT "/caps/%s", caps[i]) < 0)
			continue;
		snprintf(word, sizeof(word), "%s=%s", caps[i], value);
		append_word(finding, word);
	}
}

static void probe_intel_pt(struct machine *machine, struct finding *finding)
{
	uint64_t type;

	if (ON_ARM) {
		conclude(finding, VERDICT_OK, NULL, "not for this kind of CPU");
		return;
	}
	if (read_u64(&type, INTEL_PT "/type") < 0) {
		conclude(finding, VERDICT_LIMITED,
			 in_virtual_machine()
				 ? "use an Intel CPU on bare metal, or have the hypervisor pass PT through"
				 : "use an Intel CPU from Broadwell on",
			 "the kernel offers no Intel PT, so snapshots hold samples only");
		return;
	}
	int r = machine->daemon_traces ? 0 : try_event(type, 0, EVERY_TASK, true);

	machine->can_trace = r == 0;
	if (r == 0)
		conclude(finding, VERDICT_OK, NULL, "%s;",
			 machine->daemon_traces ? "in use by lookbackd" : "free to use");
	else if (r == -EBUSY)
		conclude(finding, VERDICT_LIMITED, "end the other user of Intel PT, LBR or BTS, such as perf",
			 "taken by another program;");
	else
		conclude(finding, VERDICT_LIMITED, r == -EACCES || r == -EPERM ? AS_ROOT : NULL,
			 "present, but cannot be opened: %s;", strerror(-r));
	append_pt_caps(finding);
}

/* Only the daemon's attempt tells whether BPF, kprobes and the CPU all allow it. */
static void probe_event_stop(struct machine *machine, struct finding *finding)
{
	if (!machine->daemon_traces && !machine->daemon_has_coresight)
		conclude(finding, VERDICT_OK, NULL, "%s",
			 machine->can_trace || machine->has_coresight ? "not known until lookbackd traces"
								      : "there is no trace to stop");
	else if (!machine->daemon_stops_at_event)
		conclude(finding, VERDICT_LIMITED, "use a fast console, and a large RingSize",
			 "by a thread that the event wakes, so an oops may overwrite its own cause: %s",
			 machine->late_stops);
	else if (*machine->late_stops)
		conclude(finding, VERDICT_LIMITED, NULL, "by TraceStop, but at a tracepoint by a thread: %s",
			 machine->late_stops);
	else
		conclude(finding, VERDICT_OK, NULL,
			 "by TraceStop: an event stops its own CPU's trace at once");
}

static void probe_coresight(struct machine *machine, struct finding *finding)
{
	uint64_t type;

	if (read_u64(&type, CS_ETM "/type") < 0) {
		conclude(finding, machine->can_trace ? VERDICT_OK : VERDICT_LIMITED,
			 ON_ARM ? "if the machine has trace units, load coresight-etm4x and their sink's "
				  "driver"
				: NULL,
			 "the kernel offers no Arm CoreSight");
		return;
	}

	int r = machine->daemon_has_coresight ? 0 : try_event(type, 0, EVERY_TASK, true);

	machine->has_coresight = r == 0;
	if (r == 0)
		conclude(finding, VERDICT_OK, NULL, "%s; recording with it is experimental",
			 machine->daemon_has_coresight ? "in use by lookbackd" : "present");
	else
		conclude(finding, VERDICT_LIMITED, r == -EACCES || r == -EPERM ? AS_ROOT : NULL,
			 "present, but cannot be opened: %s", strerror(-r));
}

static void probe_tsc(struct machine *machine, struct finding *finding)
{
	CLEANUP(closep) int fd = open_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, THIS_TASK, false);
	struct perf_event_mmap_page *page =
		fd < 0 ? MAP_FAILED : mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED) {
		conclude(finding, VERDICT_LIMITED, NULL, "unknown, since no perf event can be mapped");
		return;
	}
	if (page->cap_user_time_zero)
		conclude(finding, VERDICT_OK, NULL, "the TSC converts to the kernel's clock");
	else if (machine->can_trace)
		conclude(finding, VERDICT_LIMITED,
			 "look for an unstable TSC in dmesg; in a VM, boot with no-kvmclock",
			 "the TSC does not convert to the kernel's clock, which hardware trace needs");
	else
		conclude(finding, VERDICT_OK, NULL,
			 "the TSC does not convert to the kernel's clock; sampling does without");
	munmap(page, getpagesize());
}

static void probe_kcore(struct machine *machine UNUSED, struct finding *finding)
{
	CLEANUP(closep) int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	char magic[4];
	int r = fd < 0 ? negative_errno() : pread_all(fd, magic, sizeof(magic), 0);

	if (r == 0)
		conclude(finding, VERDICT_OK, NULL, "the kernel's code can be read");
	else
		conclude(finding, VERDICT_LIMITED,
			 r == -ENOENT    ? "use a kernel with CONFIG_PROC_KCORE"
			 : r == -ENODATA ? "run lookbackd where /proc/kcore is not masked"
					 : AS_ROOT ", with CAP_SYS_RAWIO and no confidentiality lockdown",
			 "/proc/kcore: %s; hardware trace of the kernel cannot be decoded", strerror(-r));
}

static bool kallsyms_has_addresses(void)
{
	CLEANUP(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024];

	/* Per-CPU variables come first, and may truly be at 0. */
	while (symbols && fgets(line, sizeof(line), symbols))
		if (strstr(line, " T "))
			return strtoull(line, NULL, 16) != 0;
	return false;
}

static void probe_kallsyms(struct machine *machine UNUSED, struct finding *finding)
{
	const char *restriction = SYSCTL("kptr_restrict");

	if (kallsyms_has_addresses())
		conclude(finding, VERDICT_OK, NULL, "kernel functions can be named (kptr_restrict is %s)",
			 restriction);
	else
		conclude(finding, VERDICT_LIMITED,
			 streq(restriction, "2") ? "sysctl kernel.kptr_restrict=1"
						 : AS_ROOT ", with CAP_SYSLOG",
			 "/proc/kallsyms gives no addresses, so kernel functions have no names "
			 "(kptr_restrict is "
			 "%s)",
			 restriction);
}

static void probe_lockdown(struct machine *machine UNUSED, struct finding *finding)
{
	char modes[128];

	if (read_line(modes, sizeof(modes), "/sys/kernel/security/lockdown") < 0)
		conclude(finding, VERDICT_OK, NULL, "the kernel reports none");
	else if (strstr(modes, "[confidentiality]"))
		conclude(finding, VERDICT_LIMITED, "boot with lockdown=integrity",
			 "confidentiality: the kernel's code cannot be read");
	else
		conclude(finding, VERDICT_OK, NULL, "%s",
			 strstr(modes, "[none]") ? "none" : "integrity, which does no harm");
}

static void probe_memlock(struct machine *machine UNUSED, struct finding *finding)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (has_capability(CAP_IPC_LOCK) || limit.rlim_max == RLIM_INFINITY ||
	    streq(SYSCTL("perf_event_paranoid"), "-1"))
		conclude(finding, VERDICT_OK, NULL, "no limit applies to the rings");
	else
		conclude(finding, VERDICT_LIMITED, "grant CAP_IPC_LOCK, or raise `ulimit -l`",
			 "the rings must fit in %s, plus %s KiB for each CPU", TEXT_SIZE(limit.rlim_max),
			 SYSCTL("perf_event_mlock_kb"));
}

static void probe_bpf(struct machine *machine UNUSED, struct finding *finding)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_ARRAY;
	attr.key_size = sizeof(uint32_t);
	attr.value_size = sizeof(uint64_t);
	attr.max_entries = 1;
	attr.map_flags = BPF_F_MMAPABLE;
	CLEANUP(closep) int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));

	if (fd >= 0)
		conclude(finding, VERDICT_OK, NULL,
			 "the journal can live in kernel memory, which crash dumps keep");
	else
		conclude(finding, VERDICT_LIMITED,
			 errno == EPERM ? AS_ROOT ", with CAP_BPF"
					: "use Linux 5.5 or later with CONFIG_BPF_SYSCALL",
			 "no mappable BPF array (%m): the journal lives on the heap, which crash dumps drop");
}

const struct probe probes[] = {
	{"daemon", probe_daemon},
	{"perf_events", probe_perf_events},
	{"capabilities", probe_capabilities},
	{"pid_namespace", probe_pid_namespace},
	{"virtualization", probe_virtualization},
	{"pmu", probe_pmu},
	{"intel_pt", probe_intel_pt},
	{"coresight", probe_coresight},
	{"event_stop", probe_event_stop},
	{"tsc", probe_tsc},
	{"kcore", probe_kcore},
	{"kallsyms", probe_kallsyms},
	{"lockdown", probe_lockdown},
	{"memlock", probe_memlock},
	{"bpf", probe_bpf},
	{"crash", probe_crash},
	{NULL, NULL},
};
