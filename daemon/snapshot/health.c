#include "daemon/snapshot/health.h"

#include "daemon/sys/clock.h"

#define SETTLING_TIME (2 * NSEC_PER_SEC)

/* A switch leaves about 100 bytes in its own ring, and several times that in a trace of the kernel. */
enum { FINGERPRINT_WORDS = 1024, SWITCH_BYTES_PER_STRIDE_BYTE = 8 };

static size_t stride_of(const struct perf_ring *ring)
{
	return MAX(ring->aux_size / FINGERPRINT_WORDS, 4 * KIB);
}

/* Intel PT tells its head only when it stops, so its progress shows only in the bytes. 0 if they are blank.
 */
static uint64_t fingerprint(const struct perf_ring *ring)
{
	uint64_t print = 0;

	for (size_t offset = 0; offset < ring->aux_size; offset += stride_of(ring))
		print = print * 1099511628211U + *(const volatile uint64_t *)(ring->aux + offset);
	return print;
}

static uint64_t head_of(const struct source_cpu *cpu)
{
	return __atomic_load_n(&cpu->ring.page->data_head, __ATOMIC_RELAXED);
}

static bool trace_is_stalled(const struct ring_set *trace, struct source_cpu *cpu, uint64_t switches_head)
{
	const struct source_settings *settings = &trace->source.settings;
	uint64_t print = fingerprint(&cpu->ring);

	if (print != cpu->health.fingerprint) {
		cpu->health.fingerprint = print;
		cpu->health.switches_head = switches_head;
		return false;
	}
	/* Only where every switch is traced does the lack of their trace mean anything. */
	return !print || (settings->kernel && !*settings->address_filter &&
			  cpu->health.switches_head - switches_head >
				  SWITCH_BYTES_PER_STRIDE_BYTE * stride_of(&cpu->ring));
}

static bool sampler_is_stalled(const struct source *source, const struct source_cpu *cpu)
{
	if (cpu_mask_has(&source->settings.tickless, cpu->cpu))
		return false;
	/* An idle CPU counts no cycles, and so takes no sample. */
	return source->attr.type == PERF_TYPE_HARDWARE ? multiplexing_starves(cpu) : !head_of(cpu);
}

static struct ring_set *intel_pt_of(const struct capture *capture)
{
	struct ring_set *trace = capture->sets[ROLE_TRACE];

	return trace && trace->ops == &intel_pt_source ? trace : NULL;
}

bool health_is_stalled(const struct capture *capture, size_t index)
{
	const struct source_cpu *samples = &capture->sets[ROLE_SAMPLES]->cpus[index];
	struct ring_set *trace = intel_pt_of(capture);

	/* A cgroup's tasks need never run here. */
	if (*capture->sets[ROLE_SAMPLES]->source.settings.cgroup &&
	    !head_of(&capture->sets[ROLE_SWITCHES]->cpus[index]))
		return false;
	if (perf_clock_now() - (trace ? &trace->cpus[index] : samples)->started_at < SETTLING_TIME)
		return false;
	if (!trace)
		return sampler_is_stalled(&capture->sets[ROLE_SAMPLES]->source, samples);
	return trace_is_stalled(trace, &trace->cpus[index],
				head_of(&capture->sets[ROLE_SWITCHES]->cpus[index]));
}

uint64_t health_interruptions(const struct capture *capture, size_t index)
{
	const struct ring_set *trace = intel_pt_of(capture);

	return trace ? __atomic_load_n(&trace->cpus[index].health.interruptions, __ATOMIC_RELAXED) : 0;
}

int health_describe_cpu(const struct capture *capture, size_t index,
			const struct ring_copy copies[STREAM_KINDS], struct cpu_info *cpu,
			struct manifest *manifest)
{
	struct ring_set *trace = intel_pt_of(capture);

	if (!trace)
		return 0;

	struct health *health = &trace->cpus[index].health;
	const struct ring_copy *events = &copies[STREAM_EVENTS];
	const struct perf_event_header *record;
	uint64_t previous = cpu->started_at;
	struct perf_origin origin;

	/* Each record speaks of the time since the one before. */
	for (size_t offset = 0; perf_record_next(events->data, events->size, &offset, &record) > 0;) {
		const struct perf_aux_record *aux = (const void *)record;

		if (record->type != PERF_RECORD_AUX || record->size < sizeof(*aux) ||
		    perf_parse_origin(&manifest->layouts[STREAM_EVENTS], record, &origin) < 0)
			continue;
		if (aux->flags & PERF_AUX_FLAG_PARTIAL) {
			cpu->kvm_from = cpu->kvm_from ?: previous;
			cpu->kvm_until = origin.time;
			__atomic_add_fetch(&health->interruptions, origin.time > health->counted_until,
					   __ATOMIC_RELAXED);
		}
		previous = origin.time;
	}
	health->counted_until = MAX(health->counted_until, previous);

	const struct ring_copy *bytes = &copies[STREAM_TRACE];

	if (cpu->kvm_until <= trace->ops->trace_start(bytes->data, bytes->size))
		cpu->kvm_from = cpu->kvm_until = 0;
	return cpu->kvm_until ? manifest_warn(manifest, KVM_WARNING, cpu->cpu) : 0;
}
