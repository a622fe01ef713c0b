#include <sys/stat.h>

#include "daemon/rings/cycles.h"
#include "tests/unit/scratch.h"

static void add_pmu(const char *name, const char *type, const char *cpus)
{
	assert_int_equal(mkdir(name, 0700), 0);
	assert_int_equal(chdir(name), 0);
	if (type)
		scratch_write("type", type, strlen(type));
	if (cpus)
		scratch_write("cpus", cpus, strlen(cpus));
	assert_int_equal(chdir(".."), 0);
}

static uint64_t cycles_config(const char *pmus, int cpu)
{
	struct core_kinds kinds;

	core_kinds_read(pmus, &kinds);
	return kinds.list[core_kind_of(&kinds, cpu)].config;
}

static void each_kind_of_core_counts_on_its_own_pmu(void **state)
{
	static const uint64_t types[] = {4, 4, 4, 4, 10, 10, 4, 11, 11, 0};

	add_pmu("cpu_core", "4\n", "0-3,6\n");
	add_pmu("cpu_atom", "10\n", "4-5\n");
	add_pmu("cpu_lowpower", "11\n", "7-8\n");
	for (size_t cpu = 0; cpu < ARRAY_SIZE(types); cpu++)
		assert_int_equal(cycles_config(*state, (int)cpu),
				 types[cpu] << 32 | PERF_COUNT_HW_CPU_CYCLES);
}

static void one_kind_of_core_needs_no_pmu_named(void **state)
{
	add_pmu("cpu", "4\n", NULL);
	assert_int_equal(cycles_config(*state, 0), PERF_COUNT_HW_CPU_CYCLES);
}

static void a_pmu_that_cannot_be_read_is_passed_over(void **state)
{
	add_pmu("cpu_core", NULL, "0\n");
	add_pmu("cpu_atom", "10\n", "\n");
	add_pmu("cpu_lowpower", "11\n", "1\n");
	assert_int_equal(cycles_config(*state, 0), PERF_COUNT_HW_CPU_CYCLES);
	assert_int_equal(cycles_config(*state, 1), 11ULL << 32 | PERF_COUNT_HW_CPU_CYCLES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(each_kind_of_core_counts_on_its_own_pmu),
		SCRATCH_TEST(one_kind_of_core_needs_no_pmu_named),
		SCRATCH_TEST(a_pmu_that_cannot_be_read_is_passed_over),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
