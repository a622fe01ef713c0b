#include "daemon/code/kernel/image.h"

#include <xxhash.h>
#include <zstd.h>

#include "common/format/archive/archive.h"

enum { LEVEL = 1, INT3 = 0xcc, BREAKPOINTS_MAX = 4096 };

struct frame {
	struct buffer compressed;
	uint8_t *fixed; /* the frame's bytes, if it has text and tables or padding too */
};

struct kernel_image {
	uint64_t size;
	uint64_t text_start, text_size, text_position;
	struct frame *frames;
	XXH128_hash_t *checksums; /* of each frame's bytes */
	size_t frame_count;
	uint64_t breakpoints[BREAKPOINTS_MAX];
	size_t breakpoint_count;
	uint8_t bytes[ARCHIVE_FRAME_SIZE], previous[ARCHIVE_FRAME_SIZE];
};

static size_t frame_size(const struct kernel_image *image, size_t index)
{
	return MIN(image->size - index * ARCHIVE_FRAME_SIZE, ARCHIVE_FRAME_SIZE);
}

/* The part of a frame that is text. */
struct overlap {
	size_t offset, size;
	uint64_t address;
};

static struct overlap text_in(const struct kernel_image *image, size_t index)
{
	uint64_t base = index * ARCHIVE_FRAME_SIZE, from = MAX(base, image->text_position);
	uint64_t to = MIN(base + frame_size(image, index), image->text_position + image->text_size);

	return (struct overlap){from - base, saturating_sub(to, from),
				image->text_start + from - image->text_position};
}

static int compress_frame(struct frame *frame, const uint8_t *bytes, size_t size)
{
	CLEANUP(buffer_done) struct buffer compressed = {0};
	int r = archive_compress(bytes, size, LEVEL, &compressed);
	uint8_t *exact = r < 0 ? NULL : malloc(compressed.size);

	if (!exact)
		return r < 0 ? r : -ENOMEM;
	buffer_done(&frame->compressed);
	frame->compressed = (struct buffer){memcpy(exact, compressed.data, compressed.size), compressed.size,
					    compressed.size};
	return 0;
}

static int decompress_frame(const struct frame *frame, uint8_t *bytes, size_t size)
{
	return ZSTD_decompress(bytes, size, frame->compressed.data, frame->compressed.size) == size
		       ? 0
		       : -EBADMSG;
}

static void note_breakpoints(struct kernel_image *image, size_t index)
{
	struct overlap text = text_in(image, index);
	const uint8_t *now = image->bytes + text.offset, *before = image->previous + text.offset;

	if (decompress_frame(&image->frames[index], image->previous, frame_size(image, index)) < 0)
		return;
	for (size_t i = 0; i < text.size && image->breakpoint_count < BREAKPOINTS_MAX; i++)
		if (now[i] != before[i] && now[i] == INT3)
			image->breakpoints[image->breakpoint_count++] = text.address + i;
}

/* Reads a frame that has text into image->bytes, and compresses it if it has changed. */
static int read_frame(struct kernel_image *image, size_t index, const struct kcore *kcore)
{
	struct frame *frame = &image->frames[index];
	struct overlap text = text_in(image, index);
	size_t size = frame_size(image, index);

	if (frame->fixed)
		memcpy(image->bytes, frame->fixed, size);

	int r = kcore_read(kcore, text.address, image->bytes + text.offset, text.size);

	if (r < 0)
		return r;

	XXH128_hash_t checksum = XXH3_128bits(image->bytes, size);

	if (frame->compressed.size && XXH128_isEqual(checksum, image->checksums[index]))
		return 0;
	if (frame->compressed.size)
		note_breakpoints(image, index);
	r = compress_frame(frame, image->bytes, size);
	if (r < 0)
		return r;
	image->checksums[index] = checksum;
	return 0;
}

int kernel_image_refresh(struct kernel_image *image, const struct kcore *kcore)
{
	int r = 0;

	image->breakpoint_count = 0;
	for (size_t i = 0; i < image->frame_count && r >= 0; i++)
		if (text_in(image, i).size)
			r = read_frame(image, i, kcore);
	return r;
}

bool kernel_image_poke_in_flight(struct kernel_image *image, const struct kcore *kcore)
{
	for (; image->breakpoint_count; image->breakpoint_count--) {
		uint8_t byte;

		if (kcore_read(kcore, image->breakpoints[image->breakpoint_count - 1], &byte, 1) >= 0 &&
		    byte == INT3)
			return true;
	}
	return false;
}

int kernel_image_export(const struct kernel_image *image, struct buffer *frames, struct digest *digest)
{
	for (size_t i = 0; i < image->frame_count; i++)
		if (buffer_append(frames, image->frames[i].compressed.data,
				  image->frames[i].compressed.size) < 0)
			return -ENOMEM;
	return digest_compute(image->checksums, image->frame_count * sizeof(*image->checksums), digest);
}

/* Builds the image with blank text, and finds where that lies in it. */
static int lay_out(struct kernel_image *image, struct object_builder *builder, struct buffer *blank)
{
	CLEANUP(freep) void *text = calloc(1, image->text_size + 1);
	CLEANUP(object_freep) struct object *object = NULL;
	struct blob *blob;
	int r = text ? 0 : -ENOMEM;

	if (r >= 0 && image->text_size)
		r = object_add_extent(builder, EXTENT_CODE, image->text_start, image->text_start, text,
				      image->text_size);
	if (r >= 0)
		r = object_builder_finish(builder, blank);
	if (r < 0 || !image->text_size)
		return r;
	r = blob_from_memory(blank->data, blank->size, &blob);
	if (r >= 0)
		r = object_open(blob, &object, NULL);
	if (r < 0)
		return r;
	image->text_position = object_code_extent(object, image->text_start)->position;
	return 0;
}

static int cut_into_frames(struct kernel_image *image, const struct buffer *blank)
{
	size_t count = align_up(blank->size, ARCHIVE_FRAME_SIZE) / ARCHIVE_FRAME_SIZE;
	int r = 0;

	image->frames = calloc(count + 1, sizeof(*image->frames));
	image->checksums = calloc(count + 1, sizeof(*image->checksums));
	if (!image->frames || !image->checksums)
		return -ENOMEM;
	image->size = blank->size;
	image->frame_count = count;
	for (size_t i = 0; i < count && r >= 0; i++) {
		const uint8_t *bytes = blank->data + i * ARCHIVE_FRAME_SIZE;
		size_t size = frame_size(image, i), text = text_in(image, i).size;
		struct frame *frame = &image->frames[i];

		if (!text) {
			r = compress_frame(frame, bytes, size);
			image->checksums[i] = XXH3_128bits(bytes, size);
		} else if (text < size) {
			if (!(frame->fixed = malloc(size)))
				return -ENOMEM;
			memcpy(frame->fixed, bytes, size);
		}
	}
	return r;
}

int kernel_image_new(struct object_builder *symbols, uint64_t start, uint64_t size,
		     struct kernel_image **result)
{
	CLEANUP(kernel_image_freep) struct kernel_image *image = calloc(1, sizeof(*image));
	CLEANUP(buffer_done) struct buffer blank = {0};

	if (!image)
		return -ENOMEM;
	image->text_start = start;
	image->text_size = size;

	int r = lay_out(image, symbols, &blank);

	if (r >= 0)
		r = cut_into_frames(image, &blank);
	if (r < 0)
		return r;
	*result = TAKE_PTR(image);
	return 0;
}

void kernel_image_free(struct kernel_image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < image->frame_count; i++) {
		buffer_done(&image->frames[i].compressed);
		free(image->frames[i].fixed);
	}
	free(image->frames);
	free(image->checksums);
	free(image);
}
