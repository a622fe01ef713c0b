/* Few branches and instructions make up most of a trace, so their text is kept. One cache for each thread. */
#pragma once

#include "common/base/hashmap.h"
#include "common/format/journal/history.h"

/* All that decides a text, but for the time. */
struct text_key {
	uint64_t words[4];
};

/* So many bytes behind a kept text can be read. */
enum { TEXT_SLACK = 32 };

struct kept_text {
	struct text_key key;
	struct time_span span;
	struct kept_text *followers[2]; /* the last two that were asked for after this one */
	uint32_t length;
	uint32_t task_at; /* where in it the task belongs */
	char text[];
};

/* All zeros is an empty one. When it is full it starts again. */
struct text_cache {
	struct hashmap by_hash;
	struct buffer memory;
	struct kept_text *last;
};

/* The texts that these return last until the next text_cache_add(). */

const struct kept_text *text_cache_search(struct text_cache *cache, const struct text_key *key,
					  uint64_t time);
/* NULL if memory ran out. */
const struct kept_text *text_cache_add(struct text_cache *cache, const struct text_key *key,
				       struct time_span span, const char *text, size_t length,
				       size_t task_at);
void text_cache_done(struct text_cache *cache);

static inline bool kept_text_fits(const struct kept_text *kept, const struct text_key *key, uint64_t time)
{
	const uint64_t *a = kept->key.words, *b = key->words;

	return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])) && time >= kept->span.from &&
	       time < kept->span.until;
}

/*
 * NULL if it is not there. Code mostly goes on as it did before, and texts lie in the order in which they
 * were first met. So trying the followers first saves the hash table's cache miss, and often that of the
 * text.
 */
static inline const struct kept_text *text_cache_find(struct text_cache *cache, const struct text_key *key,
						      uint64_t time)
{
	const struct kept_text *last = cache->last;

	if (likely(last && kept_text_fits(last->followers[0], key, time)))
		return cache->last = last->followers[0];
	return text_cache_search(cache, key, time);
}
