#include "daemon/sources/cycles.h"

#include "common/io.h"
#include "common/parse.h"

enum { PMU_TYPE_SHIFT = 32 };

uint64_t cycles_config(const char *pmus, int cpu)
{
	static const char *const kinds[] = {"cpu_core", "cpu_atom", "cpu_lowpower"};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct cpu_mask cpus;
		char list[4096];
		uint64_t type;

		if (read_line(list, sizeof(list), "%s/%s/cpus", pmus, kinds[i]) >= 0 &&
		    parse_cpu_list(list, &cpus) >= 0 && cpu_mask_has(&cpus, cpu) &&
		    read_u64(&type, "%s/%s/type", pmus, kinds[i]) >= 0)
			return type << PMU_TYPE_SHIFT | PERF_COUNT_HW_CPU_CYCLES;
	}
	return PERF_COUNT_HW_CPU_CYCLES;
}
