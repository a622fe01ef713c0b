#include "lib/input/snapshot.h"

#include "common/base/parallel.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"
#include "lib/input/snapshot-limits.h"
#include "lib/input/streams.h"

#define JOURNAL_SIZE_MAX GIB

struct snapshot_input {
	struct recording_input base;
	struct archive *archive;
	int fd;
};

static struct archive *archive_of(struct recording_input *input)
{
	return ((struct snapshot_input *)input)->archive;
}

static int open_object(struct recording_input *input, const struct mapping *mapping, struct object **object)
{
	char name[sizeof(CODE_MEMBER_PREFIX) + 2 * (size_t)DIGEST_SIZE] = CODE_MEMBER_PREFIX;
	struct blob *image;
	int r;

	text_hex(name + strlen(name), mapping->code->digest, DIGEST_SIZE);
	r = archive_member(archive_of(input), name, &image);
	return r < 0 ? r : object_open(image, object, NULL);
}

static int verify(struct recording_input *input, void (*report)(void *context, const char *what),
		  void *context)
{
	return archive_verify(archive_of(input), report, context);
}

static int check_limits(struct recording_input *input, struct error *error)
{
	if (!archive_is_overinflated(archive_of(input)))
		return 0;
	return error_set(error, -EFBIG, "its trace or code unpacks past the limit of %d times its size",
			 ARCHIVE_INFLATION_MAX);
}

static void input_free(struct recording_input *input)
{
	archive_free(archive_of(input));
	close(((struct snapshot_input *)input)->fd);
	free(input);
}
DEFINE_CLEANUP(struct recording_input *, input_free)

static int read_member(struct archive *archive, const char *name, uint64_t limit, struct buffer *content)
{
	CLEANUP(blob_freep) struct blob *blob = NULL;
	int r = archive_member(archive, name, &blob);

	if (r < 0)
		return r;
	if (blob->size > limit)
		return -EFBIG;
	r = blob_load(blob, 0, blob->size);
	return r < 0 ? r : buffer_append(content, blob->data, blob->size);
}

static const char *member_problem(int code)
{
	return code == -ENOENT ? "missing" : code == -EFBIG ? "over the size limit" : "damaged";
}

static int read_manifest(struct archive *archive, struct manifest *manifest, struct error *error)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	int r = read_member(archive, MANIFEST_MEMBER, MANIFEST_SIZE_MAX, &text);

	if (r == -ENOMEM)
		return error_set(error, r, "%m");
	if (r == -EFBIG)
		return error_set(error, r, MANIFEST_MEMBER " is over the limit of %s",
				 TEXT_SIZE(MANIFEST_SIZE_MAX));
	if (r == -ENOENT && !archive_damage(archive))
		return error_set(error, r, "not a Lookback snapshot: it has no " MANIFEST_MEMBER);
	if (r < 0)
		return error_set(error, r, "%s: nothing can be read without " MANIFEST_MEMBER ", which is %s",
				 archive_damage(archive) ? archive_damage(archive) : "the file is damaged",
				 member_problem(r));
	if ((r = snapshot_check_manifest(&text, error)) < 0)
		return r;
	return manifest_parse((const char *)text.data, text.size, manifest, error);
}

bool snapshot_is_import(struct archive *archive)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};

	return read_manifest(archive, &manifest, NULL) >= 0 && manifest.trigger.reason &&
	       streq(manifest.trigger.reason, "import");
}

static int add_streams(void *context, size_t cpu_index)
{
	struct recording *recording = context;
	struct archive *archive = archive_of(recording->input);
	const struct cpu_info *info = recording->cpus[cpu_index].info;
	struct blob *streams[STREAM_KINDS] = {0};
	char name[32];

	/* One that is missing stays NULL, which the recording notes as damage. */
	for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++) {
		int r = info->streams[kind].present
				? archive_member(archive, stream_member(name, info->cpu, kind),
						 &streams[kind])
				: 0;

		if (r < 0 && r != -ENOENT) {
			while (kind)
				blob_free(streams[--kind]);
			return r;
		}
	}
	return recording_add_streams(recording, cpu_index, streams);
}

static int compare_notes(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static int add_cpus(struct recording *recording, unsigned threads)
{
	size_t noted = recording->damage_count;
	int r = parallel_for(threads, recording->manifest.cpu_count, add_streams, recording);

	if (recording->damage_count > noted)
		qsort(recording->damage + noted, recording->damage_count - noted, sizeof(char *),
		      compare_notes);
	return r;
}

/* Takes over the input and the manifest. */
static int assemble(struct recording_input *input, struct manifest *manifest,
		    const struct recording_options *options, struct recording **recording)
{
	CLEANUP(recording_freep) struct recording *made = NULL;
	struct archive *archive = archive_of(input);
	struct buffer journal = {0};
	/* All or nothing: a journal without its end would give stale mappings as current. */
	int journal_result = read_member(archive, JOURNAL_MEMBER, JOURNAL_SIZE_MAX, &journal);
	int r = recording_new(manifest, &journal, input, &made);

	if (r < 0)
		return r;
	if (journal_result == -ENOMEM)
		return journal_result;
	if (archive_damage(archive))
		r = recording_note_damage(made, "%s", archive_damage(archive));
	if (r >= 0 && journal_result < 0) {
		made->journal_damaged = true;
		r = recording_note_damage(made, JOURNAL_MEMBER " is %s, so no code or task can be named",
					  member_problem(journal_result));
	}
	made->counts_samples_only = options->counts_samples_only;
	archive_set_threads(archive, options->threads);
	archive_expect_readers(archive, made->manifest.cpu_count);
	if (r >= 0)
		r = add_cpus(made, options->threads);
	if (r < 0 || (r = recording_finish(made)) < 0)
		return r;
	*recording = TAKE_PTR(made);
	return 0;
}

int snapshot_input_open(int fd, const struct recording_options *options, struct recording **recording,
			struct error *error)
{
	struct snapshot_input *snapshot = malloc(sizeof(*snapshot));
	CLEANUP(manifest_done) struct manifest manifest = {0};
	int r;

	if (!snapshot) {
		close(fd);
		return error_set(error, -ENOMEM, "%m");
	}
	*snapshot =
		(struct snapshot_input){.base = {open_object, verify, input_free, check_limits}, .fd = fd};

	CLEANUP(input_freep) struct recording_input *input = &snapshot->base;

	r = archive_open(fd, &snapshot->archive, error);
	if (r >= 0)
		r = read_manifest(snapshot->archive, &manifest, error);
	if (r >= 0)
		r = snapshot_check_records(snapshot->archive, &manifest, error);
	if (r < 0)
		return r;
	r = assemble(TAKE_PTR(input), &manifest, options, recording);
	return r < 0 ? error_set(error, r, "%m") : 0;
}
