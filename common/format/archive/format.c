#include "common/format/archive/format.h"

#include <tar.h>
#include <xxhash.h>

enum { DESCRIPTOR_OFFSET = 4, DESCRIPTOR_HAS_CHECKSUM = 0x04 };

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8], type, link[100];
	char magic[TMAGLEN], version[TVERSLEN], user[32], group[32], major[8], minor[8], prefix[155];
	uint8_t position[8], unused[4]; /* padding, to tar */
};

_Static_assert(sizeof(struct tar_header) == ARCHIVE_BLOCK_SIZE, "a tar header is one block");

uint64_t index_checksum(const uint8_t *index, size_t size)
{
	return XXH3_64bits(index,
			   size - sizeof(struct index_trailer) + offsetof(struct index_trailer, checksum));
}

uint32_t frame_hash(const void *stored, size_t size)
{
	return (uint32_t)XXH3_64bits(stored, size);
}

bool frame_measure(const uint8_t *bytes, size_t available, size_t *stored_size, size_t *content_size)
{
	const uint32_t magic = ZSTD_MAGICNUMBER;
	uint64_t content;
	size_t stored;

	if (available <= DESCRIPTOR_OFFSET || memcmp(bytes, &magic, sizeof(magic)) != 0 ||
	    !(bytes[DESCRIPTOR_OFFSET] & DESCRIPTOR_HAS_CHECKSUM))
		return false;
	content = ZSTD_getFrameContentSize(bytes, available);
	if (!content || content > ARCHIVE_FRAME_SIZE || content % ARCHIVE_BLOCK_SIZE)
		return false;
	stored = ZSTD_findFrameCompressedSize(bytes, MIN(available, ZSTD_COMPRESSBOUND(content)));
	if (ZSTD_isError(stored))
		return false;
	*stored_size = stored;
	*content_size = content;
	return true;
}

int frame_decompress(ZSTD_DCtx *context, const uint8_t *stored, size_t stored_size, void *content,
		     size_t content_size)
{
	size_t measured, declared, made;

	if (!frame_measure(stored, stored_size, &measured, &declared) || measured != stored_size ||
	    declared != content_size)
		return -EBADMSG;
	made = ZSTD_decompressDCtx(context, content, content_size, stored, stored_size);
	return made == content_size ? 0 : -EBADMSG;
}

bool member_name_is_valid(const char *name)
{
	size_t length = strnlen(name, ARCHIVE_NAME_MAX + 1);

	if (!length || length > ARCHIVE_NAME_MAX || name[0] == '/' || strstr(name, ".."))
		return false;
	for (size_t i = 0; i < length; i++)
		if (name[i] < ' ' || name[i] > '~')
			return false;
	return true;
}

static void put_octal(char *field, size_t size, uint64_t value)
{
	field[--size] = '\0';
	for (; size; value >>= 3)
		field[--size] = (char)('0' + (value & 7));
}

static uint64_t get_octal(const char *field, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i + 1 < size; i++)
		value = value << 3 | (field[i] & 7);
	return value;
}

void tar_header_make(uint8_t block[static ARCHIVE_BLOCK_SIZE], const struct index_member *member,
		     uint64_t mtime, uint64_t position)
{
	struct tar_header header = {
		.mode = "0000600", .uid = "0000000", .gid = "0000000", .type = REGTYPE, .magic = TMAGIC};
	unsigned sum = 0;

	memcpy(header.name, member->name, strnlen(member->name, ARCHIVE_NAME_MAX));
	memcpy(header.version, TVERSION, TVERSLEN);
	memcpy(header.position, &position, sizeof(position));
	put_octal(header.size, sizeof(header.size), member->size);
	put_octal(header.mtime, sizeof(header.mtime), mtime);
	memset(header.checksum, ' ', sizeof(header.checksum));
	for (size_t i = 0; i < sizeof(header); i++)
		sum += ((const uint8_t *)&header)[i];
	put_octal(header.checksum, sizeof(header.checksum) - 1, sum);
	memcpy(block, &header, sizeof(header));
}

bool tar_header_parse(const uint8_t block[static ARCHIVE_BLOCK_SIZE], uint64_t position,
		      struct index_member *member)
{
	const struct tar_header *header = (const void *)block;
	struct index_member parsed = {.size = get_octal(header->size, sizeof(header->size))};
	uint8_t expected[ARCHIVE_BLOCK_SIZE];

	memcpy(parsed.name, header->name, ARCHIVE_NAME_MAX);
	tar_header_make(expected, &parsed, get_octal(header->mtime, sizeof(header->mtime)), position);
	if (memcmp(block, expected, sizeof(expected)) != 0 || parsed.size > ARCHIVE_MEMBER_MAX ||
	    !member_name_is_valid(parsed.name))
		return false;
	*member = parsed;
	return true;
}
