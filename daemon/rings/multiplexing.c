#include "daemon/rings/multiplexing.h"

#include "common/base/text.h"
#include "daemon/rings/source.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

#define MULTIPLEXED_WARNING "other users of the PMU had the counter, so samples are missing"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Putting an event on its counter takes a little time too. */
static uint64_t time_missed(uint64_t enabled, uint64_t running)
{
	uint64_t missed = saturating_sub(enabled, running);

	return missed > MAX(enabled / 100, NSEC_PER_MSEC) ? missed : 0;
}

/* The kernel writes them at each sample, and whenever the event gets, loses or is denied a counter. */
static bool read_page(const volatile struct perf_event_mmap_page *page, struct counter_times *times)
{
	uint32_t sequence = page->lock;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	*times = (struct counter_times){page->time_enabled, page->time_running};
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return sequence % 2 == 0 && page->lock == sequence;
}

static void look_at_page(struct source_cpu *cpu)
{
	struct multiplexing *m = &cpu->multiplexing;
	uint64_t head = __atomic_load_n(&cpu->ring.page->data_head, __ATOMIC_RELAXED);
	struct counter_times now;

	if (!read_page(cpu->ring.page, &now) || now.enabled == m->seen.enabled)
		return;
	/* A new event has taken the ring over. */
	if (now.enabled < m->seen.enabled)
		m->seen = (struct counter_times){0};

	uint64_t running = saturating_sub(now.running, m->seen.running);
	uint64_t missed = time_missed(now.enabled - m->seen.enabled, running);

	uint64_t seen_before = m->seen_at ?: cpu->started_at;

	m->seen = now;
	m->seen_at = perf_clock_now();
	m->starved = missed && !running;
	if (m->head - head >= cpu->ring.data_size)
		m->missed = 0;
	if (!missed)
		return;
	m->since = m->missed ? m->since : seen_before;
	m->missed += missed;
	m->time = m->seen_at;
	m->head = head;
	perf_ring_mark_pause(&cpu->ring, m->since);
	perf_ring_mark_resumption(&cpu->ring, m->time);
}

void multiplexing_look(const struct source *source, struct source_cpu *cpu)
{
	struct {
		uint64_t cycles;
		struct counter_times times;
	} counted;

	/* The page knows nothing of the events that a command's threads and children have inherited. */
	if (source->scope.command && read(cpu->ring.fd, &counted, sizeof(counted)) != sizeof(counted))
		return;
	pthread_mutex_lock(&lock);
	if (source->scope.command)
		cpu->multiplexing.seen = counted.times;
	else
		look_at_page(cpu);
	pthread_mutex_unlock(&lock);
}

bool multiplexing_starves(const struct source_cpu *cpu)
{
	pthread_mutex_lock(&lock);

	bool starved = cpu->multiplexing.starved;

	pthread_mutex_unlock(&lock);
	return starved;
}

struct time_span multiplexing_span(const struct source_cpu *cpu)
{
	const struct multiplexing *m = &cpu->multiplexing;

	pthread_mutex_lock(&lock);

	struct time_span span = {m->missed ? m->since : 0, m->starved ? TIME_NEVER : m->time};

	pthread_mutex_unlock(&lock);
	return span;
}

/* Each CPU's event is enabled wherever the command runs, and counts only on that CPU. */
static int warn_for_command(const struct source_cpu *cpus, size_t count, struct manifest *manifest)
{
	struct counter_times all = {.enabled = UINT64_MAX};
	struct cpu_mask online = {0};

	for (size_t i = 0; i < count; i++) {
		all.enabled = MIN(all.enabled, cpus[i].multiplexing.seen.enabled);
		all.running += cpus[i].multiplexing.seen.running;
	}

	uint64_t missed = time_missed(all.enabled, all.running);

	if (!missed)
		return 0;
	machine_cpus("online", &online);
	/* The kernel does not say when. If the command may have run on other CPUs, these may lack nothing. */
	if (count >= cpu_mask_size(&online) &&
	    manifest_add_hole(manifest,
			      (struct recorded_hole){cpus->started_at, TIME_NEVER, HOLE_ALL_CPUS,
						     KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES), HOLE_MULTIPLEXED}) < 0)
		return -ENOMEM;
	return manifest_warn(manifest,
			     "cycles were not counted for %s of the command's %s: %s" MULTIPLEXED_WARNING,
			     TEXT_DURATION((int64_t)missed), TEXT_DURATION((int64_t)all.enabled),
			     count < cpu_mask_size(&online) ? "it ran on other CPUs, or " : "");
}

static int warn_for_cpus(struct source_cpu *cpus, size_t count, struct manifest *manifest)
{
	uint64_t most = 0, last = 0;
	size_t affected = 0;

	for (size_t i = 0; i < count; i++) {
		const struct multiplexing *m = &cpus[i].multiplexing;

		look_at_page(&cpus[i]);
		if (!m->missed)
			continue;
		affected++;
		most = MAX(most, m->missed);
		last = MAX(last, m->time);
	}
	if (!affected)
		return 0;
	return manifest_warn(
		manifest,
		"cycles were not counted for up to %s on %zu of %zu CPUs, until %s ago: " MULTIPLEXED_WARNING,
		TEXT_DURATION((int64_t)most), affected, count,
		TEXT_DURATION((int64_t)saturating_sub(perf_clock_now(), last)));
}

int multiplexing_warn(const struct source *source, struct source_cpu *cpus, size_t count,
		      struct manifest *manifest)
{
	if (source->attr.type != PERF_TYPE_HARDWARE)
		return 0;
	pthread_mutex_lock(&lock);

	int r = source->scope.command ? warn_for_command(cpus, count, manifest)
				      : warn_for_cpus(cpus, count, manifest);

	pthread_mutex_unlock(&lock);
	return r;
}
