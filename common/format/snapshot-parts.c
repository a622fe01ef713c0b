#include "common/format/snapshot-parts.h"

#include <openssl/sha.h>

#include "common/format/archive/archive.h"
#include "common/format/cache-file.h"
#include "common/format/snapshot-writer.h"

/* Nobody waits for these files as for the recorder's, and they are made to be sent. */
enum { IMAGE_LEVEL = 9 };

int snapshot_add_cpu(struct snapshot_parts *parts, const struct cpu_info *info,
		     struct snapshot_streams *streams)
{
	struct manifest *manifest = &parts->manifest;
	size_t index = manifest->cpu_count;
	struct cpu_info *cpus = reallocarray(manifest->cpus, index + 1, sizeof(*cpus));

	if (!cpus)
		return -ENOMEM;
	manifest->cpus = cpus;

	struct snapshot_streams *all = reallocarray(parts->streams, index + 1, sizeof(*all));

	if (!all)
		return -ENOMEM;
	parts->streams = all;

	cpus[index] = *info;
	for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++) {
		cpus[index].streams[kind].size = streams->of[kind].size;
		cpus[index].streams[kind].present |= streams->of[kind].size > 0;
	}
	all[index] = *streams;
	*streams = (struct snapshot_streams){0};
	manifest->cpu_count++;
	return 0;
}

bool snapshot_has_image(const struct snapshot_parts *parts, const uint8_t digest[static DIGEST_SIZE])
{
	for (size_t i = 0; i < parts->image_count; i++)
		if (memcmp(parts->images[i].digest, digest, DIGEST_SIZE) == 0)
			return true;
	return false;
}

static int keep_image(struct snapshot_parts *parts, struct buffer *bytes, const uint8_t *digest, bool mapped)
{
	if (ARRAY_RESERVE(parts->images, parts->image_capacity, parts->image_count + 1) < 0)
		return -ENOMEM;

	struct snapshot_image *image = &parts->images[parts->image_count++];

	*image = (struct snapshot_image){.bytes = *bytes, .mapped = mapped};
	memcpy(image->digest, digest, DIGEST_SIZE);
	*bytes = (struct buffer){0};
	return 0;
}

int snapshot_add_image(struct snapshot_parts *parts, struct buffer *image, uint8_t digest[static DIGEST_SIZE])
{
	if (!SHA256(image->data, image->size, digest))
		return -ENOMEM;
	if (!snapshot_has_image(parts, digest))
		return keep_image(parts, image, digest, false);
	buffer_done(image);
	return 0;
}

int snapshot_add_cached(struct snapshot_parts *parts, const char *folder, const struct digest *digest)
{
	CLEANUP(cache_file_unmap) struct buffer frames = {0};
	int r = cache_file_map(folder, digest, &frames);

	return r < 0 ? r : keep_image(parts, &frames, digest->bytes, true);
}

static int write_streams(const struct snapshot_parts *parts, stream_reader *read, void *context, size_t index,
			 struct snapshot_writer *writer)
{
	const struct cpu_info *cpu = &parts->manifest.cpus[index];
	int r = 0;

	for (enum stream_kind kind = 0; kind < STREAM_KINDS && r >= 0; kind++) {
		CLEANUP(buffer_done) struct buffer loaded = {0};
		const struct buffer *bytes = read ? &loaded : &parts->streams[index].of[kind];

		if (cpu->streams[kind].present && (!read || (r = read(context, index, kind, &loaded)) >= 0))
			r = snapshot_writer_add_stream(writer, cpu, kind, bytes->data, bytes->size);
	}
	return r;
}

static int write_image(const struct snapshot_image *image, struct snapshot_writer *writer)
{
	CLEANUP(buffer_done) struct buffer made = {0};
	int r = image->mapped ? 0
			      : archive_compress(image->bytes.data, image->bytes.size, IMAGE_LEVEL, &made);

	return r < 0 ? r
		     : snapshot_writer_add_image(writer, image->digest,
						 image->mapped ? &image->bytes : &made);
}

int snapshot_write_from(const struct snapshot_parts *parts, stream_reader *read, void *context, int fd,
			struct error *error)
{
	CLEANUP(snapshot_writer_freep) struct snapshot_writer *writer = NULL;
	struct manifest manifest = parts->manifest;
	char name[] = "lookback " PACKAGE_VERSION;

	manifest.writer = name;

	int r = snapshot_writer_new(fd, &manifest, &parts->journal, &writer);

	if (r >= 0 && parts->selftest)
		r = snapshot_writer_add_selftest(writer, parts->selftest);
	for (size_t i = 0; i < manifest.cpu_count && r >= 0; i++)
		r = write_streams(parts, read, context, i, writer);
	for (size_t i = 0; i < parts->image_count && r >= 0; i++)
		r = write_image(&parts->images[i], writer);
	if (r >= 0)
		r = snapshot_writer_finish(writer, NULL);
	return r < 0 ? error_set(error, r, "cannot write the snapshot: %m") : 0;
}

int snapshot_write(const struct snapshot_parts *parts, int fd, struct error *error)
{
	return snapshot_write_from(parts, NULL, NULL, fd, error);
}

void snapshot_streams_done(struct snapshot_streams *streams)
{
	for (enum stream_kind kind = 0; kind < STREAM_KINDS; kind++)
		buffer_done(&streams->of[kind]);
}

void snapshot_parts_done(struct snapshot_parts *parts)
{
	for (size_t i = 0; parts->streams && i < parts->manifest.cpu_count; i++)
		snapshot_streams_done(&parts->streams[i]);
	for (size_t i = 0; i < parts->image_count; i++)
		(parts->images[i].mapped ? cache_file_unmap : buffer_done)(&parts->images[i].bytes);
	free(parts->streams);
	free(parts->images);
	free(parts->selftest);
	buffer_done(&parts->journal);
	manifest_done(&parts->manifest);
	*parts = (struct snapshot_parts){0};
}
