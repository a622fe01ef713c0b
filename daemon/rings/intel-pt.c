/* Intel Processor Trace, in AUX rings that overwrite themselves. */
#include <inttypes.h>
#include <sys/ioctl.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "common/base/io.h"
#include "daemon/rings/address-filter.h"
#include "daemon/rings/source.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/pmu.h"

#define PMU "intel_pt"

enum {
	MTC_PERIOD = 3, /* every 8 ticks of the crystal clock: about a third of a microsecond */
	PSB_PERIOD = 1, /* every 4 KiB, which is what a wrap or an error costs at most */
	EVENT_MAX = 128,
};

struct intel_pt {
	struct pt_info info;
	char filter[];
};

struct processor {
	bool intel, virtual, has_pt;
	struct pt_info info;
};

static struct processor identify_processor(void)
{
	struct processor processor = {0};
#ifdef __x86_64__
	unsigned a = 0, b = 0, c = 0, d = 0;

	processor.intel = __get_cpuid(0, &a, &b, &c, &d) && b == signature_INTEL_ebx;
	if (__get_cpuid(1, &a, &b, &c, &d)) {
		unsigned family = a >> 8 & 0xf;

		processor.virtual = c >> 31;
		processor.info.family = family + (family == 0xf ? a >> 20 & 0xff : 0);
		processor.info.model = (a >> 4 & 0xf) | (family >= 6 ? a >> 12 & 0xf0 : 0);
		processor.info.stepping = a & 0xf;
	}
	processor.has_pt = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b >> 25 & 1);
	if (__get_cpuid(0x15, &a, &b, &c, &d)) {
		processor.info.tsc_ctc_numerator = b;
		processor.info.tsc_ctc_denominator = a;
	}
#endif
	return processor;
}

static const char *explain_absence(const struct processor *processor)
{
	if (!processor->intel)
		return "this is not an Intel processor, so it has no Intel PT";
	if (processor->has_pt)
		return "the processor has Intel PT, but the kernel has no intel_pt PMU";
	if (processor->virtual)
		return "this virtual machine is not given Intel PT by its hypervisor";
	return "this processor has no Intel PT";
}

/* The supported value that is nearest to wanted from below, else the lowest; -1 if there is none. */
static int choose_value(const char *capability, int wanted)
{
	uint64_t supported = pmu_capability(PMU, capability);

	for (int value = wanted; value >= 0; value--)
		if (supported >> value & 1)
			return value;
	return supported ? __builtin_ctzll(supported) : -1;
}

static int configure(struct source *source, struct pt_info *info, struct error *error)
{
	bool has_cyc = pmu_capability(PMU, "psb_cyc");
	int mtc_period = pmu_capability(PMU, "mtc") ? choose_value("mtc_periods", MTC_PERIOD) : -1;
	uint64_t ratio = 0;

	if (source->settings.cycle_accurate && !has_cyc)
		return error_set(error, -EOPNOTSUPP, "this processor's Intel PT cannot count cycles");
	read_u64(&ratio, PMU_DIRECTORY "/" PMU "/max_nonturbo_ratio");
	info->nonturbo_ratio = (uint8_t)ratio;
	info->tsc = true;
	/* MTC packets cannot be turned into time without the ratio of the two clocks. */
	info->mtc = mtc_period >= 0 && info->tsc_ctc_numerator && info->tsc_ctc_denominator;
	info->mtc_period = info->mtc ? (uint8_t)mtc_period : 0;
	info->cyc = source->settings.cycle_accurate;
	info->return_compression = source->settings.return_compression;

	const struct {
		const char *name;
		int value;
	} fields[] = {
		{"pt", 1},
		{"branch", 1},
		{"tsc", 1},
		{"mtc", info->mtc},
		{"mtc_period", info->mtc_period},
		{"psb_period", has_cyc ? choose_value("psb_periods", PSB_PERIOD) : 0},
		{"cyc", info->cyc},
		{"cyc_thresh", info->cyc ? choose_value("cycle_thresholds", 1) : 0},
		{"noretcomp", !info->return_compression},
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		int r = fields[i].value > 0 ? pmu_set_field(PMU, fields[i].name, (uint64_t)fields[i].value,
							    &source->attr, error)
					    : 0;

		if (r < 0)
			return r;
	}
	info->config = source->attr.config;
	return 0;
}

size_t intel_pt_range_count(void)
{
	return pmu_capability(PMU, "ip_filtering") ? pmu_capability(PMU, "num_address_ranges") : 0;
}

static int resolve_filter(const struct source_settings *settings, struct pt_info *info, char **filter,
			  struct error *error)
{
	size_t ranges = intel_pt_range_count();
	int r;

	if (!settings->kernel)
		return error_set(error, -EINVAL,
				 "AddressFilter= names kernel code, and the kernel is not traced");
	if (!ranges)
		return error_set(error, -EOPNOTSUPP, "this processor's Intel PT has no address filters");
	r = address_filter_resolve(settings->address_filter, ranges, info, filter, error);
	return r < 0 ? error_wrap(error, r, "AddressFilter") : 0;
}

static int intel_pt_probe(struct source *source, struct error *error)
{
	struct processor processor = identify_processor();
	CLEANUP(freep) char *filter = NULL;
	struct tsc_conversion conversion;
	struct intel_pt *pt;
	size_t filter_size;
	uint64_t type;
	int r;

	if (read_u64(&type, PMU_DIRECTORY "/" PMU "/type") < 0)
		return error_set(error, -ENODEV, "%s", explain_absence(&processor));
	if (!perf_clock_tsc(&conversion))
		return error_set(error, -EOPNOTSUPP,
				 "the kernel's clock does not follow the TSC, so trace could not be matched "
				 "with tasks");
	source->record_max = EVENT_MAX;
	source->attr = (struct perf_event_attr){
		.type = (uint32_t)type,
		.sample_period = 1,
		.exclude_kernel = !source->settings.kernel,
		.exclude_user = !source->settings.user,
		.exclude_hv = 1,
		.write_backward = 1,
	};
	r = configure(source, &processor.info, error);
	if (r == 0 && *source->settings.address_filter)
		r = resolve_filter(&source->settings, &processor.info, &filter, error);
	if (r < 0)
		return r;

	if (source->settings.kernel && source->settings.stops->start)
		source->stop_kinds =
			MIN(intel_pt_range_count() - processor.info.range_count, (size_t)STOP_KINDS);
	filter_size = filter ? strlen(filter) + 1 : 1;
	source->private = pt = malloc(sizeof(*pt) + filter_size);
	if (!pt)
		return error_set(error, -ENOMEM, "%m");
	pt->info = processor.info;
	memcpy(pt->filter, filter ? filter : "", filter_size);
	return 0;
}

static void intel_pt_layout(uint64_t ring_size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_TRACE] = ring_size;
	sizes[STREAM_EVENTS] = MAX(ring_size / 64, 4 * KIB);
}

/*
 * A suspend clears the registers that say where the trace goes and what is filtered. The driver does not
 * know, and leaves out a write of the value that it wrote last. A moment of tracing to another ring, with
 * other filters, puts that right.
 */
static void refresh_registers(const struct source *source, int cpu)
{
	static const char unused_range[] = "filter 0xffffffffffffe000/1,";
	const struct intel_pt *pt = source->private;
	char filter[(ARRAY_SIZE(pt->info.ranges) + STOP_KINDS) * sizeof(unused_range)], *end = filter;
	struct perf_event_attr attr = source->attr;
	size_t page = (size_t)getpagesize();
	struct perf_ring ring;

	if (perf_ring_open(&ring, &attr, &(struct scope){.cgroup_fd = -1}, cpu, page, page, NULL) < 0)
		return;
	for (size_t i = 0; i < pt->info.range_count + source->stop_kinds; i++)
		end = stpcpy(end, unused_range);
	if (end > filter) {
		end[-1] = '\0';
		ioctl(ring.fd, PERF_EVENT_IOC_SET_FILTER, filter);
	}
	perf_ring_enable(&ring);
	perf_ring_disable(&ring);
	perf_ring_close(&ring);
}

static int set_ranges(const struct source *source, int fd, struct error *error)
{
	const struct intel_pt *pt = source->private;
	char text[(ARRAY_SIZE(pt->info.ranges) + STOP_KINDS) * 64], *end = stpcpy(text, pt->filter);

	for (const struct pt_range *stop = source->settings.stops;
	     stop < source->settings.stops + source->stop_kinds; stop++)
		end += sprintf(end, "%sstop 0x%" PRIx64 "/0x%" PRIx64, end > text ? "," : "", stop->start,
			       stop->end - stop->start);
	if (*text && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, text) < 0)
		return error_set(error, negative_errno(), "the kernel refuses \"%s\": %m", text);
	return 0;
}

static int intel_pt_open(struct source *source, struct source_cpu *cpu, uint64_t ring_size,
			 struct error *error)
{
	uint64_t sizes[STREAM_KINDS];
	int r;

	if (machine_has_slept())
		refresh_registers(source, cpu->cpu);
	intel_pt_layout(ring_size, sizes);
	r = perf_ring_open(&cpu->ring, &source->attr, &source->scope, cpu->cpu, sizes[STREAM_EVENTS],
			   sizes[STREAM_TRACE], error);
	if (r < 0)
		return r;
	r = set_ranges(source, cpu->ring.fd, error);
	/* Before Linux 5.18, the driver takes no range outside the kernel's own image. */
	if (r == -EINVAL && source->stop_kinds) {
		source->stop_kinds = 0;
		r = set_ranges(source, cpu->ring.fd, error);
	}
	return r < 0 ? r : source_start(source, cpu, error);
}

static int intel_pt_freeze(struct source_cpu *cpu)
{
	return perf_ring_disable(&cpu->ring);
}

static int intel_pt_resume(struct source_cpu *cpu)
{
	return perf_ring_enable(&cpu->ring);
}

static void intel_pt_copy(const struct source *source, struct source_cpu *cpu, bool frozen)
{
	const struct perf_ring *ring = &cpu->ring;
	struct ring_copy *trace = &cpu->copies[STREAM_TRACE];

	/* The driver publishes the head only when it stops. */
	if (frozen)
		ring_copy_trace(trace, ring->aux, __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE));
	else
		ring_copy_unfrozen(trace, ring->aux);
	ring_copy_records(&cpu->copies[STREAM_EVENTS], ring, source->record_max);
}

static int intel_pt_describe(const struct source *source, struct manifest *manifest)
{
	const struct intel_pt *pt = source->private;

	manifest->trace_format = TRACE_INTEL_PT;
	manifest->pt = pt->info;
	manifest->layouts[STREAM_EVENTS] = perf_layout_of(&source->attr);
	if (*pt->filter && !(manifest->recorder.filter = strdup(source->settings.address_filter)))
		return -ENOMEM;
	return 0;
}

/* The size of a packet that may stand between a PSB and its TSC, given two bytes of it; else 0. */
static size_t status_packet_size(const uint8_t *packet)
{
	static const struct {
		uint8_t second, size;
	} extended[] = {{0x03, 4} /* CBR */, {0x43, 8} /* PIP */, {0x73, 7} /* TMA */, {0xc8, 7} /* VMCS */};

	if (packet[0] == 0x00 || (packet[0] & 7) == 3) /* PAD, or a CYC of one byte */
		return 1;
	if (packet[0] == 0x59 || packet[0] == 0x99) /* MTC, MODE */
		return 2;
	for (size_t i = 0; packet[0] == 0x02 && i < ARRAY_SIZE(extended); i++)
		if (packet[1] == extended[i].second)
			return extended[i].size;
	return 0;
}

/* Decoding starts at the first PSB, so the TSC packet that follows it dates the trace. */
static uint64_t intel_pt_trace_start(const uint8_t *trace, size_t size)
{
	static const char psb[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
	const uint8_t *first = memmem(trace, size, psb, sizeof(psb) - 1);
	struct tsc_conversion conversion;
	size_t step = sizeof(psb) - 1;

	if (!first || !perf_clock_tsc(&conversion))
		return 0;
	for (size_t at = (size_t)(first - trace) + step; step && range_fits(at, 8, size); at += step) {
		uint64_t tsc = 0;

		if (trace[at] == 0x19) {
			memcpy(&tsc, trace + at + 1, 7);
			return tsc_to_time(&conversion, conversion.reference - ((conversion.reference - tsc) &
										(UINT64_MAX >> 8)));
		}
		step = status_packet_size(trace + at);
	}
	return 0;
}

const struct source_ops intel_pt_source = {
	.name = PMU,
	.smallest_ring = 16 * KIB,
	.appends = true,
	.probe = intel_pt_probe,
	.layout = intel_pt_layout,
	.open = intel_pt_open,
	.close = source_close_ring,
	.freeze = intel_pt_freeze,
	.resume = intel_pt_resume,
	.copy = intel_pt_copy,
	.describe = intel_pt_describe,
	.trace_start = intel_pt_trace_start,
};
