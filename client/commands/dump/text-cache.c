#include "client/commands/dump/text-cache.h"

#define CACHE_SIZE (16 * MIB)

static uint64_t hash_of(const struct text_key *key)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(key->words); i++)
		hash = ((hash ^ hash >> 29) + key->words[i]) * 0x9e3779b97f4a7c15;
	return hash;
}

static const struct kept_text *follow_with(struct text_cache *cache, struct kept_text *kept)
{
	if (cache->last) {
		cache->last->followers[1] = cache->last->followers[0];
		cache->last->followers[0] = kept;
	}
	return cache->last = kept;
}

const struct kept_text *text_cache_search(struct text_cache *cache, const struct text_key *key, uint64_t time)
{
	if (cache->last && kept_text_fits(cache->last->followers[1], key, time))
		return follow_with(cache, cache->last->followers[1]);

	struct kept_text *kept = hashmap_get(&cache->by_hash, hash_of(key));

	return kept && kept_text_fits(kept, key, time) ? follow_with(cache, kept) : NULL;
}

const struct kept_text *text_cache_add(struct text_cache *cache, const struct text_key *key,
				       struct time_span span, const char *text, size_t length, size_t task_at)
{
	struct buffer *memory = &cache->memory;
	size_t size = align_up(sizeof(struct kept_text) + length, _Alignof(struct kept_text));

	if (size + TEXT_SLACK > memory->capacity - memory->size) {
		size_t capacity = MAX(CACHE_SIZE, size + TEXT_SLACK);

		text_cache_done(cache);
		if (!(memory->data = malloc(capacity)))
			return NULL;
		memory->capacity = capacity;
	}

	struct kept_text *kept = (struct kept_text *)(memory->data + memory->size);

	if (hashmap_put(&cache->by_hash, hash_of(key), kept) < 0)
		return NULL;
	memory->size += size;
	*kept = (struct kept_text){*key, span, {kept, kept}, (uint32_t)length, (uint32_t)task_at};
	memcpy(kept->text, text, length);
	return follow_with(cache, kept);
}

void text_cache_done(struct text_cache *cache)
{
	hashmap_done(&cache->by_hash);
	buffer_done(&cache->memory);
	*cache = (struct text_cache){0};
}
