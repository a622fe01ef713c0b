/* The `data` file of a perf export: its events, the CPUs' records and traces, and the features after them. */
#include "lib/export/perf/export.h"

#include "common/base/io.h"
#include "lib/model/sample-weight.h"

enum { RECORD_AUXTRACE_INFO = 70, RECORD_AUXTRACE = 71, AUXTRACE_RECORD_SIZE = 48, AUXTRACE_INTEL_PT = 1 };
enum {
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_EVENT_DESC = 12,
	FEATURE_AUXTRACE = 18,
};
/* Any type that the kernel does not fix will do. */
enum { PT_PMU_TYPE = 8 };
enum {
	PT_ENABLE = 1 << 0,
	PT_CYC = 1 << 1,
	PT_MTC = 1 << 9,
	PT_TSC = 1 << 10,
	PT_NORETCOMP = 1 << 11,
	PT_BRANCH = 1 << 13,
	PT_MTC_PERIOD_SHIFT = 14,
	PT_MTC_PERIOD = 15 << PT_MTC_PERIOD_SHIFT,
};
enum { SWITCHES_CPU_WIDE = 3, EVENTS_MAX = 3, FEATURES_MAX = 6, CHAIN_MAX = 8000 };

struct section {
	uint64_t offset, size;
};

struct file_attr {
	struct perf_event_attr attr;
	struct section ids;
};

struct file_start {
	char magic[8];
	uint64_t header_size, attr_size;
	struct section attrs, data, event_types;
	uint64_t features[4];
	/* The header ends here. */
	uint64_t ids[EVENTS_MAX];
	struct file_attr events[EVENTS_MAX];
};

struct data_file {
	struct perf_export *export;
	int fd;
	struct file_start start; /* written last; its `data` section grows with the file */
	const char *names[EVENTS_MAX];
	size_t event_count;
	struct buffer trace_index; /* a section for each AUXTRACE record */
	struct buffer feature_bytes;
	struct section features[FEATURES_MAX];
	size_t feature_count;
};

static void data_file_done(struct data_file *file)
{
	buffer_done(&file->trace_index);
	buffer_done(&file->feature_bytes);
}

static void add_event(struct data_file *file, const char *name, uint64_t id, struct perf_event_attr attr)
{
	size_t index = file->event_count++;

	attr.size = sizeof(attr);
	attr.sample_type |= RECORD_TRAILER_FIELDS | PERF_SAMPLE_IP;
	attr.sample_id_all = 1;
	file->names[index] = name;
	file->start.ids[index] = id;
	file->start.events[index] =
		(struct file_attr){attr, {offsetof(struct file_start, ids) + index * sizeof(id), sizeof(id)}};
}

/* From what the decoder goes by, since an imported trace has no event whose `config` could be copied. */
static uint64_t pt_config(const struct pt_info *pt)
{
	return (pt->config & ~(uint64_t)(PT_CYC | PT_MTC | PT_TSC | PT_NORETCOMP | PT_MTC_PERIOD)) |
	       PT_ENABLE | PT_BRANCH | (pt->cyc ? PT_CYC : 0) | (pt->mtc ? PT_MTC : 0) |
	       (pt->tsc ? PT_TSC : 0) | (pt->return_compression ? 0 : PT_NORETCOMP) |
	       (uint64_t)pt->mtc_period << PT_MTC_PERIOD_SHIFT;
}

/* Each sample has its own period. */
static struct perf_event_attr sampler_attr(const struct manifest *manifest)
{
	const char *name = manifest->recorder.sampler ?: "";
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		/* The samples of some tasks alone have no rate, and tell nothing of how long cycles take. */
		.sample_freq = manifest->trimmed.tasks ? 0 : MAX(manifest->recorder.sample_frequency, 1),
		.freq = 1,
		.sample_type = PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
		.exclude_kernel = !manifest->recorder.kernel || streq(name, "cycles:u"),
		.exclude_user = !manifest->recorder.user || streq(name, "cycles:k"),
	};

	if (sampler_is_cycles(manifest)) {
		attr.type = PERF_TYPE_HARDWARE;
		attr.config = PERF_COUNT_HW_CPU_CYCLES;
	} else if (sampler_is_clock(manifest)) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = streq(name, "task-clock") ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_CPU_CLOCK;
	}
	return attr;
}

static void add_events(struct data_file *file, bool has_trace, bool has_samples)
{
	const struct manifest *manifest = &file->export->recording->manifest;

	if (has_trace)
		add_event(file, "intel_pt//", EVENT_ID_TRACE,
			  (struct perf_event_attr){.type = PT_PMU_TYPE,
						   .config = pt_config(&manifest->pt),
						   .sample_period = 1,
						   .exclude_kernel = !manifest->recorder.kernel,
						   .exclude_user = !manifest->recorder.user});
	if (has_samples)
		add_event(file, manifest->recorder.sampler ? manifest->recorder.sampler : "samples",
			  EVENT_ID_SAMPLES, sampler_attr(manifest));
	add_event(file, "dummy", EVENT_ID_SIDEBAND,
		  (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_DUMMY,
					   .sample_period = 1,
					   .mmap = 1,
					   .mmap2 = 1,
					   .comm = 1,
					   .context_switch = 1,
					   .ksymbol = 1,
					   .text_poke = 1});
}

static void put_trace_info(struct record_writer *writer, const struct manifest *manifest)
{
	const uint64_t words[] = {
		AUXTRACE_INTEL_PT,
		PT_PMU_TYPE,
		manifest->tsc.shift,
		manifest->tsc.mult,
		manifest->tsc.zero,
		manifest->tsc.mult != 0,
		PT_TSC,
		PT_NORETCOMP,
		SWITCHES_CPU_WIDE,
		true, /* snapshots: one buffer does not go on from the one before */
		true, /* a trace for each CPU */
		PT_MTC,
		PT_MTC_PERIOD,
		manifest->pt.tsc_ctc_numerator,
		manifest->pt.tsc_ctc_denominator,
		PT_CYC,
		manifest->pt.nonturbo_ratio,
		0, /* the length of the address filter */
	};

	record_begin(writer, RECORD_AUXTRACE_INFO, 0);
	record_put(writer, words, sizeof(words));
	record_end(writer, NULL);
}

static int put_cpu(void *context, const struct recording_cpu *cpu)
{
	struct perf_export *export = context;
	size_t first = recording_switch_at(cpu, export->start);
	int number = cpu->info->cpu;

	if (cpu->switches[first].task.pid != TASK_UNKNOWN)
		record_trace_start(&export->sideband,
				   &(struct record_origin){cpu->switches[first].task, 0, number});
	for (size_t i = first + 1; i < cpu->switch_count; i++)
		record_switch(&export->sideband, number, cpu->switches[i - 1].task, &cpu->switches[i]);
	for (size_t i = 0; i < cpu->sample_count; i++) {
		struct perf_sample sample = cpu->samples[i];

		/* perf drops a chain that has a marker which it does not know. */
		sample.chain_count = MIN(sample.chain_count - sample_is_cut(&sample), CHAIN_MAX);
		record_sample(&export->sideband, EVENT_ID_SAMPLES, number, &sample);
	}
	return 0;
}

static int write_records(struct data_file *file, struct record_writer *writer)
{
	size_t size = writer->out->size;

	writer->out->size = 0;
	file->start.data.size += size;
	return writer->result < 0 ? writer->result : write_all(file->fd, writer->out->data, size);
}

static int put_buffer(struct data_file *file, size_t cpu_index, size_t start, size_t end)
{
	const struct recording *recording = file->export->recording;
	struct record_writer *writer = &file->export->sideband;
	const struct section entry = {sizeof(file->start) + file->start.data.size + writer->out->size,
				      AUXTRACE_RECORD_SIZE};

	record_begin(writer, RECORD_AUXTRACE, 0);
	record_put_u64(writer, align_up(end - start, 8));
	record_put_u64(writer, start);
	record_put_u64(writer, recording->manifest.tsc.reference);
	record_put_u32(writer, (uint32_t)cpu_index);
	record_put_u32(writer, (uint32_t)TASK_UNKNOWN);
	record_put_u64(writer, (uint32_t)recording->cpus[cpu_index].info->cpu);
	record_end(writer, NULL);
	record_put(writer, file->export->traces[cpu_index].trace + start, end - start);
	record_put(writer, NULL, -(end - start) % 8);
	return buffer_append(&file->trace_index, &entry, sizeof(entry));
}

/* Each unbroken stretch is a buffer of its own. */
static int put_trace(struct data_file *file, size_t cpu_index)
{
	const struct recording *recording = file->export->recording;
	struct pt_pieces *pieces = &file->export->traces[cpu_index];
	int r = pieces->count ? pt_pieces_load(recording, &recording->cpus[cpu_index], pieces) : 0;

	for (size_t i = 0, first = 0; i < pieces->count && r >= 0; i++) {
		const struct pt_piece *piece = &pieces->items[i];

		if (!piece->breaks_off && i + 1 < pieces->count)
			continue;
		r = put_buffer(file, cpu_index, pieces->items[first].start, piece->end);
		first = i + 1;
	}
	pt_pieces_unload(pieces);
	return r < 0 ? r : write_records(file, &file->export->sideband);
}

static void put_string(struct record_writer *writer, const char *text)
{
	size_t length = text ? strlen(text) : 0, size = align_up(length + 1, 8);

	record_put_u32(writer, (uint32_t)size);
	record_put(writer, text, length);
	record_put(writer, NULL, size - length);
}

/* Of the bytes since the last one. Features go in the order of their numbers. */
static void end_feature(struct data_file *file, unsigned number)
{
	const struct section *last = file->feature_count ? &file->features[file->feature_count - 1] : NULL;
	uint64_t start = last ? last->offset + last->size : 0;

	file->features[file->feature_count++] = (struct section){start, file->feature_bytes.size - start};
	file->start.features[0] |= 1ULL << number;
}

static int add_features(struct data_file *file)
{
	const struct manifest *manifest = &file->export->recording->manifest;
	struct record_writer writer = {.out = &file->feature_bytes};

	put_string(&writer, manifest->host);
	end_feature(file, FEATURE_HOSTNAME);
	put_string(&writer, manifest->kernel_release);
	end_feature(file, FEATURE_OSRELEASE);
	put_string(&writer, manifest->architecture ? manifest->architecture : "x86_64");
	end_feature(file, FEATURE_ARCH);
	record_put_u32(&writer, manifest->cpu_count ? manifest->cpus[manifest->cpu_count - 1].cpu + 1 : 0);
	record_put_u32(&writer, (uint32_t)manifest->cpu_count);
	end_feature(file, FEATURE_NRCPUS);

	record_put_u32(&writer, (uint32_t)file->event_count);
	record_put_u32(&writer, sizeof(struct perf_event_attr));
	for (size_t i = 0; i < file->event_count; i++) {
		record_put(&writer, &file->start.events[i].attr, sizeof(struct perf_event_attr));
		record_put_u32(&writer, 1);
		put_string(&writer, file->names[i]);
		record_put_u64(&writer, file->start.ids[i]);
	}
	end_feature(file, FEATURE_EVENT_DESC);

	if (file->trace_index.size) {
		record_put_u64(&writer, file->trace_index.size / sizeof(struct section));
		record_put(&writer, file->trace_index.data, file->trace_index.size);
		end_feature(file, FEATURE_AUXTRACE);
	}
	return writer.result;
}

/* One CPU's records or trace are in memory at a time. */
static int write_data_section(struct data_file *file, bool has_trace)
{
	struct perf_export *export = file->export;
	const struct manifest *manifest = &export->recording->manifest;
	CLEANUP(buffer_done) struct buffer info = {0};
	struct record_writer info_writer = {.out = &info};

	file->start.data.offset = sizeof(file->start);
	if (lseek(file->fd, sizeof(file->start), SEEK_SET) < 0)
		return negative_errno();
	if (has_trace)
		put_trace_info(&info_writer, manifest);

	int r = write_records(file, &info_writer);

	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		if (query_has_cpu_index(export->query, i))
			r = samples_visit(export->recording, export->unwinder, i, STREAM_SAMPLES, put_cpu,
					  export);
		if (r >= 0)
			r = write_records(file, &export->sideband);
	}
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		r = put_trace(file, i);
	return r;
}

static int write_features(struct data_file *file)
{
	int r = add_features(file);
	size_t table_size = file->feature_count * sizeof(struct section);

	for (size_t i = 0; i < file->feature_count; i++)
		file->features[i].offset += file->start.data.offset + file->start.data.size + table_size;
	if (r >= 0)
		r = write_all(file->fd, file->features, table_size);
	return r < 0 ? r : write_all(file->fd, file->feature_bytes.data, file->feature_bytes.size);
}

static int write_start(struct data_file *file)
{
	struct file_start *start = &file->start;

	memcpy(start->magic, "PERFILE2", sizeof(start->magic));
	start->header_size = offsetof(struct file_start, ids);
	start->attr_size = sizeof(struct file_attr);
	start->attrs =
		(struct section){offsetof(struct file_start, events), file->event_count * start->attr_size};
	return lseek(file->fd, 0, SEEK_SET) < 0 ? negative_errno()
						: write_all(file->fd, start, sizeof(*start));
}

int perf_export_data(struct perf_export *export)
{
	const struct recording *recording = export->recording;
	CLEANUP(data_file_done)
	struct data_file file = {.export = export, .fd = perf_export_create(export->folder, "data")};
	bool has_trace = false, has_samples = false;

	if (file.fd < 0)
		return file.fd;
	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		has_trace |= export->traces[i].count > 0;
		has_samples |= query_has_cpu_index(export->query, i) && recording->cpus[i].sample_count > 0;
	}
	add_events(&file, has_trace, has_samples);

	int r = write_data_section(&file, has_trace);

	if (r >= 0)
		r = write_features(&file);
	if (r >= 0)
		r = write_start(&file);
	return perf_export_close(file.fd, r);
}
