/*
 * usage: widen TIMES <SNAPSHOT >WIDER
 * Repeats a snapshot's CPUs, to stand for a larger machine's. Each repetition has threads of its own.
 */
#include <err.h>

#include "common/format/archive/archive.h"
#include "common/format/manifest.h"
#include "common/format/perf-record.h"

enum { TID_STEP = 10000 };

static struct archive *input;
static struct archive_writer *output;

static struct blob *load(const char *name)
{
	struct blob *blob;

	if (archive_member(input, name, &blob) < 0 || blob_load(blob, 0, blob->size) < 0)
		errx(1, "cannot read %s", name);
	return blob;
}

static void add(const char *name, const void *data, size_t size)
{
	if (archive_add(output, name, data, size) < 0)
		errx(1, "cannot write %s", name);
}

static void copy(const char *from, const char *to)
{
	CLEANUP(blob_freep) struct blob *blob = load(from);

	add(to, blob->data, blob->size);
}

static void move_tid(uint8_t *ids, int32_t step)
{
	int32_t *tid = (int32_t *)ids + 1;

	*tid += *tid > 0 ? step : 0;
}

/* The processes stay, and so do their mappings. */
static void copy_records(const char *from, const char *to, const struct perf_layout *layout, int32_t step)
{
	CLEANUP(blob_freep) struct blob *blob = load(from);
	CLEANUP(buffer_done) struct buffer records = {0};
	const struct perf_event_header *record;

	if (buffer_append(&records, blob->data, blob->size) < 0)
		errx(1, "cannot copy %s", from);
	for (size_t end = 0; perf_record_next(records.data, records.size, &end, &record) > 0;) {
		uint8_t *body = records.data + end - record->size + sizeof(*record);
		uint64_t before = layout->sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP);

		if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
			move_tid(body, step);
		if (record->type == PERF_RECORD_SAMPLE)
			move_tid(body + sizeof(uint64_t) * __builtin_popcountll(before), step);
		else
			move_tid(records.data + end - perf_trailer_size(layout), step);
	}
	add(to, records.data, records.size);
}

static void copy_cpu(const struct manifest *narrow, size_t index)
{
	const struct cpu_info *cpu = &narrow->cpus[index % narrow->cpu_count];
	char from[32], to[32];

	for (int kind = 0; kind < STREAM_KINDS; kind++) {
		stream_member(from, cpu->cpu, kind);
		stream_member(to, (int)index, kind);
		if (cpu->streams[kind].present && kind == STREAM_TRACE)
			copy(from, to);
		else if (cpu->streams[kind].present)
			copy_records(from, to, &narrow->layouts[kind],
				     (int32_t)(index / narrow->cpu_count) * TID_STEP);
	}
}

static void write_cpus(const struct manifest *narrow, size_t times)
{
	struct manifest wide = *narrow;
	CLEANUP(freep) struct cpu_info *cpus = calloc(narrow->cpu_count * times, sizeof(*cpus));

	if (!cpus)
		err(1, "cannot repeat the CPUs");
	wide.cpus = cpus;
	wide.cpu_count *= times;
	for (size_t i = 0; i < wide.cpu_count; i++) {
		cpus[i] = narrow->cpus[i % narrow->cpu_count];
		cpus[i].cpu = (int)i;
	}

	json_auto_t *json = manifest_to_json(&wide);
	CLEANUP(freep) char *text = json_dumps(json, 0);

	if (!text)
		errx(1, "cannot make the manifest");
	add(MANIFEST_MEMBER, text, strlen(text));
	for (size_t i = 0; i < wide.cpu_count; i++)
		copy_cpu(narrow, i);
}

int main(int argc, char **argv)
{
	size_t times = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	CLEANUP(manifest_done) struct manifest manifest = {0};
	struct error error = {"cannot start writing"};

	if (!times)
		errx(2, "usage: widen TIMES <SNAPSHOT >WIDER");
	if (archive_open(STDIN_FILENO, &input, &error) < 0 ||
	    archive_writer_new(STDOUT_FILENO, 0, &output) < 0)
		errx(1, "%s", error.text);

	CLEANUP(blob_freep) struct blob *text = load(MANIFEST_MEMBER);

	if (manifest_parse((const char *)text->data, text->size, &manifest, &error) < 0)
		errx(1, "%s", error.text);
	write_cpus(&manifest, times);
	for (size_t i = 0; i < archive_count(input); i++) {
		const char *name = archive_name(input, i);

		if (!streq(name, MANIFEST_MEMBER) && !startswith(name, "cpu"))
			copy(name, name);
	}
	return archive_finish(output) < 0;
}
