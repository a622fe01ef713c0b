#include "common/format/ring-mark.h"

#include <zstd.h>

/* Unpacked: the facts, the cache's path with its NUL, and the manifest. */
#define DESCRIPTION_MAX (1 * MIB)

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

int recorder_description_pack(const struct recorder_description *description,
			      uint8_t out[static RING_MARK_ROOM])
{
	CLEANUP(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();
	json_auto_t *json = manifest_to_json(&description->manifest);
	CLEANUP(freep) char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
	CLEANUP(buffer_done) struct buffer plain = {0};

	if (!context || !text || buffer_append(&plain, &description->facts, sizeof(description->facts)) < 0 ||
	    buffer_append(&plain, description->cache, strlen(description->cache) + 1) < 0 ||
	    buffer_append(&plain, text, strlen(text)) < 0)
		return -ENOMEM;
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);

	size_t size = ZSTD_compress2(context, out, RING_MARK_ROOM, plain.data, plain.size);

	return ZSTD_isError(size) ? -EFBIG : (int)size;
}

int recorder_description_unpack(const struct ring_mark *mark, struct recorder_description *description)
{
	CLEANUP(recorder_description_done) struct recorder_description read = {0};
	size_t packed = MIN(mark->description_size, (size_t)RING_MARK_ROOM);
	unsigned long long size = ZSTD_getFrameContentSize(mark->description, packed);

	if (size <= sizeof(read.facts) || size > DESCRIPTION_MAX)
		return -EBADMSG;

	CLEANUP(freep) char *plain = calloc(1, size + 1);

	if (!plain)
		return -ENOMEM;
	if (ZSTD_decompress(plain, size, mark->description, packed) != size)
		return -EBADMSG;
	memcpy(&read.facts, plain, sizeof(read.facts));
	read.cache = strdup(plain + sizeof(read.facts));
	if (!read.cache)
		return -ENOMEM;

	size_t start = MIN(sizeof(read.facts) + strlen(read.cache) + 1, size);
	int r = manifest_parse(plain + start, size - start, &read.manifest, NULL);

	if (r < 0)
		return r;
	*description = read;
	read = (struct recorder_description){0};
	return 0;
}

void recorder_description_done(struct recorder_description *description)
{
	free(TAKE_PTR(description->cache));
	manifest_done(&description->manifest);
}
