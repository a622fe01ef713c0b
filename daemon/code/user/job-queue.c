#include "daemon/code/user/job-queue.h"

#include <xxhash.h>

#include "daemon/code/user/supplied-code.h"

/* Past this, files are copied only when a snapshot asks for them. */
#define QUEUE_BYTES_MAX (4 * MIB)

static uint64_t identity_key(const struct file_identity *identity)
{
	return XXH3_64bits(identity, sizeof(*identity));
}

static size_t job_bytes(const struct job *job)
{
	return sizeof(*job) + strlen(job->path) + job->claim_count * sizeof(struct claim);
}

void job_free(struct job *job)
{
	free(job->claims);
	free(job);
}

bool job_has_claim(const struct job *job, uint64_t id)
{
	for (size_t i = 0; job && i < job->claim_count; i++)
		if (job->claims[i].id == id)
			return true;
	return false;
}

static void add_mapper(struct job *job, const struct journal_map *map, int32_t pid)
{
	struct mapper *mappers = job->mappers, mapper = {pid, map->start, map->size};

	if (!mappers[0].pid) {
		mappers[0] = mapper;
	} else if (mappers[0].pid != pid && mappers[1].pid != pid) {
		memmove(&mappers[2], &mappers[1], (MAPPERS_MAX - 2) * sizeof(*mappers));
		mappers[1] = mapper;
	}
}

static struct file_identity identity_of(const struct journal_map *map)
{
	if (map->kind != MAP_KIND_FILE)
		return (struct file_identity){.inode = supplied_code_of(map)};
	return (struct file_identity){map->device, map->inode, map->generation};
}

static struct job *add_job(struct job_queue *queue, const struct journal_map *map, enum urgency urgency)
{
	struct file_identity identity = identity_of(map);
	size_t length = strnlen(map->name, PATH_MAX - 1);

	if (queue->bytes > QUEUE_BYTES_MAX * (urgency == URGENCY_SNAPSHOT ? 2 : 1))
		return NULL;

	struct job *job = calloc(1, sizeof(*job) + length + 1);

	if (!job || hashmap_put(&queue->by_identity, identity_key(&identity), job) < 0) {
		free(job);
		return NULL;
	}
	job->kind = map->kind;
	job->identity = identity;
	job->urgency = urgency;
	job->queued = true;
	memcpy(job->path, map->name, length);
	queue->bytes += job_bytes(job);
	TAILQ_INSERT_TAIL(&queue->lists[urgency], job, link);
	return job;
}

struct job *job_queue_add(struct job_queue *queue, const struct journal_map *map, int32_t pid,
			  enum urgency urgency)
{
	struct file_identity identity = identity_of(map);
	struct job *job =
		hashmap_get(&queue->by_identity, identity_key(&identity)) ?: add_job(queue, map, urgency);

	if (!job || !file_identity_equal(&job->identity, &identity) || job->kind != map->kind)
		return NULL;
	job_queue_raise(queue, job, urgency);
	add_mapper(job, map, pid);
	return job;
}

void job_queue_add_claim(struct job_queue *queue, struct job *job, const struct claim *claim)
{
	if (ARRAY_RESERVE(job->claims, job->claim_capacity, job->claim_count + 1) < 0)
		return;
	job->claims[job->claim_count++] = *claim;
	queue->bytes += sizeof(*claim);
}

void job_queue_raise(struct job_queue *queue, struct job *job, enum urgency urgency)
{
	if (job->urgency <= urgency)
		return;
	if (job->queued) {
		TAILQ_REMOVE(&queue->lists[job->urgency], job, link);
		TAILQ_INSERT_TAIL(&queue->lists[urgency], job, link);
	}
	job->urgency = urgency;
}

/* A scan gives no generation. */
static bool is_of_same_file(const struct job *job, const struct job *other)
{
	return other && job->identity.device == other->identity.device &&
	       job->identity.inode == other->identity.inode;
}

struct job *job_queue_peek(const struct job_queue *queue, enum urgency least, const struct job *other)
{
	for (enum urgency urgency = 0; urgency <= least; urgency++)
		for (struct job *job = TAILQ_FIRST(&queue->lists[urgency]); job; job = TAILQ_NEXT(job, link))
			if (!is_of_same_file(job, other))
				return job;
	return NULL;
}

void job_queue_take_out(struct job_queue *queue, struct job *job)
{
	TAILQ_REMOVE(&queue->lists[job->urgency], job, link);
	hashmap_remove(&queue->by_identity, identity_key(&job->identity));
	queue->bytes -= job_bytes(job);
	job->queued = false;
}

void job_queue_defer(struct job_queue *queue, struct job *job)
{
	uint64_t key = identity_key(&job->identity);
	struct job *later = hashmap_get(&queue->by_identity, key);

	if (!later && queue->bytes < QUEUE_BYTES_MAX / 2 && hashmap_put(&queue->by_identity, key, job) >= 0) {
		job->urgency = URGENCY_DEFERRED;
		job->queued = true;
		job->exposed = false;
		queue->bytes += job_bytes(job);
		TAILQ_INSERT_TAIL(&queue->lists[job->urgency], job, link);
		return;
	}
	if (later && file_identity_equal(&later->identity, &job->identity)) {
		later->deferred_since = job->deferred_since;
		for (size_t i = 0; i < job->claim_count; i++)
			job_queue_add_claim(queue, later, &job->claims[i]);
	}
	job_free(job);
}

void job_queue_init(struct job_queue *queue)
{
	*queue = (struct job_queue){0};
	for (size_t i = 0; i < URGENCIES; i++)
		TAILQ_INIT(&queue->lists[i]);
}

void job_queue_done(struct job_queue *queue)
{
	struct hashmap_entry *entry;

	for (size_t position = 0; (entry = hashmap_next(&queue->by_identity, &position));)
		job_free(entry->value);
	hashmap_done(&queue->by_identity);
}
