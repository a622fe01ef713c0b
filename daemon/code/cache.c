#include "daemon/code/cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "common/base/hashmap.h"
#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/base/temp-file.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"
#include "common/format/cache-file.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

/* Finding out what is mapped means replaying the journal, so the answer is used for this long. */
#define LIVE_MARK_LIFE (2 * NSEC_PER_SEC)

/* Lets a burst of new programs share commits of the file system. */
#define SYNC_REST (250 * NSEC_PER_MSEC)

#define WARNING_REST (600 * NSEC_PER_SEC)
/* Images leave this much on top of KeepFree, for the memos and the file system's own records. */
#define HEADROOM MIB

enum { HEX_SIZE = 2 * DIGEST_SIZE, BLOCK_SIZE = 4096, CHUNK_SIZE = 64 * KIB, ENTRIES_MAX = 32768 };

struct entry {
	struct digest digest;
	uint64_t size, used_at; /* the size is the file's */
	uint8_t *frames;        /* if it has no file */
	unsigned holds;
	bool verified, live;
};

struct cache {
	char *path;
	cache_live_function *live;
	void *context;
	struct background_job syncer;
	uint64_t max, keep_free, bytes, memory_bytes, count, evictions; /* atomic: status takes no lock */

	pthread_mutex_t lock; /* held across disk operations */
	struct hashmap entries;
	uint64_t uses, marked_at, uses_when_marked;
	struct buffer unsynced; /* digests */
	uint64_t warned_at;
	uint8_t chunk[CHUNK_SIZE];
};

DEFINE_CLEANUP(XXH3_state_t *, XXH3_freeState)

#define ENTRY_PATH(cache, digest) cache_file_path((char[PATH_MAX]){0}, (cache)->path, (digest))

static struct entry *find(const struct cache *cache, const struct digest *digest)
{
	struct entry *entry = hashmap_get(&cache->entries, digest_key(digest));

	return entry && digest_equal(&entry->digest, digest) ? entry : NULL;
}

static uint64_t blocks_size(const struct entry *entry)
{
	return align_up(entry->size, BLOCK_SIZE);
}

static int insert(struct cache *cache, const struct entry *template)
{
	if (hashmap_get(&cache->entries, digest_key(&template->digest)))
		return -EEXIST;

	struct entry *entry = malloc(sizeof(*entry));

	if (!entry || hashmap_put(&cache->entries, digest_key(&template->digest), entry) < 0) {
		free(entry);
		return -ENOMEM;
	}
	*entry = *template;
	__atomic_add_fetch(&cache->bytes, blocks_size(entry), __ATOMIC_RELAXED);
	if (entry->frames)
		__atomic_add_fetch(&cache->memory_bytes, blocks_size(entry), __ATOMIC_RELAXED);
	__atomic_add_fetch(&cache->count, 1, __ATOMIC_RELAXED);
	return 0;
}

static void free_frames(struct cache *cache, struct entry *entry)
{
	__atomic_sub_fetch(&cache->memory_bytes, blocks_size(entry), __ATOMIC_RELAXED);
	free(TAKE_PTR(entry->frames));
}

static void drop(struct cache *cache, struct entry *entry)
{
	if (entry->frames)
		free_frames(cache, entry);
	else
		unlink(ENTRY_PATH(cache, &entry->digest));
	__atomic_sub_fetch(&cache->bytes, blocks_size(entry), __ATOMIC_RELAXED);
	__atomic_sub_fetch(&cache->count, 1, __ATOMIC_RELAXED);
	free(hashmap_remove(&cache->entries, digest_key(&entry->digest)));
}

static void mark_live(struct cache *cache)
{
	CLEANUP(buffer_done) struct buffer records = {0};
	const struct journal_header *record;
	struct hashmap_entry *slot;

	if (cache->marked_at && perf_clock_now() - cache->marked_at < LIVE_MARK_LIFE)
		return;
	if (cache->live(cache->context, &records) < 0)
		return;
	for (size_t position = 0; (slot = hashmap_next(&cache->entries, &position));)
		((struct entry *)slot->value)->live = false;
	for (size_t offset = 0; journal_next(records.data, records.size, &offset, &record) > 0;) {
		if (record->type != JOURNAL_CODE)
			continue;

		struct digest digest = digest_of_code((const struct journal_code *)record);
		struct entry *entry = find(cache, &digest);

		if (entry)
			entry->live = true;
	}
	cache->marked_at = perf_clock_now();
	cache->uses_when_marked = cache->uses;
}

/* Which images may go to make room. */
enum pool { POOL_ALL, POOL_MEMORY, POOL_IDLE_FILES };

static bool is_in_pool(const struct cache *cache, const struct entry *entry, enum pool pool)
{
	if (entry->holds)
		return false;
	if (pool == POOL_IDLE_FILES)
		return !entry->frames && !entry->live && entry->used_at <= cache->uses_when_marked;
	return pool == POOL_ALL || entry->frames;
}

static struct entry *choose_victim(const struct cache *cache, enum pool pool)
{
	struct entry *victim = NULL;
	struct hashmap_entry *slot;

	for (size_t position = 0; (slot = hashmap_next(&cache->entries, &position));) {
		struct entry *entry = slot->value;

		if (!is_in_pool(cache, entry, pool))
			continue;
		if (!victim ||
		    (entry->live != victim->live ? victim->live : entry->used_at < victim->used_at))
			victim = entry;
	}
	return victim;
}

static uint64_t pool_size(const struct cache *cache, enum pool pool)
{
	struct hashmap_entry *slot;
	uint64_t size = 0;

	for (size_t position = 0; (slot = hashmap_next(&cache->entries, &position));)
		if (is_in_pool(cache, slot->value, pool))
			size += blocks_size(slot->value);
	return size;
}

/* Frees up to `most` bytes, or none if it cannot free `least`. Returns how many. */
static uint64_t evict(struct cache *cache, enum pool pool, uint64_t least, uint64_t most)
{
	uint64_t freed = 0;

	if (!most || cache->bytes < least)
		return 0;
	mark_live(cache);
	if (pool_size(cache, pool) < least)
		return 0;
	for (struct entry *victim; freed < most && (victim = choose_victim(cache, pool));) {
		freed += blocks_size(victim);
		drop(cache, victim);
		__atomic_add_fetch(&cache->evictions, 1, __ATOMIC_RELAXED);
	}
	return freed;
}

static bool make_room(struct cache *cache, enum pool pool, uint64_t excess)
{
	return evict(cache, pool, excess, excess) >= excess;
}

static uint64_t budget_excess(const struct cache *cache, uint64_t coming)
{
	return saturating_sub(cache->bytes + coming, __atomic_load_n(&cache->max, __ATOMIC_RELAXED));
}

/* Makes the folder again if it has been removed. */
static uint64_t disk_excess(const struct cache *cache, uint64_t coming)
{
	struct statvfs disk;

	if (statvfs(cache->path, &disk) < 0 &&
	    (make_directories(cache->path, 0700) < 0 || statvfs(cache->path, &disk) < 0))
		return 0;
	return disk_shortfall(&disk, __atomic_load_n(&cache->keep_free, __ATOMIC_RELAXED), coming);
}

static uint64_t frames_size(const struct entry *entry)
{
	return saturating_sub(entry->size, sizeof(struct cache_seal));
}

/* Checksums the start of `from`, and copies it if `to` is not -1. */
static int stream(struct cache *cache, int from, int to, uint64_t size, uint64_t *checksum)
{
	CLEANUP(XXH3_freeStatep) XXH3_state_t *state = XXH3_createState();

	if (!state)
		return -ENOMEM;
	XXH3_64bits_reset(state);
	for (uint64_t offset = 0; offset < size; offset += CHUNK_SIZE) {
		size_t length = MIN(size - offset, CHUNK_SIZE);
		int r = pread_all(from, cache->chunk, length, offset);

		if (r >= 0 && to >= 0)
			r = write_all(to, cache->chunk, length);
		if (r < 0)
			return r;
		XXH3_64bits_update(state, cache->chunk, length);
	}
	*checksum = XXH3_64bits_digest(state);
	return 0;
}

/* Drops the entry if its file is not what it should be. */
static int verify(struct cache *cache, struct entry *entry)
{
	CLEANUP(closep) int fd = cache_file_open(cache->path, &entry->digest);
	uint64_t checksum = 0;
	int r = fd < 0 ? fd : stream(cache, fd, -1, frames_size(entry), &checksum);

	if (r >= 0)
		r = cache_seal_check(fd, frames_size(entry), checksum, &entry->digest);
	if (r >= 0)
		entry->verified = true;
	else if (r != -ENOMEM && r != -EMFILE && r != -ENFILE)
		drop(cache, entry);
	return r;
}

bool cache_has(struct cache *cache, const struct digest *digest)
{
	LOCKED(&cache->lock);
	struct entry *entry = find(cache, digest);

	if (!entry || (!entry->verified && verify(cache, entry) < 0))
		return false;
	entry->used_at = ++cache->uses;
	return true;
}

/* The frames come from memory, or else from that descriptor. */
static int write_sealed(struct cache *cache, const struct entry *entry, int from, int to)
{
	uint64_t checksum = entry->frames ? XXH3_64bits(entry->frames, frames_size(entry)) : 0;
	int r = entry->frames ? write_all(to, entry->frames, frames_size(entry))
			      : stream(cache, from, to, frames_size(entry), &checksum);
	struct cache_seal seal = cache_seal_of(checksum, &entry->digest);

	return r < 0 ? r : write_all(to, &seal, sizeof(seal));
}

/* Synced only later: a file that a crash cuts short fails its check, and is copied again. */
static int write_file(struct cache *cache, const struct entry *entry, int from)
{
	const char *path = ENTRY_PATH(cache, &entry->digest);
	CLEANUP(temp_file_done) struct temp_file file = TEMP_FILE_INIT;
	int r = temp_file_open_for(&file, path, 0600);

	if (r < 0 || (r = write_sealed(cache, entry, from, file.fd)) < 0 ||
	    (r = temp_file_replace(&file, AT_FDCWD, path)) < 0)
		return r;
	if (cache->unsynced.size < ENTRIES_MAX * sizeof(entry->digest))
		(void)buffer_append(&cache->unsynced, &entry->digest, sizeof(entry->digest));
	background_job_wake(&cache->syncer);
	return 0;
}

static int add_to_disk(struct cache *cache, const struct entry *entry, int fd)
{
	if (!make_room(cache, POOL_IDLE_FILES, disk_excess(cache, blocks_size(entry) + HEADROOM)))
		return -ENOSPC;

	int r = write_file(cache, entry, fd);

	if (r >= 0 && (r = insert(cache, entry)) < 0)
		unlink(ENTRY_PATH(cache, &entry->digest));
	return r;
}

static int add_to_memory(struct cache *cache, struct entry *entry, int fd)
{
	if (!make_room(cache, POOL_MEMORY,
		       saturating_sub(cache->memory_bytes + blocks_size(entry), CACHE_MEMORY_MAX)))
		return -ENOSPC;
	entry->frames = malloc(entry->size);

	int r = entry->frames ? pread_all(fd, entry->frames, frames_size(entry), 0) : -ENOMEM;

	if (r >= 0)
		r = insert(cache, entry);
	if (r < 0)
		free(entry->frames);
	return r;
}

int cache_add_frames(struct cache *cache, const struct digest *digest, int fd, uint64_t size)
{
	LOCKED(&cache->lock);
	struct entry entry = {.digest = *digest,
			      .size = size + sizeof(struct cache_seal),
			      .used_at = ++cache->uses,
			      .verified = true};

	if (find(cache, digest))
		return 0;
	if (!make_room(cache, POOL_ALL,
		       budget_excess(cache, blocks_size(&entry)) ?: cache->count >= ENTRIES_MAX))
		return -EFBIG;

	int r = add_to_disk(cache, &entry, fd);

	if (r >= 0)
		return 0;
	if (!cache->warned_at || perf_clock_now() - cache->warned_at > WARNING_REST) {
		log_warning("new code is kept in memory, up to %s, since %s cannot take it: %s",
			    TEXT_SIZE(CACHE_MEMORY_MAX), cache->path,
			    r == -ENOSPC ? "its disk has no room beyond KeepFree" : strerror(-r));
		cache->warned_at = perf_clock_now();
	}
	return add_to_memory(cache, &entry, fd);
}

int cache_add_image(struct cache *cache, const struct buffer *image, struct digest *digest)
{
	CLEANUP(buffer_done) struct buffer frames = {0};
	struct digest computed;
	int r = digest_compute(image->data, image->size, &computed);

	if (r >= 0 && !cache_has(cache, &computed)) {
		CLEANUP(closep) int fd = memfd_create("frames", MFD_CLOEXEC);

		r = fd < 0 ? negative_errno()
			   : archive_compress(image->data, image->size, CACHE_LEVEL, &frames);
		if (r >= 0)
			r = write_all(fd, frames.data, frames.size);
		if (r >= 0)
			r = cache_add_frames(cache, &computed, fd, frames.size);
	}
	if (r >= 0)
		*digest = computed;
	return r;
}

int cache_hold(struct cache *cache, const struct digest *digest, uint64_t *size)
{
	LOCKED(&cache->lock);
	struct entry *entry = find(cache, digest);
	int r = !entry ? -ENOENT : entry->frames ? 0 : verify(cache, entry);

	if (r < 0)
		return r;
	entry->holds++;
	entry->used_at = ++cache->uses;
	*size = frames_size(entry);
	return 0;
}

void cache_release(struct cache *cache, const struct digest *digest)
{
	LOCKED(&cache->lock);
	struct entry *entry = find(cache, digest);

	if (entry && entry->holds)
		entry->holds--;
}

int cache_read(struct cache *cache, const struct digest *digest, struct buffer *frames)
{
	LOCKED(&cache->lock);
	const struct entry *entry = find(cache, digest);

	if (!entry)
		return -ENOENT;
	return entry->frames ? buffer_append(frames, entry->frames, frames_size(entry))
			     : cache_file_read(cache->path, digest, frames);
}

static struct buffer take_unsynced(struct cache *cache)
{
	LOCKED(&cache->lock);
	struct buffer taken = cache->unsynced;

	cache->unsynced = (struct buffer){0};
	return taken;
}

/* The program that crashes the kernel is often a new one, and its code must be on the disk by then. */
static void sync_new_files(void *context)
{
	struct cache *cache = context;
	CLEANUP(buffer_done) struct buffer digests = take_unsynced(cache);
	CLEANUP(closep) int folder = open(cache->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	for (size_t at = 0; at < digests.size && !background_job_stopping(&cache->syncer);
	     at += sizeof(struct digest)) {
		CLEANUP(closep)
		int fd = cache_file_open(cache->path, (const struct digest *)(digests.data + at));

		if (fd >= 0)
			(void)fdatasync(fd);
	}
	if (folder >= 0)
		(void)fsync(folder);
	closep(&folder);
	background_job_rest(&cache->syncer, SYNC_REST);
}

/* Files whose names are not of our making are left alone. */
static void adopt(struct cache *cache, int directory, const char *name)
{
	char hex[HEX_SIZE + 1] = "", canonical[HEX_SIZE + 1];
	struct entry entry = {0};
	struct stat status;

	if (strlen(name) <= HEX_SIZE)
		return;
	memcpy(hex, name, HEX_SIZE);
	if (parse_hex(hex, entry.digest.bytes, DIGEST_SIZE) < 0 ||
	    !streq(hex, text_hex(canonical, entry.digest.bytes, DIGEST_SIZE)))
		return;
	if (!streq(name + HEX_SIZE, CACHE_FILE_SUFFIX) ||
	    fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return;
	entry.size = status.st_size;
	entry.used_at = (uint32_t)MAX(status.st_atime, status.st_mtime);
	cache->uses = MAX(cache->uses, entry.used_at);
	if (cache->count >= ENTRIES_MAX || insert(cache, &entry) < 0)
		unlinkat(directory, name, 0);
}

int cache_new(const char *path, struct cache_limits limits, cache_live_function *live, void *context,
	      struct cache **result, struct error *error)
{
	int r = strlen(path) < PATH_MAX - 2 * HEX_SIZE ? make_directories(path, 0700) : -ENAMETOOLONG;

	if (r < 0)
		return error_set(error, r, "cannot create the code cache %s: %m", path);

	CLEANUP(closedirp) DIR *directory = opendir(path);

	if (!directory)
		return error_set(error, negative_errno(), "cannot open the code cache %s: %m", path);

	CLEANUP(cache_freep) struct cache *cache = calloc(1, sizeof(*cache));

	if (!cache || !(cache->path = strdup(path)))
		return error_set(error, -ENOMEM, "cannot open the code cache %s: %m", path);
	pthread_mutex_init(&cache->lock, NULL);
	cache_set_limits(cache, limits);
	cache->live = live;
	cache->context = context;
	temp_file_sweep(path);
	for (struct dirent *file; (file = readdir(directory));)
		adopt(cache, dirfd(directory), file->d_name);
	cache_trim(cache);
	r = background_job_start(&cache->syncer, "lb-cache-sync", sync_new_files, cache);
	if (r < 0)
		return error_set(error, r, "cannot start the code cache's thread: %m");
	*result = TAKE_PTR(cache);
	return 0;
}

void cache_free(struct cache *cache)
{
	if (!cache)
		return;
	background_job_stop(&cache->syncer);

	struct hashmap_entry *slot;

	for (size_t position = 0; (slot = hashmap_next(&cache->entries, &position));)
		free(((struct entry *)slot->value)->frames);
	buffer_done(&cache->unsynced);
	hashmap_done_free(&cache->entries);
	free(cache->path);
	free(cache);
}

const char *cache_folder(const struct cache *cache)
{
	return cache->path;
}

void cache_set_limits(struct cache *cache, struct cache_limits limits)
{
	__atomic_store_n(&cache->max, limits.max, __ATOMIC_RELAXED);
	__atomic_store_n(&cache->keep_free, limits.keep_free, __ATOMIC_RELAXED);
}

void cache_trim(struct cache *cache)
{
	LOCKED(&cache->lock);
	struct hashmap_entry *slot;

	evict(cache, POOL_ALL, 0, budget_excess(cache, 0));
	for (size_t position = 0; cache->memory_bytes && (slot = hashmap_next(&cache->entries, &position));) {
		struct entry *entry = slot->value;

		if (!entry->frames)
			continue;
		if (disk_excess(cache, blocks_size(entry) + HEADROOM) || write_file(cache, entry, -1) < 0)
			break;
		free_frames(cache, entry);
	}
}

bool cache_has_room(struct cache *cache)
{
	return !disk_excess(cache, CHUNK_SIZE);
}

bool cache_uses_memory(struct cache *cache)
{
	return __atomic_load_n(&cache->memory_bytes, __ATOMIC_RELAXED) > 0;
}

uint64_t cache_reclaim(struct cache *cache, dev_t device, uint64_t least, uint64_t most)
{
	LOCKED(&cache->lock);
	struct stat folder;

	if (stat(cache->path, &folder) < 0 || folder.st_dev != device)
		return 0;

	uint64_t freed = evict(cache, POOL_IDLE_FILES, least, most);

	if (freed)
		log_info("evicted %s of idle code from %s to make room for snapshots", TEXT_SIZE(freed),
			 cache->path);
	return freed;
}

enum code_status cache_failure(int code)
{
	static bool warned;

	if (code == -EFBIG)
		return CODE_EVICTED;
	if (!__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
		log_warning("cannot add to the code cache: %s", strerror(-code));
	return CODE_NOT_COPIED;
}

static json_int_t figure(const uint64_t *value)
{
	return (json_int_t)MIN(__atomic_load_n(value, __ATOMIC_RELAXED), INT64_MAX);
}

json_t *cache_status(struct cache *cache)
{
	return json_pack("{s:I, s:I, s:I, s:I, s:I}", "objects", figure(&cache->count), "bytes",
			 figure(&cache->bytes), "memory_bytes", figure(&cache->memory_bytes), "max_bytes",
			 figure(&cache->max), "evictions", figure(&cache->evictions));
}
