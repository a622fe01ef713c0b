#include "lib/model/samples.h"

int samples_own_chain(struct recording_cpu *cpu, struct perf_sample *sample, const uint64_t *chain,
		      size_t count)
{
	uint64_t *kept = malloc(count * sizeof(*chain) + 1);

	if (!kept || buffer_append(&cpu->own_chains, &kept, sizeof(kept)) < 0) {
		free(kept);
		return -ENOMEM;
	}
	sample->chain = count ? memcpy(kept, chain, count * sizeof(*chain)) : kept;
	sample->chain_count = count;
	return 0;
}

void samples_free_chains(struct buffer *chains)
{
	for (size_t at = 0; at < chains->size; at += sizeof(uint64_t *))
		freep(chains->data + at);
	buffer_done(chains);
}

void samples_done(struct recording_cpu *cpu)
{
	samples_free_chains(&cpu->own_chains);
	free(TAKE_PTR(cpu->samples));
	free(TAKE_PTR(cpu->waits));
	cpu->sample_count = cpu->samples_left_out = cpu->wait_count = 0;
}

struct perf_sample sample_with_chain(const struct perf_sample *sample, const uint64_t *chain)
{
	return (struct perf_sample){.origin = sample->origin,
				    .ip = sample->ip,
				    .period = sample->period,
				    .misc = sample->misc,
				    .chain = chain,
				    .chain_count = sample->chain_count};
}

struct perf_sample *sample_copy(const struct perf_sample *sample)
{
	size_t size = sample->chain_count * sizeof(*sample->chain);
	struct perf_sample *copy = malloc(sizeof(*copy) + size);

	if (!copy)
		return NULL;
	*copy = sample_with_chain(sample, size ? memcpy(copy + 1, sample->chain, size) : NULL);
	return copy;
}
