#include "lib/model/recording.h"

#include <pthread.h>
#include <stdarg.h>

#include "common/format/archive/archive.h"
#include "lib/model/code.h"
#include "lib/model/sample-weight.h"
#include "lib/model/samples.h"
#include "lib/trace/coresight/sort.h"
#include "lib/unwind/unwind.h"

enum { DAMAGE_NOTES_MAX = 1000 };

static bool is_about_same_part(const char *a, const char *b)
{
	size_t length = strcspn(a, " ");
	bool names_member = memchr(a, '/', length) || startswith(a, JOURNAL_MEMBER " ");

	return names_member ? strncmp(a, b, length + 1) == 0 : streq(a, b);
}

static int add_note(struct recording *recording, const char *text)
{
	CLEANUP(freep) char *note = NULL;

	if (recording->damage_count >= DAMAGE_NOTES_MAX)
		return 0;
	for (size_t i = 0; i < recording->damage_count; i++)
		if (is_about_same_part(recording->damage[i], text))
			return 0;

	note = strdup(text);
	if (!note)
		return -ENOMEM;

	char **notes = reallocarray(recording->damage, recording->damage_count + 1, sizeof(*notes));

	if (!notes)
		return -ENOMEM;
	recording->damage = notes;
	notes[recording->damage_count++] = TAKE_PTR(note);
	return 0;
}

int recording_note_damage(struct recording *recording, const char *format, ...)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	va_list arguments;
	char text[512];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&lock);

	int r = add_note(recording, text);

	pthread_mutex_unlock(&lock);
	return r;
}

static int add_cpus(struct recording *recording)
{
	recording->cpus = calloc(recording->manifest.cpu_count + 1, sizeof(*recording->cpus));
	if (!recording->cpus)
		return -ENOMEM;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		struct recording_cpu *cpu = &recording->cpus[i];

		cpu->info = &recording->manifest.cpus[i];
		cpu->switches = malloc(sizeof(*cpu->switches));
		if (!cpu->switches)
			return -ENOMEM;
		cpu->switches[0] = (struct task_switch){.task = {TASK_UNKNOWN, TASK_UNKNOWN}};
		cpu->switch_count = 1;
	}
	return 0;
}

int recording_new(struct manifest *manifest, struct buffer *journal, struct recording_input *input,
		  struct recording **recording)
{
	CLEANUP(recording_freep) struct recording *made = calloc(1, sizeof(*made));
	int r;

	if (!made) {
		manifest_done(manifest);
		buffer_done(journal);
		if (input && input->free)
			input->free(input);
		return -ENOMEM;
	}
	*made = (struct recording){.manifest = *manifest, .journal = *journal, .input = input};
	*manifest = (struct manifest){0};
	*journal = (struct buffer){0};

	r = history_new(made->journal.data, made->journal.size, &made->history);
	if (r >= 0)
		r = object_table_new(&made->objects);
	if (r >= 0)
		r = add_cpus(made);
	if (r >= 0 && history_damaged(made->history)) {
		made->journal_damaged = true;
		r = recording_note_damage(made, JOURNAL_MEMBER " has a malformed record");
	}
	if (r < 0)
		return r;
	*recording = TAKE_PTR(made);
	return 0;
}

static int note_stream(struct recording *recording, const struct recording_cpu *cpu, enum stream_kind kind,
		       const char *problem)
{
	char member[32];

	return recording_note_damage(recording, "%s %s", stream_member(member, cpu->info->cpu, kind),
				     problem);
}

/* Records have no marks to find them by, so nothing after the first damage can be used. */
static int load_records(struct recording *recording, const struct recording_cpu *cpu, enum stream_kind kind,
			struct blob *blob, struct record_run *run)
{
	const struct stream_info *info = &cpu->info->streams[kind];
	const struct perf_event_header *record;
	size_t loaded = 0;

	*run = (struct record_run){.layout = &recording->manifest.layouts[kind], .wrapped = info->wrapped};
	if (!blob) {
		run->cut = info->present && info->size;
		return 0;
	}

	while (loaded < blob->size) {
		size_t step = MIN(blob->size - loaded, ARCHIVE_FRAME_SIZE);
		int r = blob_load(blob, loaded, step);

		if (r == -EBADMSG)
			break;
		if (r < 0)
			return r;
		loaded += step;
	}

	run->records = blob->data;
	run->loaded = loaded;
	for (size_t next = 0; perf_record_next(blob->data, loaded, &next, &record) > 0;)
		run->size = next;
	run->cut = run->size < blob->size || run->size < info->size;
	return run->cut ? note_stream(recording, cpu, kind, "is damaged: its newest records are lost") : 0;
}

static int read_samples(struct recording *recording, struct recording_cpu *cpu, enum stream_kind kind,
			const struct record_run *run)
{
	ssize_t malformed = samples_read(cpu, kind, run);

	return malformed > 0 ? note_stream(recording, cpu, kind, "has a malformed sample") : (int)malformed;
}

static void drop_stacks(struct recording_cpu *cpu, const struct record_run *samples)
{
	samples_drop_stacks(cpu);
	cpu->dropped_size = samples->size;
	for (size_t at = 0; at < samples->loaded; at += ARCHIVE_FRAME_SIZE)
		blob_unload(cpu->sample_records, at, MIN(samples->loaded - at, ARCHIVE_FRAME_SIZE));
}

int recording_add_streams(struct recording *recording, size_t cpu_index,
			  struct blob *streams[static STREAM_KINDS])
{
	struct recording_cpu *cpu = &recording->cpus[cpu_index];
	CLEANUP(blob_freep) struct blob *events = streams[STREAM_EVENTS];
	CLEANUP(blob_freep) struct blob *switches = streams[STREAM_SWITCHES];
	struct record_run runs[STREAM_KINDS];
	int r = 0;

	cpu->trace = streams[STREAM_TRACE];
	cpu->sample_records = streams[STREAM_SAMPLES];
	cpu->wait_records = streams[STREAM_WAITS];

	for (enum stream_kind kind = 0; kind < STREAM_KINDS && r >= 0; kind++) {
		const struct stream_info *info = &cpu->info->streams[kind];

		if (!streams[kind] && info->present && info->size)
			r = note_stream(recording, cpu, kind, "is missing");
		if (r >= 0 && kind != STREAM_TRACE)
			r = load_records(recording, cpu, kind, streams[kind], &runs[kind]);
	}
	if (r >= 0)
		r = read_samples(recording, cpu, STREAM_SAMPLES, &runs[STREAM_SAMPLES]);
	if (r >= 0)
		r = read_samples(recording, cpu, STREAM_WAITS, &runs[STREAM_WAITS]);
	if (r >= 0)
		switches_sift_waits(cpu, &runs[STREAM_SWITCHES]);
	if (r >= 0)
		r = switches_build(cpu, &runs[STREAM_SWITCHES], &runs[STREAM_EVENTS]);
	if (r >= 0)
		sample_weights_measure(recording, cpu_index);
	if (r >= 0 && recording->manifest.trace_format == TRACE_CORESIGHT && runs[STREAM_EVENTS].size)
		r = buffer_append(&cpu->aux_records, runs[STREAM_EVENTS].records, runs[STREAM_EVENTS].size);
	/* CoreSight's decoder goes by the samples to tell which process ran. */
	if (r >= 0 && recording->counts_samples_only && recording->manifest.trace_format != TRACE_CORESIGHT)
		drop_stacks(cpu, &runs[STREAM_SAMPLES]);
	return r;
}

int recording_finish(struct recording *recording)
{
	CLEANUP(unwinder_freep) struct unwinder *unwinder = unwinder_new(recording);
	int r = unwinder ? 0 : -ENOMEM;

	sample_weights_finish(recording);
	if (r >= 0)
		unwind_cause(unwinder);
	if (r >= 0 && recording->manifest.trace_format == TRACE_CORESIGHT)
		r = coresight_sort(recording);
	for (size_t i = 0; i < recording->manifest.cpu_count && r >= 0; i++)
		r = unwind_cpu(unwinder, &recording->cpus[i]);
	return r;
}

struct verification {
	struct recording *recording;
	int result;
};

static void note_finding(void *context, const char *what)
{
	struct verification *verification = context;

	if (verification->result >= 0)
		verification->result = recording_note_damage(verification->recording, "%s", what);
}

int recording_verify(struct recording *recording)
{
	struct verification verification = {.recording = recording};
	struct recording_input *input = recording->input;
	int r = input && input->verify ? input->verify(input, note_finding, &verification) : 0;

	return r < 0 ? r : verification.result;
}

static void cpu_done(struct recording_cpu *cpu)
{
	samples_done(cpu);
	blob_free(cpu->trace);
	blob_free(cpu->sample_records);
	blob_free(cpu->wait_records);
	buffer_done(&cpu->aux_records);
	free(cpu->fragments);
	free(cpu->breaks);
	free(cpu->switches);
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;

	for (size_t i = 0; recording->cpus && i < recording->manifest.cpu_count; i++)
		cpu_done(&recording->cpus[i]);
	free(recording->cpus);
	for (size_t i = 0; i < recording->damage_count; i++)
		free(recording->damage[i]);
	free(recording->damage);
	object_table_free(recording->objects);
	history_free(recording->history);
	buffer_done(&recording->journal);
	manifest_done(&recording->manifest);
	/* Last, because the blobs and objects came from it. */
	if (recording->input && recording->input->free)
		recording->input->free(recording->input);
	free(recording);
}

size_t recording_switch_at(const struct recording_cpu *cpu, uint64_t time)
{
	size_t low = 0, high = cpu->switch_count;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (cpu->switches[middle].in_time <= time)
			low = middle;
		else
			high = middle;
	}
	return low;
}

uint64_t recording_break_after(const struct recording_cpu *cpu, uint64_t offset)
{
	size_t low = 0, high = cpu->break_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (cpu->breaks[middle] <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < cpu->break_count ? cpu->breaks[low] : UINT64_MAX;
}
