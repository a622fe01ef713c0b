#include "lib/trace/pt/config.h"

#include "lib/trace/pt/format.h"

int pt_require_libipt(struct error *error UNUSED)
{
	return 0;
}

void pt_configure(struct pt_config *config, const struct pt_info *pt, const uint8_t *trace, size_t size)
{
	pt_config_init(config);
	config->begin = (uint8_t *)trace;
	config->end = config->begin + size;
	config->cpu = (struct pt_cpu){pcv_intel, pt->family, pt->model, pt->stepping};
	/* A model that libipt does not know is taken to have what all recent ones have. */
	if (pt_cpu_errata(&config->errata, &config->cpu) < 0)
		config->errata = (struct pt_errata){.bdm70 = 1, .skd022 = 1, .apl11 = 1};
	/* Its workaround acts only on a TMA that is malformed, so it costs no other CPU anything. */
	config->errata.skz84 = 1;
	config->cpuid_0x15_eax = pt->tsc_ctc_denominator;
	config->cpuid_0x15_ebx = pt->tsc_ctc_numerator;
	config->mtc_freq = pt->mtc_period;
	config->nom_freq = pt->nonturbo_ratio;
}
