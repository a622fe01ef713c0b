#include "lib/model/recording.h"

#include <assert.h>
#include <stdarg.h>

#include "common/base/search.h"
#include "common/format/archive/archive.h"
#include "lib/model/code.h"
#include "lib/model/samples.h"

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
	va_list arguments;
	char text[512];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&recording->damage_lock);

	int r = add_note(recording, text);

	pthread_mutex_unlock(&recording->damage_lock);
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
	pthread_mutex_init(&made->damage_lock, NULL);
	*manifest = (struct manifest){0};
	*journal = (struct buffer){0};

	r = history_new(made->journal.data, made->journal.size, &made->history);
	if (r >= 0)
		r = milestones_list(&made->journal, &made->milestones);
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

int recording_check(const struct recording *recording, struct error *error)
{
	struct recording_input *input = recording->input;

	if (recording->shortage.ran_short || history_ran_short(recording->history))
		return error_set(error, -ENOMEM, "the result is incomplete: %m");
	return input && input->check_limits ? input->check_limits(input, error) : 0;
}

static void cpu_done(struct recording_cpu *cpu)
{
	samples_done(cpu);
	blob_free(cpu->trace);
	blob_free(cpu->sample_records);
	blob_free(cpu->wait_records);
	buffer_done(&cpu->aux_records);
	buffer_done(&cpu->wait_times);
	free(cpu->fragments);
	free(cpu->breaks);
	free(cpu->switches);
	for (enum knowledge kind = 0; kind < KNOWLEDGE_NAMES; kind++)
		track_done(&cpu->tracks[kind]);
	track_done(&cpu->nameless);
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;

	for (size_t i = 0; recording->cpus && i < recording->manifest.cpu_count; i++)
		cpu_done(&recording->cpus[i]);
	free(recording->cpus);
	track_done(&recording->names);
	track_done(&recording->all_switches);
	for (size_t i = 0; i < recording->damage_count; i++)
		free(recording->damage[i]);
	free(recording->damage);
	pthread_mutex_destroy(&recording->damage_lock);
	object_table_free(recording->objects);
	milestones_done(&recording->milestones);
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
	assert(cpu->switch_count > 0);
	return PARTITION_POINT(i, cpu->switch_count - 1, cpu->switches[i + 1].in_time <= time);
}

uint64_t recording_break_after(const struct recording_cpu *cpu, uint64_t offset)
{
	size_t at = PARTITION_POINT(i, cpu->break_count, cpu->breaks[i] <= offset);

	return at < cpu->break_count ? cpu->breaks[at] : UINT64_MAX;
}
