#include "common/format/journal/call-chain.h"

enum { NULL_PAGE_SIZE = 4096 };

const struct region *chain_sieve_find(struct chain_sieve *sieve, int32_t pid, uint64_t address, uint64_t time)
{
	uint64_t key = (address >> 16) ^ (uint64_t)pid << 32;
	struct known_code *known = &sieve->known[key * 0x9e3779b97f4a7c15 >> (64 - CHAIN_SIEVE_BITS)];
	struct region *region = &known->region;

	if (known->pid != pid || address < region->start || address >= region->end ||
	    time < region->span.from || time >= region->span.until) {
		known->pid = pid;
		history_find(sieve->history, pid, address, time, region);
	}
	return region;
}

static const struct mapping *code_at(struct chain_sieve *sieve, const struct perf_origin *origin,
				     uint64_t address)
{
	return origin->pid > 0 ? chain_sieve_find(sieve, origin->pid, address, origin->time)->mapping : NULL;
}

/* A call can be a mapping's last instruction, and the kernel's trampoline its first. */
static bool is_sound(struct chain_sieve *sieve, const struct perf_origin *origin, uint64_t address,
		     bool is_return)
{
	if (is_return && code_at(sieve, origin, address - 1))
		return true;

	const struct mapping *mapping = code_at(sieve, origin, address);

	return mapping && (!is_return || mapping->map->kind == MAP_KIND_SPECIAL);
}

size_t chain_sound_length(struct chain_sieve *sieve, const struct perf_sample *sample)
{
	size_t count = sample->chain_count, first = sample_user_part(sample) + 1;
	bool was_running = (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;

	for (size_t i = first; i < count - sample_is_cut(sample); i++) {
		uint64_t entry = sample->chain[i];

		if (i == first && (was_running || entry < NULL_PAGE_SIZE))
			continue;
		/* Unwinding puts a marker before the address that a signal interrupted. */
		if (!entry || entry == (uint64_t)PERF_CONTEXT_USER || entry == CHAIN_SKIPPED)
			continue;
		if (!is_sound(sieve, &sample->origin, entry,
			      sample->chain[i - 1] != (uint64_t)PERF_CONTEXT_USER))
			return i;
	}
	return count;
}

/* A function that has saved its link register may keep data there. */
static uint64_t sound_link(struct chain_sieve *sieve, const struct perf_sample *sample)
{
	uint64_t link = sample_link(sample);

	return link && code_at(sieve, &sample->origin, link - 1) ? link : 0;
}

/* Moves a sample to `to`, which is no later than where it is. Returns its new size. */
static size_t move_sample(struct chain_sieve *sieve, const struct perf_event_header *record,
			  const struct perf_sample *sample, uint8_t *to)
{
	size_t sound = chain_sound_length(sieve, sample), size = record->size;

	if (sound == sample->chain_count) {
		memmove(to, record, size);
		return size;
	}

	size_t chain_start = (const uint8_t *)sample->chain - (const uint8_t *)record;
	size_t rest = size - chain_start - sample->chain_count * sizeof(uint64_t);
	uint64_t *chain = (uint64_t *)(to + chain_start);

	memmove(to, record, chain_start + sound * sizeof(uint64_t));
	chain[-1] = sound + 1;
	chain[sound] = CHAIN_CUT;
	memmove(chain + sound + 1, sample->chain + sample->chain_count, rest);
	size -= (sample->chain_count - sound - 1) * sizeof(uint64_t);
	((struct perf_event_header *)to)->size = size;
	return size;
}

size_t chain_sift_records(struct chain_sieve *sieve, const struct perf_layout *layout, uint8_t *records,
			  size_t size)
{
	const struct perf_event_header *record;
	struct perf_sample sample;
	size_t kept = 0;

	for (size_t offset = 0; perf_record_next(records, size, &offset, &record) > 0;) {
		size_t length = record->size;

		if (record->type != PERF_RECORD_SAMPLE) {
			memmove(records + kept, record, length);
			kept += length;
		} else if (perf_parse_sample(layout, record, &sample) == 0) {
			if (sample.regs_mask == REGS_LINK)
				*(uint64_t *)sample.regs = sound_link(sieve, &sample);
			kept += move_sample(sieve, record, &sample, records + kept);
		}
	}
	return kept;
}

void chain_sift_cause(struct chain_sieve *sieve, struct manifest *manifest)
{
	struct trigger_cause *cause = &manifest->cause;
	const struct perf_sample sample = manifest_cause_sample(manifest);
	size_t sound = chain_sound_length(sieve, &sample);

	cause->link = sound_link(sieve, &sample);
	if (sound < cause->chain_count) {
		cause->chain[sound] = CHAIN_CUT;
		cause->chain_count = sound + 1;
	}
}
