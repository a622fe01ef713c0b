#include "common/format/snapshot-writer.h"

#include <assert.h>

#include "common/base/text.h"
#include "common/format/archive/archive.h"

struct snapshot_writer {
	struct archive_writer *archive;
};

static int write_manifest(const struct manifest *manifest, struct archive_writer *archive)
{
	json_auto_t *json = manifest_to_json(manifest);
	CLEANUP(freep) char *text = json ? text_json_dumps(json, JSON_INDENT(1)) : NULL;

	if (!text)
		return -ENOMEM;
	return strlen(text) > MANIFEST_SIZE_MAX ? -EFBIG
						: archive_add(archive, MANIFEST_MEMBER, text, strlen(text));
}

int snapshot_writer_new(int fd, const struct manifest *manifest, const struct buffer *journal,
			struct snapshot_writer **result)
{
	CLEANUP(snapshot_writer_freep) struct snapshot_writer *writer = calloc(1, sizeof(*writer));
	int r = writer ? archive_writer_new(fd, manifest->trigger.wall_time / NSEC_PER_SEC, &writer->archive)
		       : -ENOMEM;

	if (r < 0 || (r = write_manifest(manifest, writer->archive)) < 0 ||
	    (r = archive_add(writer->archive, JOURNAL_MEMBER, journal->data, journal->size)) < 0)
		return r;
	*result = TAKE_PTR(writer);
	return 0;
}

int snapshot_writer_add_stream(struct snapshot_writer *writer, const struct cpu_info *cpu,
			       enum stream_kind kind, const void *bytes, size_t size)
{
	char name[32];

	assert(cpu->streams[kind].present);
	return archive_add(writer->archive, stream_member(name, cpu->cpu, kind), bytes, size);
}

int snapshot_writer_add_image(struct snapshot_writer *writer, const uint8_t digest[static DIGEST_SIZE],
			      const struct buffer *frames)
{
	char name[sizeof(CODE_MEMBER_PREFIX) + 2 * (size_t)DIGEST_SIZE] = CODE_MEMBER_PREFIX;

	text_hex(name + strlen(name), digest, DIGEST_SIZE);
	return archive_add_frames(writer->archive, name, frames->data, frames->size);
}

int snapshot_writer_add_selftest(struct snapshot_writer *writer, const char *report)
{
	return archive_add(writer->archive, "selftest.json", report, strlen(report));
}

int snapshot_writer_finish(struct snapshot_writer *writer, uint64_t *size)
{
	int r = archive_finish(writer->archive);

	if (r >= 0 && size)
		*size = archive_written(writer->archive);
	return r;
}

void snapshot_writer_free(struct snapshot_writer *writer)
{
	if (writer)
		archive_writer_free(writer->archive);
	free(writer);
}
