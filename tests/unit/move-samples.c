/*
 * usage: move-samples chain|no-chain START-END... <SNAPSHOT >COPY
 * Makes the samples in each range of addresses what a precise sample of the instruction at START would be:
 * only the address changes, and the other registers, the stack and the call chain stay the interrupt's.
 * With no-chain they lose that chain, which perf does not record beside a stack.
 */
#include "common/format/archive/archive.h"
#include "common/format/manifest.h"

/* In perf's numbering. */
enum { X86_IP = 8 };

static void check(int result, const char *what)
{
	if (result >= 0)
		return;
	fprintf(stderr, "move-samples: %s: %s\n", what, strerror(-result));
	exit(1);
}

/* The address that the ranges move this one to, or 0. */
static uint64_t moved(uint64_t address, char **ranges)
{
	for (; *ranges; ranges++) {
		char *dash;
		uint64_t start = strtoull(*ranges, &dash, 16);

		check(*dash == '-' ? 0 : -EINVAL, *ranges);
		if (address >= start && address < strtoull(dash + 1, NULL, 16))
			return start;
	}
	return 0;
}

static void edit(struct perf_event_header *record, const struct perf_sample *sample, uint64_t address,
		 bool keep_chain)
{
	uint64_t *words = (uint64_t *)record, *chain = words + (sample->chain - words);
	size_t chain_size = sample->chain_count * sizeof(*chain);
	int before_ip = __builtin_popcountll(sample->regs_mask & ((1U << X86_IP) - 1));

	/* After the header and the identifier. */
	check(words[2] == sample->ip ? 0 : -EBADMSG, "the address of a sample");
	words[2] = words[sample->regs - words + before_ip] = address;
	record->misc |= PERF_RECORD_MISC_EXACT_IP;
	if (keep_chain)
		return;
	record->size -= chain_size;
	memmove(chain, chain + sample->chain_count, record->size - (chain - words) * sizeof(*chain));
	chain[-1] = 0;

	/* The member keeps the size that the manifest states. */
	struct perf_event_header *filler = (void *)((uint8_t *)record + record->size);

	*filler = (struct perf_event_header){.type = PERF_RECORD_READ, .size = chain_size};
}

static void edit_all(const struct perf_layout *layout, struct buffer *records, char **argv)
{
	const struct perf_event_header *record;
	struct perf_sample sample;
	size_t offset = 0;

	while (perf_record_next(records->data, records->size, &offset, &record) > 0)
		if (record->type == PERF_RECORD_SAMPLE && perf_parse_sample(layout, record, &sample) >= 0 &&
		    sample.regs && sample.chain_count && moved(sample.ip, argv + 2))
			edit((void *)(records->data + offset - record->size), &sample,
			     moved(sample.ip, argv + 2), streq(argv[1], "chain"));
}

int main(int argc, char **argv)
{
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(manifest_done) struct manifest manifest = {0};

	check(argc > 2 ? 0 : -EINVAL, "usage");
	check(archive_open(STDIN_FILENO, &archive, NULL), "standard input");
	check(archive_writer_new(STDOUT_FILENO, 0, &writer), "standard output");
	for (size_t i = 0; i < archive_count(archive); i++) {
		const char *name = archive_name(archive, i);
		CLEANUP(blob_freep) struct blob *member = NULL;
		CLEANUP(buffer_done) struct buffer copy = {0};

		check(archive_member(archive, name, &member), name);
		check(blob_load(member, 0, member->size), name);
		check(buffer_append(&copy, member->data, member->size), name);
		if (streq(name, "manifest.json"))
			check(manifest_parse((const char *)copy.data, copy.size, &manifest, NULL), name);
		else if (strstr(name, "/samples"))
			edit_all(&manifest.layouts[STREAM_SAMPLES], &copy, argv);
		check(archive_add(writer, name, copy.data, copy.size), name);
	}
	check(archive_finish(writer), "standard output");
	return 0;
}
