/* How the sampler uses a PMU, on a model of what the kernel does with one. */
#include "tests/unit/test.h"

#include "daemon/rings/ring-set.h"

enum { CPUS = 300, FREQUENCY = 99, RING_SIZE = 4096 };

#define CYCLE_RATE 3000000000ULL

static struct pmu {
	uint64_t rate;
	unsigned most_precise;
	bool ibs;
	size_t open, reservations; /* the first event to open reserves buffers for all CPUs */
	struct perf_event_attr events[CPUS];
	bool enabled[CPUS];
} pmu;

static struct ring_set *set;

// NOLINTBEGIN(bugprone-reserved-identifier)
uint64_t __wrap_cycles_measure_rate(void);
uint64_t __wrap_cycles_top_rate(int cpu);
int __wrap_perf_ring_open(struct perf_ring *ring, struct perf_event_attr *attr, const struct scope *scope,
			  int cpu, size_t data_size, size_t aux_size, struct error *error);
int __wrap_perf_ring_enable(struct perf_ring *ring);
void __wrap_perf_ring_close(struct perf_ring *ring);

uint64_t __wrap_cycles_measure_rate(void)
{
	return pmu.rate;
}

uint64_t __wrap_cycles_top_rate(int cpu UNUSED)
{
	return 0;
}

int __wrap_perf_ring_open(struct perf_ring *ring, struct perf_event_attr *attr,
			  const struct scope *scope UNUSED, int cpu, size_t data_size, size_t aux_size UNUSED,
			  struct error *error UNUSED)
{
	pmu.reservations += attr->type == PERF_TYPE_HARDWARE && !pmu.open;
	if (attr->precise_ip > pmu.most_precise)
		return -EOPNOTSUPP;
	if (attr->precise_ip && pmu.ibs && (attr->exclude_guest || attr->sample_period % 16))
		return -EINVAL;
	*ring = (struct perf_ring){.fd = cpu, .page = calloc(1, sizeof(*ring->page)), .data_size = data_size};
	pmu.events[cpu] = *attr;
	pmu.open++;
	return 0;
}

int __wrap_perf_ring_enable(struct perf_ring *ring)
{
	pmu.enabled[ring->fd] = true;
	return 0;
}

void __wrap_perf_ring_close(struct perf_ring *ring)
{
	pmu.open -= ring->page != NULL;
	free(TAKE_PTR(ring->page));
}
// NOLINTEND(bugprone-reserved-identifier)

static void start(struct source_settings settings)
{
	struct error error;

	settings.kernel = settings.user = true;
	settings.sample_frequency = FREQUENCY;
	for (int cpu = 0; cpu < CPUS; cpu++)
		cpu_mask_add(&settings.cpus, cpu);
	assert_int_equal(ring_set_new(&sampling_source, &settings, &set, &error), 0);
	set->ring_size = RING_SIZE;
	assert_int_equal(ring_set_open(set, &error), 0);
	/* The tests look at the counters themselves. */
	ring_monitor_stop(&set->monitor);
}

static const char *warning(void)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};
	static char text[256];

	assert_int_equal(set->ops->describe(&set->source, &manifest), 0);
	assert_int_equal(multiplexing_warn(&set->source, set->cpus, set->cpu_count, &manifest), 0);
	assert_in_range(manifest.warning_count, 0, 1);
	snprintf(text, sizeof(text), "%s", manifest.warning_count ? manifest.warnings[0] : "");
	return text;
}

static int set_up(void **state UNUSED)
{
	pmu = (struct pmu){.rate = CYCLE_RATE};
	return 0;
}

static int tear_down(void **state UNUSED)
{
	ring_set_free(TAKE_PTR(set));
	return (int)pmu.open;
}

TEST(cycles_have_a_fixed_period_and_yield_to_guests_and_other_users)
{
	start((struct source_settings){0});
	for (const struct perf_event_attr *event = pmu.events; event < pmu.events + CPUS; event++) {
		assert_int_equal(event->type, PERF_TYPE_HARDWARE);
		assert_in_range(event->sample_period, CYCLE_RATE / FREQUENCY, CYCLE_RATE / FREQUENCY + 16);
		assert_false(event->freq || event->pinned || event->exclusive);
		assert_true(event->exclude_guest && pmu.enabled[event - pmu.events]);
	}
}

TEST(a_counter_that_counts_nothing_gives_way_to_the_clock)
{
	pmu.rate = 0;
	start((struct source_settings){0});
	assert_int_equal(pmu.events[0].type, PERF_TYPE_SOFTWARE);
	assert_int_equal(pmu.events[0].sample_period, NSEC_PER_SEC / FREQUENCY);
}

TEST(the_pmu_is_not_reserved_anew_for_each_cpu)
{
	start((struct source_settings){0});
	/* Once to try each kind of core that this host has, and once to record. */
	assert_in_range(pmu.reservations, 2, 5);
}

TEST(ibs_is_precise_though_it_cannot_leave_guests_out)
{
	pmu.ibs = true;
	pmu.most_precise = 2;
	start((struct source_settings){.precise = true});
	assert_int_equal(pmu.events[CPUS - 1].precise_ip, 2);
	assert_string_equal(warning(), "");
}

TEST(guests_stay_left_out_wherever_they_can_be)
{
	for (pmu.most_precise = 0; pmu.most_precise <= 2; pmu.most_precise++) {
		ring_set_free(TAKE_PTR(set));
		start((struct source_settings){.precise = true});
		assert_int_equal(pmu.events[CPUS - 1].precise_ip, pmu.most_precise);
		assert_true(pmu.events[CPUS - 1].exclude_guest);
		assert_int_equal(!!startswith(warning(), "Precise=yes has no effect on 300 of"),
				 !pmu.most_precise);
	}
}

TEST(no_counter_runs_on_a_tickless_cpu)
{
	start((struct source_settings){.tickless.words = {0x6}});
	for (int cpu = 0; cpu < CPUS; cpu++)
		assert_int_equal(pmu.enabled[cpu], cpu != 1 && cpu != 2);
	assert_true(startswith(warning(), "no samples are taken on 2 of 300 CPUs"));
}

/* A second passes on one CPU, of which the event had its counter for so long, and wrote so much. */
static void pass_second(size_t index, uint64_t running, uint64_t bytes)
{
	struct perf_event_mmap_page *page = set->cpus[index].ring.page;

	page->time_enabled += NSEC_PER_SEC;
	page->time_running += running;
	page->data_head -= bytes;
	set->ops->monitor(&set->source, &set->cpus[index]);
}

TEST(multiplexing_is_reported_while_the_ring_has_samples_from_then)
{
	start((struct source_settings){0});
	pass_second(3, NSEC_PER_SEC, RING_SIZE / 4);
	assert_string_equal(warning(), "");
	pass_second(3, 750 * NSEC_PER_MSEC, RING_SIZE / 4);
	pass_second(3, NSEC_PER_SEC, RING_SIZE / 2);
	assert_true(startswith(warning(), "cycles were not counted for up to 250 ms on 1 of 300 CPUs"));
	assert_in_range(multiplexing_span(&set->cpus[3]).from, set->cpus[3].started_at,
			multiplexing_span(&set->cpus[3]).until);
	assert_int_equal(multiplexing_span(&set->cpus[2]).from, 0);
	pass_second(3, NSEC_PER_SEC, RING_SIZE / 2);
	assert_int_equal(multiplexing_span(&set->cpus[3]).from, 0);
	assert_string_equal(warning(), "");
}

TEST(a_cpu_is_starved_only_while_it_gets_no_counter_at_all)
{
	start((struct source_settings){0});
	pass_second(3, NSEC_PER_SEC / 2, 0);
	assert_false(multiplexing_starves(&set->cpus[3]));
	pass_second(3, 0, 0);
	assert_true(multiplexing_starves(&set->cpus[3]));
	pass_second(3, NSEC_PER_SEC, 0);
	assert_false(multiplexing_starves(&set->cpus[3]));
}

#define PMU_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		PMU_TEST(cycles_have_a_fixed_period_and_yield_to_guests_and_other_users),
		PMU_TEST(a_counter_that_counts_nothing_gives_way_to_the_clock),
		PMU_TEST(the_pmu_is_not_reserved_anew_for_each_cpu),
		PMU_TEST(ibs_is_precise_though_it_cannot_leave_guests_out),
		PMU_TEST(guests_stay_left_out_wherever_they_can_be),
		PMU_TEST(no_counter_runs_on_a_tickless_cpu),
		PMU_TEST(multiplexing_is_reported_while_the_ring_has_samples_from_then),
		PMU_TEST(a_cpu_is_starved_only_while_it_gets_no_counter_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
