#include "client/decode/pt-config.h"

int pt_require_libipt(enum trace_format format UNUSED, struct error *error UNUSED)
{
	return 0;
}

void pt_configure(struct pt_config *config, const struct pt_info *pt, const uint8_t *trace, size_t size)
{
	pt_config_init(config);
	config->begin = (uint8_t *)trace;
	config->end = config->begin + size;
	config->cpu = (struct pt_cpu){pcv_intel, pt->family, pt->model, pt->stepping};
	/* A model that libipt does not know has no errata that it could work around. */
	(void)pt_cpu_errata(&config->errata, &config->cpu);
	config->cpuid_0x15_eax = pt->tsc_ctc_denominator;
	config->cpuid_0x15_ebx = pt->tsc_ctc_numerator;
	config->mtc_freq = pt->mtc_period;
	config->nom_freq = pt->nonturbo_ratio;
}
