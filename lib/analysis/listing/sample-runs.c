#include "lib/analysis/listing/sample-runs.h"

#include "common/base/io.h"
#include "lib/model/samples.h"

#define READ_SIZE (32 * KIB)

static int explain(const struct sample_runs *runs, int code)
{
	return error_set(runs->error, code, "cannot merge so many samples in %s, which TMPDIR can change: %m",
			 scratch_folder());
}

static int spill(struct sample_runs *runs, struct sample_run *run)
{
	if (runs->fd < 0)
		runs->fd = open_scratch_file();

	int r = runs->fd < 0 ? runs->fd : write_scratch_file(runs->fd, run->bytes.data, run->bytes.size);

	run->position = runs->file_size;
	run->end = runs->file_size += run->bytes.size;
	buffer_done(&run->bytes);
	return r < 0 ? explain(runs, r) : 0;
}

int sample_runs_add(struct sample_runs *runs, const struct recording_cpu *cpu)
{
	if (ARRAY_RESERVE(runs->items, runs->capacity, runs->count + 1) < 0)
		return -ENOMEM;

	struct sample_run *run = &runs->items[runs->count++];

	*run = (struct sample_run){.cpu = cpu->info->cpu};
	for (size_t i = 0; i < cpu->sample_count; i++) {
		const struct perf_sample head = sample_with_chain(&cpu->samples[i], NULL);

		if (buffer_append(&run->bytes, &head, sizeof(head)) < 0 ||
		    buffer_append(&run->bytes, cpu->samples[i].chain,
				  head.chain_count * sizeof(*head.chain)) < 0)
			return -ENOMEM;
	}
	if (run->bytes.capacity > runs->budget)
		return spill(runs, run);
	runs->budget -= run->bytes.capacity;
	return 0;
}

/* Makes so many bytes readable at `at`. The run has them. */
static int need(const struct sample_runs *runs, struct sample_run *run, size_t size)
{
	struct buffer *bytes = &run->bytes;
	size_t left = bytes->size - run->at, more = MIN(MAX(size, READ_SIZE), run->end - run->position);

	if (left >= size)
		return 0;
	if (ARRAY_RESERVE(bytes->data, bytes->capacity, left + more) < 0)
		return -ENOMEM;
	memmove(bytes->data, bytes->data + run->at, left);

	int r = pread_all(runs->fd, bytes->data + left, more, run->position);

	bytes->size = left + more;
	run->at = 0;
	run->position += more;
	return r < 0 ? explain(runs, r) : 0;
}

int sample_runs_advance(struct sample_runs *runs, size_t index)
{
	struct sample_run *run = &runs->items[index];

	if (run->at == run->bytes.size && run->position == run->end)
		return 0;

	int r = need(runs, run, sizeof(run->sample));

	if (r < 0)
		return r;
	memcpy(&run->sample, run->bytes.data + run->at, sizeof(run->sample));
	run->at += sizeof(run->sample);

	size_t chain_size = run->sample.chain_count * sizeof(*run->sample.chain);

	if ((r = need(runs, run, chain_size)) < 0)
		return r;
	run->sample.chain = (const uint64_t *)(run->bytes.data + run->at);
	run->at += chain_size;
	return 1;
}

void sample_runs_done(struct sample_runs *runs)
{
	for (size_t i = 0; i < runs->count; i++)
		buffer_done(&runs->items[i].bytes);
	free(runs->items);
	closep(&runs->fd);
}
