/* The name of an object image: the SHA-256 of its bytes (docs/format.md has an exception). All zeros names
 * none. */
#pragma once

#include <openssl/sha.h>

#include "common/format/journal/journal.h"

struct digest {
	uint8_t bytes[DIGEST_SIZE];
};

static inline int digest_compute(const void *image, size_t size, struct digest *digest)
{
	return SHA256(image, size, digest->bytes) ? 0 : -ENOMEM;
}

static inline struct digest digest_of_code(const struct journal_code *code)
{
	struct digest digest;

	memcpy(digest.bytes, code->digest, DIGEST_SIZE);
	return digest;
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
	return memcmp(a->bytes, b->bytes, DIGEST_SIZE) == 0;
}

static inline bool digest_is_set(const struct digest *digest)
{
	return !digest_equal(digest, &(struct digest){0});
}

/* For hash tables, whose users still compare the whole digest. */
static inline uint64_t digest_key(const struct digest *digest)
{
	uint64_t key;

	memcpy(&key, digest->bytes, sizeof(key));
	return key;
}

/* What became of an attempt to copy code. */
struct code_result {
	enum code_status status;
	struct digest digest;
	/* As code_sure_from(). It leaves no padding, since file memos are saved as they are. */
	uint64_t sure_from __attribute__((packed, aligned(4)));
};

/* code may be NULL. */
static inline struct code_result code_result_of(const struct journal_code *code)
{
	return code ? (struct code_result){code->status, digest_of_code(code), code_sure_from(code)}
		    : (struct code_result){.status = CODE_NOT_COPIED};
}

static inline struct journal_code code_record(uint64_t id, uint64_t time, const struct code_result *result)
{
	struct journal_code code = {{JOURNAL_CODE, sizeof(code), time}, .id = id, .status = result->status};

	if (result->sure_from) {
		code.header.time = result->sure_from;
		code.flags = CODE_FLAG_DATED;
	}
	memcpy(code.digest, result->digest.bytes, DIGEST_SIZE);
	return code;
}
