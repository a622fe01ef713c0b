#include "daemon/code/user/code.h"

#include <sys/queue.h>
#include <xxhash.h>

#include "common/base/hashmap.h"
#include "daemon/code/user/file-copier.h"
#include "daemon/code/user/supplied-code.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

/* Mappings of a file that are this close in time share one code id. */
#define CLAIM_SPAN (20 * NSEC_PER_MSEC)
/* How long a filesystem that hung is left alone, unless a snapshot asks. */
#define HUNG_TIME (60 * NSEC_PER_SEC)
/* Past this, files are copied only when a snapshot asks for them. */
#define QUEUE_BYTES_MAX (4 * MIB)

enum { CLAIMS_SHARED_FROM = 16, PARENTS = 4096 };

/* A code id that waits for its record. */
struct claim {
	uint64_t id;
	uint64_t time; /* of the earliest mapping that has the id, which pid made */
	int32_t pid;
	struct digest had;
};

/* One check of one file, for all who mapped it before the check began. */
struct job {
	TAILQ_ENTRY(job) link;
	enum urgency urgency;
	enum map_kind kind;
	struct file_identity identity;
	struct mapper mappers[MAPPERS_MAX]; /* the first, then the latest */
	struct claim *claims;
	size_t claim_count, claim_capacity;
	char path[];
};

/* A snapshot's turn on the thread. */
struct loan {
	void (*run)(void *context, struct workbench *bench);
	void *context;
	uint64_t deadline;
	bool begun, ended;
};

struct user_code {
	struct live_journal *journal;
	struct cache *cache;
	struct helper *helper;
	struct background_job worker;

	/* The thread's own. */
	struct file_copier *copier;
	struct supplied_images supplied;
	uint64_t hung_device, hung_until;
	uint64_t copied_ids[1024]; /* recent ones, which a snapshot may demand before it learns of them */

	pthread_mutex_t lock;
	pthread_cond_t progress;
	TAILQ_HEAD(, job) queues[URGENCIES];
	struct hashmap queued; /* by identity */
	struct job *current;
	struct loan *loan; /* that has not begun */
	size_t queue_bytes;
	uint64_t object_max;
	struct {
		int32_t pid, parent;
	} parents[PARENTS];
};

static uint64_t identity_key(const struct file_identity *identity)
{
	return XXH3_64bits(identity, sizeof(*identity));
}

static size_t job_bytes(const struct job *job)
{
	return sizeof(*job) + strlen(job->path) + job->claim_count * sizeof(struct claim);
}

static void job_free(struct job *job)
{
	free(job->claims);
	free(job);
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

/* The queued job for a mapping's file, made if need be, and at least this urgent. */
static struct job *job_for(struct user_code *code, const struct journal_map *map, enum urgency urgency)
{
	struct file_identity identity = identity_of(map);
	struct job *job = hashmap_get(&code->queued, identity_key(&identity));

	if (job && (!file_identity_equal(&job->identity, &identity) || job->kind != map->kind))
		return NULL;
	if (job && job->urgency <= urgency)
		return job;
	if (job) {
		TAILQ_REMOVE(&code->queues[job->urgency], job, link);
	} else {
		size_t length = strnlen(map->name, PATH_MAX - 1);

		if (code->queue_bytes > QUEUE_BYTES_MAX * (urgency == URGENCY_SNAPSHOT ? 2 : 1))
			return NULL;
		job = calloc(1, sizeof(*job) + length + 1);
		if (!job || hashmap_put(&code->queued, identity_key(&identity), job) < 0) {
			free(job);
			return NULL;
		}
		job->kind = map->kind;
		job->identity = identity;
		memcpy(job->path, map->name, length);
		code->queue_bytes += job_bytes(job);
	}
	job->urgency = urgency;
	TAILQ_INSERT_TAIL(&code->queues[urgency], job, link);
	return job;
}

static void add_claim(struct user_code *code, struct job *job, const struct claim *claim)
{
	if (ARRAY_RESERVE(job->claims, job->claim_capacity, job->claim_count + 1) < 0)
		return;
	job->claims[job->claim_count++] = *claim;
	code->queue_bytes += sizeof(*claim);
}

/* Sharing an id is safe, because it is judged by its earliest mapping. */
static uint64_t claim_id(struct user_code *code, const struct journal_map *map, enum urgency urgency)
{
	struct job *job = job_for(code, map, urgency);
	struct claim claim = {.time = map->header.time, .pid = map->pid};

	if (!job)
		return live_journal_new_code_id(code->journal);
	add_mapper(job, map, map->pid);

	struct claim *last = job->claim_count ? &job->claims[job->claim_count - 1] : NULL;

	if (last && last->time <= claim.time && !digest_is_set(&last->had) &&
	    (claim.time < last->time + CLAIM_SPAN || job->claim_count >= CLAIMS_SHARED_FROM))
		return last->id;
	claim.id = live_journal_new_code_id(code->journal);
	add_claim(code, job, &claim);
	return claim.id;
}

static bool can_be_copied(const struct journal_map *map)
{
	/* What a program can write to is read from its memory, when a snapshot needs it. */
	return !(map->flags & MAP_FLAG_MUTABLE) && (map->kind == MAP_KIND_FILE || supplied_code_of(map));
}

void user_code_notice(struct user_code *code, struct buffer *records, enum urgency urgency)
{
	const struct journal_header *record;
	bool queued = false;
	LOCKED(&code->lock);

	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;) {
		const struct journal_task *task = (const struct journal_task *)record;
		struct journal_map *map = (struct journal_map *)record;

		if (record->type == JOURNAL_FORK && task->pid != task->parent_pid) {
			code->parents[(uint32_t)task->pid % PARENTS].pid = task->pid;
			code->parents[(uint32_t)task->pid % PARENTS].parent = task->parent_pid;
		} else if (record->type == JOURNAL_MAP && can_be_copied(map)) {
			map->code_id = claim_id(code, map, urgency);
			queued = true;
		}
	}
	if (queued)
		background_job_wake(&code->worker);
}

static bool has_claim(const struct job *job, uint64_t id)
{
	for (size_t i = 0; job && i < job->claim_count; i++)
		if (job->claims[i].id == id)
			return true;
	return false;
}

void user_code_demand(struct user_code *code, const struct journal_map *map, int32_t pid,
		      const struct digest *had)
{
	LOCKED(&code->lock);

	if (has_claim(code->current, map->code_id)) {
		code->current->urgency = URGENCY_SNAPSHOT;
		return;
	}

	struct job *job = can_be_copied(map) ? job_for(code, map, URGENCY_SNAPSHOT) : NULL;

	if (!job)
		return;
	add_mapper(job, map, pid);
	if (!has_claim(job, map->code_id))
		add_claim(code, job, &(struct claim){map->code_id, map->header.time, pid, *had});
	background_job_wake(&code->worker);
}

void user_code_wait(struct user_code *code, uint64_t deadline)
{
	LOCKED(&code->lock);

	while (!TAILQ_EMPTY(&code->queues[URGENCY_SNAPSHOT]) ||
	       (code->current && code->current->urgency == URGENCY_SNAPSHOT))
		if (!cond_wait_until(&code->progress, &code->lock, deadline))
			break;
}

void user_code_lend(struct user_code *code, uint64_t deadline,
		    void (*run)(void *context, struct workbench *bench), void *context)
{
	struct loan loan = {.run = run, .context = context, .deadline = deadline};
	LOCKED(&code->lock);

	code->loan = &loan;
	background_job_wake(&code->worker);
	while (!loan.begun && cond_wait_until(&code->progress, &code->lock, deadline))
		;
	code->loan = NULL;
	while (loan.begun && !loan.ended)
		pthread_cond_wait(&code->progress, &code->lock);
}

struct write_watch *user_code_writes(struct user_code *code)
{
	return file_copier_watch(code->copier);
}

void user_code_hurry(struct user_code *code, bool hurry)
{
	helper_hurry(code->helper, hurry);
}

/* What the thread needs of a job, taken under the lock. */
struct errand {
	struct file_query query;
	uint64_t limit;
	bool demanded;
};

static void describe(const struct user_code *code, const struct job *job, struct errand *errand)
{
	uint32_t pid = job->mappers[0].pid;

	*errand = (struct errand){
		.query.identity = job->identity,
		.limit = code->object_max,
		.demanded = job->urgency == URGENCY_SNAPSHOT,
	};
	memcpy(errand->query.mappers, job->mappers, sizeof(job->mappers));
	memcpy(errand->query.path, job->path, strlen(job->path));
	for (size_t i = 0; i < RELATIVES_MAX && code->parents[pid % PARENTS].pid == (int32_t)pid; i++)
		pid = errand->query.relatives[i] = code->parents[pid % PARENTS].parent;
}

/* Ends the current job, and starts the next if there is one. */
static struct job *next_job(struct user_code *code, struct errand *errand)
{
	LOCKED(&code->lock);

	if (code->current)
		job_free(TAKE_PTR(code->current));
	pthread_cond_broadcast(&code->progress);
	for (size_t urgency = 0; urgency < URGENCIES && !code->current; urgency++)
		code->current = TAILQ_FIRST(&code->queues[urgency]);

	struct job *job = code->current;

	if (job) {
		TAILQ_REMOVE(&code->queues[job->urgency], job, link);
		hashmap_remove(&code->queued, identity_key(&job->identity));
		code->queue_bytes -= job_bytes(job);
		describe(code, job, errand);
	}
	return job;
}

static void copy_file(struct user_code *code, const struct errand *errand, struct file_copy *copy)
{
	uint64_t device = errand->query.identity.device;

	if (!errand->demanded && device == code->hung_device && perf_clock_now() < code->hung_until) {
		copy->result.status = CODE_TIMED_OUT;
		return;
	}
	if (errand->demanded)
		file_copier_copy(code->copier, &errand->query, errand->limit, copy);
	else
		file_copier_copy_ahead(code->copier, &errand->query, errand->limit, copy);
	if (copy->result.status == CODE_TIMED_OUT) {
		log_warning("reading %s timed out", errand->query.path);
		code->hung_device = device;
		code->hung_until = perf_clock_now() + HUNG_TIME;
	}
}

static struct workbench workbench_of(const struct user_code *code, uint64_t limit)
{
	return (struct workbench){code->helper, code->cache, code->copier, limit,
				  perf_clock_now() < code->hung_until ? code->hung_device : 0};
}

static void serve_loan(struct user_code *code)
{
	LOCKED(&code->lock);
	struct loan *loan = TAKE_PTR(code->loan);
	struct workbench bench = workbench_of(code, code->object_max);
	uint64_t known_hung = bench.hung_device;

	if (!loan)
		return;
	loan->begun = true;
	pthread_mutex_unlock(&code->lock);
	helper_set_deadline(code->helper, loan->deadline);
	loan->run(loan->context, &bench);
	helper_set_deadline(code->helper, TIME_NEVER);
	if (bench.hung_device != known_hung) {
		code->hung_device = bench.hung_device;
		code->hung_until = perf_clock_now() + HUNG_TIME;
	}
	pthread_mutex_lock(&code->lock);
	loan->ended = true;
	pthread_cond_broadcast(&code->progress);
}

static void settle(struct user_code *code, const struct claim *claim, const struct file_copy *copy)
{
	uint64_t *copied = &code->copied_ids[claim->id % ARRAY_SIZE(code->copied_ids)];
	struct code_result result = copy->result;

	/* The record of an earlier copy stands: the file gave that image again, or cannot any more. */
	if (digest_is_set(&claim->had) || *copied == claim->id)
		return;

	uint64_t doubt = result.status == CODE_COPIED
				 ? file_copy_doubt(copy, claim->pid, perf_clock_to_wall(claim->time))
				 : 0;

	if (doubt == TIME_NEVER)
		result = (struct code_result){.status = CODE_CHANGED};
	else if (doubt)
		result.sure_from = claim->time + doubt;
	if (result.status == CODE_COPIED)
		*copied = claim->id;
	live_journal_set_code(code->journal, claim->id, &result);
}

static void work(void *context)
{
	struct user_code *code = context;
	struct errand errand;

	cache_trim(code->cache);
	serve_loan(code);
	for (struct job *job; !background_job_stopping(&code->worker) && (job = next_job(code, &errand));) {
		struct workbench bench = workbench_of(code, errand.limit);
		struct file_copy copy = {0};

		if (job->kind == MAP_KIND_FILE)
			copy_file(code, &errand, &copy);
		else
			copy.result = supplied_code_copy(&code->supplied, &bench, job->identity.inode,
							 errand.query.mappers);
		for (size_t i = 0; i < job->claim_count; i++)
			settle(code, &job->claims[i], &copy);
		serve_loan(code);
	}
}

int user_code_new(struct live_journal *journal, struct cache *cache, uint64_t object_max,
		  struct user_code **result)
{
	struct user_code *code = calloc(1, sizeof(*code));

	if (!code)
		return -ENOMEM;
	code->journal = journal;
	code->cache = cache;
	code->object_max = object_max;
	pthread_mutex_init(&code->lock, NULL);
	pthread_cond_init(&code->progress, NULL);
	for (size_t i = 0; i < URGENCIES; i++)
		TAILQ_INIT(&code->queues[i]);

	int r = helper_new(&code->helper);

	if (r >= 0)
		r = file_copier_new(code->helper, cache, &code->copier);
	if (r >= 0)
		r = background_job_start(&code->worker, "lb-user-code", work, code);
	if (r < 0) {
		user_code_free(code);
		return r;
	}
	*result = code;
	return 0;
}

void user_code_free(struct user_code *code)
{
	struct errand errand;

	if (!code)
		return;
	if (code->helper)
		helper_cancel(code->helper);
	background_job_stop(&code->worker);
	while (next_job(code, &errand))
		;
	hashmap_done(&code->queued);
	file_copier_free(code->copier);
	helper_free(code->helper);
	free(code);
}

void user_code_set_limit(struct user_code *code, uint64_t object_max)
{
	LOCKED(&code->lock);

	code->object_max = object_max;
	background_job_wake(&code->worker);
}

json_t *user_code_status(struct user_code *code)
{
	LOCKED(&code->lock);

	return json_pack("{s:I, s:I}", "pending", (json_int_t)code->queued.count + !!code->current,
			 "helpers_replaced", (json_int_t)helper_replacements(code->helper));
}
