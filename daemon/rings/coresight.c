/* Arm CoreSight: ETMv4 and ETE trace units, through their sinks into AUX rings that overwrite themselves. */
#include <pthread.h>
#include <time.h>

#include "common/base/io.h"
#include "common/base/parallel.h"
#include "daemon/rings/source.h"
#include "daemon/sys/machine.h"
#include "daemon/sys/pmu.h"

#define PMU "cs_etm"
#define PMU_PATH PMU_DIRECTORY "/" PMU
#define STOP_WAIT (200 * NSEC_PER_MSEC)
#define START_WAIT (100 * NSEC_PER_MSEC)

enum { EVENT_MAX = 128, DEVARCH_ETE = 0x5a13, VIRTUAL_COUNTER = 1 };

struct unit {
	struct trace_unit info;
	uint64_t hw_id; /* atomic; 0 until the kernel has given the unit a trace id */
};

struct coresight {
	size_t count;
	struct unit units[];
};

static int read_register(int cpu, const char *name, uint32_t *value)
{
	uint64_t wide = 0;
	int r = read_u64(&wide, PMU_PATH "/cpu%d/%s", cpu, name);

	*value = (uint32_t)wide;
	return r;
}

static int read_unit(int cpu, struct trace_unit *unit, struct error *error)
{
	const struct {
		const char *name;
		uint32_t *value;
	} registers[] = {
		{"trcidr/trcidr0", &unit->trcidr0},           {"trcidr/trcidr1", &unit->trcidr1},
		{"trcidr/trcidr2", &unit->trcidr2},           {"trcidr/trcidr8", &unit->trcidr8},
		{"mgmt/trcauthstatus", &unit->trcauthstatus},
	};
	uint32_t clock;

	/* Linux 6.1 has these ids. Later ones choose them, and say so in a record. */
	*unit = (struct trace_unit){.cpu = cpu, .trace_id = (uint8_t)(0x10 + 2 * cpu)};
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		if (read_register(cpu, registers[i].name, registers[i].value) < 0)
			return error_set(error, -ENODEV,
					 "CPU %d has no ETMv4 or ETE trace unit: cannot read %s", cpu,
					 registers[i].name);
	read_register(cpu, "mgmt/trcdevarch", &unit->trcdevarch);
	unit->ete = (unit->trcdevarch & 0xffff) == DEVARCH_ETE;
	unit->counts_cpu_time = read_register(cpu, "ts_source", &clock) >= 0 && clock == VIRTUAL_COUNTER;
	return 0;
}

/*
 * On these cores Linux works around errata of TRBE in ways that assume a ring that is drained. With one that
 * overwrites, it warns and stops the trace at the first resumption, and at the first wrap.
 */
static bool trbe_cannot_overwrite(int cpu)
{
	/* Cortex-A710, Cortex-X2, Neoverse N2 and Cobalt 100, without variant and revision. */
	static const uint32_t cores[] = {0x410fd470, 0x410fd480, 0x410fd490, 0x6d0fd490};
	uint64_t midr = 0;

	read_u64(&midr, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu);
	for (size_t i = 0; i < ARRAY_SIZE(cores); i++)
		if ((midr & 0xff0ffff0) == cores[i])
			return true;
	return false;
}

static int check_sink(int cpu, const char *sink, struct error *error)
{
	if ((*sink && !startswith(sink, "trbe")) || !trbe_cannot_overwrite(cpu))
		return 0;
	return error_set(error, -EOPNOTSUPP,
			 "the TRBE of CPU %d has errata that rule out a ring that overwrites itself: Sink= "
			 "can name another sink",
			 cpu);
}

/* `contextid` is the bit for wherever this kernel keeps the thread's id. */
static bool thread_is_in_vmid(void)
{
	char chosen[32], of_hypervisor[32];

	return read_line(chosen, sizeof(chosen), PMU_PATH "/format/contextid") >= 0 &&
	       read_line(of_hypervisor, sizeof(of_hypervisor), PMU_PATH "/format/contextid2") >= 0 &&
	       streq(chosen, of_hypervisor);
}

static int configure(struct source *source, struct coresight *coresight, struct error *error)
{
	uint32_t config = thread_is_in_vmid() ? TRCCONFIGR_VMID | TRCCONFIGR_VMIDOPT : TRCCONFIGR_CID;
	const char *sink = source->settings.sink;
	bool timed = true;
	uint64_t hash;
	int r = pmu_set_field(PMU, "contextid", 1, &source->attr, error);

	/* TRCIDR0.TSSIZE */
	for (size_t i = 0; i < coresight->count; i++)
		timed = timed && (coresight->units[i].info.trcidr0 >> 24 & 0x1f);
	if (r == 0 && timed)
		r = pmu_set_field(PMU, "timestamp", 1, &source->attr, error);
	for (size_t i = 0; i < coresight->count; i++)
		coresight->units[i].info.trcconfigr = config | (timed ? TRCCONFIGR_TS : 0);
	if (r < 0 || !*sink)
		return r;
	if (strchr(sink, '/') || read_u64(&hash, PMU_PATH "/sinks/%s", sink) < 0)
		return error_set(error, -EINVAL, "Sink=%s is not among those in " PMU_PATH "/sinks", sink);
	return pmu_set_field(PMU, "sinkid", hash, &source->attr, error);
}

static int coresight_probe(struct source *source, struct error *error)
{
	const struct source_settings *settings = &source->settings;
	struct coresight *coresight;
	uint64_t type;
	int r = 0;

	if (read_u64(&type, PMU_PATH "/type") < 0)
		return error_set(
			error, -ENODEV,
			"the kernel has no cs_etm PMU: this machine has no CoreSight, or no drivers for it");
	if (*settings->address_filter || settings->cycle_accurate)
		return error_set(error, -EOPNOTSUPP, "AddressFilter= and CycleAccurate= are for Intel PT");
	source->private = coresight =
		calloc(1, sizeof(*coresight) + cpu_mask_size(&settings->cpus) * sizeof(*coresight->units));
	if (!coresight)
		return error_set(error, -ENOMEM, "%m");
	for (int cpu = 0; cpu < CPUS_MAX && r == 0; cpu++)
		if (cpu_mask_has(&settings->cpus, cpu) && (r = check_sink(cpu, settings->sink, error)) == 0)
			r = read_unit(cpu, &coresight->units[coresight->count++].info, error);
	source->record_max = EVENT_MAX;
	source->attr = (struct perf_event_attr){
		.type = (uint32_t)type,
		.sample_period = 1,
		.exclude_kernel = !settings->kernel,
		.exclude_user = !settings->user,
		.exclude_guest = 1,
		.write_backward = 1,
	};
	return r < 0 ? r : configure(source, coresight, error);
}

static void coresight_layout(uint64_t ring_size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_TRACE] = ring_size;
	/* Trace cannot be decoded without its record, and a sink that follows tasks stops at each switch. */
	sizes[STREAM_EVENTS] = MAX(ring_size / 16, (uint64_t)getpagesize());
}

/* The kernel names the trace id once, when the event first runs, in a ring that overwrites itself. */
static void look_for_trace_id(const struct source *source, struct source_cpu *cpu)
{
	struct coresight *coresight = source->private;
	struct unit *unit = coresight->units;
	const struct perf_ring *ring = &cpu->ring;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	CLEANUP(buffer_done) struct buffer records = {0};
	const struct perf_event_header *record;
	size_t offset = 0;
	bool wrapped;

	while (unit->info.cpu != cpu->cpu)
		unit++;
	if (__atomic_load_n(&unit->hw_id, __ATOMIC_RELAXED) || -head > ring->data_size / 2 ||
	    perf_unroll_backward(ring->data, ring->data_size, head, -head, &records, &wrapped) < 0)
		return;
	while (perf_record_next(records.data, records.size, &offset, &record) > 0)
		if (record->type == PERF_RECORD_AUX_OUTPUT_HW_ID && record->size >= 2 * sizeof(uint64_t))
			__atomic_store_n(&unit->hw_id, ((const uint64_t *)record)[1], __ATOMIC_RELAXED);
}

static uint64_t coresight_monitor(const struct source *source, struct source_cpu *cpu)
{
	look_for_trace_id(source, cpu);
	/* An event that follows tasks first runs at any time, and then fills its ring quickly. */
	return source->scope.command || *source->settings.cgroup ? 20 * NSEC_PER_MSEC : 60 * NSEC_PER_SEC;
}

static int enable_ring(void *ring)
{
	return perf_ring_enable(ring);
}

/* The kernel leaves thread ids out if the task that has the CPU at this moment is in a PID namespace. */
static int coresight_resume(struct source_cpu *cpu)
{
	return run_on_cpu(cpu->cpu, START_WAIT, enable_ring, &cpu->ring);
}

static int coresight_open(struct source *source, struct source_cpu *cpu, uint64_t ring_size,
			  struct error *error)
{
	uint64_t sizes[STREAM_KINDS];

	coresight_layout(ring_size, sizes);

	int r = perf_ring_open(&cpu->ring, &source->attr, &source->scope, cpu->cpu, sizes[STREAM_EVENTS],
			       sizes[STREAM_TRACE], error);

	/* The driver has no other way to say so. */
	if (r == -ENOMEM)
		return error_wrap(error, r, "CPU %d may have no path to %s", cpu->cpu,
				  *source->settings.sink ? source->settings.sink : "a sink");
	if (r >= 0 && !source->scope.command && (r = coresight_resume(cpu)) < 0)
		return error_set(error, r, "cannot start recording on CPU %d: %m", cpu->cpu);
	if (r >= 0)
		look_for_trace_id(source, cpu);
	return r;
}

/*
 * A shared sink is emptied by the last CPU that stops, and two that stop at once may each leave that to the
 * other. So they take turns, but do not wait long for one that is stuck.
 */
static int coresight_freeze(struct source_cpu *cpu)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
	const struct timespec until = deadline_after(STOP_WAIT);
	bool locked = pthread_mutex_clocklock(&turn, CLOCK_MONOTONIC, &until) == 0;
	int r = perf_ring_disable(&cpu->ring);

	if (locked)
		pthread_mutex_unlock(&turn);
	return r;
}

static void coresight_copy(const struct source *source, struct source_cpu *cpu, bool frozen UNUSED)
{
	const struct perf_ring *ring = &cpu->ring;

	ring_copy_trace(&cpu->copies[STREAM_TRACE], ring->aux,
			__atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE));
	ring_copy_records(&cpu->copies[STREAM_EVENTS], ring, source->record_max);
}

static int coresight_describe(const struct source *source, struct manifest *manifest)
{
	const struct coresight *coresight = source->private;

	manifest->trace_format = TRACE_CORESIGHT;
	manifest->layouts[STREAM_EVENTS] = perf_layout_of(&source->attr);
	if (!(manifest->units = calloc(coresight->count, sizeof(*manifest->units))))
		return -ENOMEM;
	manifest->unit_count = coresight->count;
	for (size_t i = 0; i < coresight->count; i++) {
		uint64_t hw_id = __atomic_load_n(&coresight->units[i].hw_id, __ATOMIC_RELAXED);

		manifest->units[i] = coresight->units[i].info;
		if (hw_id)
			trace_unit_take_hw_id(&manifest->units[i], hw_id);
	}
	return 0;
}

const struct source_ops coresight_source = {
	.name = "coresight",
	.smallest_ring = 16 * KIB,
	.probes_cpus = true,
	.probe = coresight_probe,
	.layout = coresight_layout,
	.open = coresight_open,
	.close = source_close_ring,
	.freeze = coresight_freeze,
	.resume = coresight_resume,
	.copy = coresight_copy,
	.monitor = coresight_monitor,
	.describe = coresight_describe,
};

bool coresight_is_likely(void)
{
#ifdef __aarch64__
	return true;
#else
	return access(PMU_PATH, F_OK) == 0;
#endif
}
