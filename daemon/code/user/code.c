#include "daemon/code/user/code.h"

#include "daemon/code/user/file-copier.h"
#include "daemon/code/user/job-queue.h"
#include "daemon/code/user/supplied-code.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

/* Mappings of a file that are this close in time share one code id. */
#define CLAIM_SPAN (20 * NSEC_PER_MSEC)
/* How long a filesystem that hung is left alone, unless a snapshot asks. */
#define HUNG_TIME (60 * NSEC_PER_SEC)
/* For so long, what it has cost is tried again after each such time. */
#define DEFERRAL_MAX (10 * HUNG_TIME)
/* Most files take less than this, and then a second helper is not worth its start. */
#define SPARE_DELAY (20 * NSEC_PER_MSEC)

enum { CLAIMS_SHARED_FROM = 16, PARENTS = 4096, SCAN_ASKS_MAX = 8 };

/* A snapshot's turn on a thread. */
struct loan {
	void (*run)(void *context, struct workbench *bench);
	void *context;
	uint64_t deadline;
	bool begun, ended;
};

/* A thread with its helper. The spare one does what is urgent while the main one is held up. */
struct worker {
	struct user_code *code;
	struct background_job thread;
	struct helper *helper;
	struct file_copier *copier;
	struct job *current; /* under the lock */
};

struct user_code {
	struct live_journal *journal;
	struct cache *cache;
	struct holds *holds;
	struct worker main, spare;

	struct supplied_images supplied; /* each is for the worker that has its job */
	_Atomic uint64_t
		copied_ids[1024]; /* recent ones, which a snapshot may demand before it learns of them */
	_Atomic uint64_t hung_device, hung_until;

	pthread_mutex_t lock;
	pthread_cond_t progress;
	struct job_queue queue;
	struct loan *loan; /* that has not begun */
	unsigned snapshots;
	uint64_t object_max;
	struct {
		int32_t pid, parent;
	} parents[PARENTS];
};

static void wake_workers(struct user_code *code)
{
	background_job_wake(&code->main.thread);
	background_job_wake(&code->spare.thread);
}

/* Sharing an id is safe, because it is judged by its earliest mapping and by its latest. */
static bool may_share(const struct job *job, const struct claim *last, uint64_t time)
{
	if (last->time > time || digest_is_set(&last->had))
		return false;
	if (job->claim_count >= CLAIMS_SHARED_FROM)
		return true;
	/* The hold may not cover this one, which must not cost the earlier ones their code. */
	if (last->latest <= job->ticket.asked_at && time > job->ticket.asked_at)
		return false;
	return time < last->time + CLAIM_SPAN;
}

static uint64_t claim_id(struct user_code *code, struct job *job, const struct journal_map *map)
{
	struct claim *last = job && job->claim_count ? &job->claims[job->claim_count - 1] : NULL;
	uint64_t time = map->header.time;

	if (last && may_share(job, last, time)) {
		last->latest = MAX(last->latest, time);
		return last->id;
	}

	uint64_t id = live_journal_new_code_id(code->journal);

	if (job)
		job_queue_add_claim(&code->queue, job,
				    &(struct claim){.id = id, .time = time, .latest = time, .pid = map->pid});
	return id;
}

static bool can_be_copied(const struct journal_map *map)
{
	/* What a program can write to is read from its memory, when a snapshot needs it. */
	return !(map->flags & MAP_FLAG_MUTABLE) && (map->kind == MAP_KIND_FILE || supplied_code_of(map));
}

static void describe(const struct user_code *code, const struct job *job, struct file_query *query)
{
	uint32_t pid = job->mappers[0].pid;

	*query = (struct file_query){.identity = job->identity};
	memcpy(query->mappers, job->mappers, sizeof(job->mappers));
	memcpy(query->path, job->path, strlen(job->path));
	for (size_t i = 0; i < RELATIVES_MAX && code->parents[pid % PARENTS].pid == (int32_t)pid; i++)
		pid = query->relatives[i] = code->parents[pid % PARENTS].parent;
}

static bool needs_hold(const struct job *job, const struct journal_map *map, bool scanned)
{
	/* A scan finds some files in every process. */
	return job && job->kind == MAP_KIND_FILE && map->header.time > job->ticket.asked_at &&
	       (!scanned || job->ticket.asks < SCAN_ASKS_MAX);
}

void user_code_notice(struct user_code *code, struct buffer *records, bool scanned)
{
	const struct journal_header *record;
	struct job *to_hold = NULL, **end = &to_hold;
	struct file_query query;
	bool queued = false;
	LOCKED(&code->lock);

	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;) {
		const struct journal_task *task = (const struct journal_task *)record;
		struct journal_map *map = (struct journal_map *)record;

		if (record->type == JOURNAL_FORK && task->pid != task->parent_pid) {
			code->parents[(uint32_t)task->pid % PARENTS].pid = task->pid;
			code->parents[(uint32_t)task->pid % PARENTS].parent = task->parent_pid;
		}
		if (record->type != JOURNAL_MAP || !can_be_copied(map))
			continue;

		struct job *job =
			job_queue_add(&code->queue, map, map->pid, scanned ? URGENCY_SCANNED : URGENCY_NEW);

		map->code_id = claim_id(code, job, map);
		queued = true;
		if (needs_hold(job, map, scanned) && !job->wants_hold) {
			job->wants_hold = true;
			*end = job;
			end = &job->next_to_hold;
		}
	}
	/* Only now, since the last of a file's mappers is the likeliest to be alive. */
	for (struct job *job = to_hold; job; job = TAKE_PTR(job->next_to_hold)) {
		job->wants_hold = false;
		describe(code, job, &query);
		holds_ask(code->holds, &job->ticket, &query, scanned, job);
	}
	if (queued)
		background_job_wake(&code->main.thread);
	if (to_hold && !scanned)
		background_job_wake(&code->spare.thread);
}

void user_code_demand(struct user_code *code, const struct journal_map *map, int32_t pid,
		      const struct digest *had)
{
	LOCKED(&code->lock);
	struct job *job =
		job_has_claim(code->main.current, map->code_id) ? code->main.current : code->spare.current;

	if (job_has_claim(job, map->code_id)) {
		job_queue_raise(&code->queue, job, URGENCY_SNAPSHOT);
		return;
	}
	job = can_be_copied(map) ? job_queue_add(&code->queue, map, pid, URGENCY_SNAPSHOT) : NULL;
	if (!job)
		return;
	/* The id is of an earlier job, so all its mappings came before this job's hold. */
	if (!job_has_claim(job, map->code_id))
		job_queue_add_claim(
			&code->queue, job,
			&(struct claim){map->code_id, map->header.time, map->header.time, pid, *had});
	wake_workers(code);
}

static bool is_demanded(const struct job *job)
{
	return job && job->urgency == URGENCY_SNAPSHOT;
}

void user_code_wait(struct user_code *code, uint64_t deadline)
{
	LOCKED(&code->lock);

	while (job_queue_peek(&code->queue, URGENCY_SNAPSHOT, NULL) || is_demanded(code->main.current) ||
	       is_demanded(code->spare.current))
		if (!cond_wait_until(&code->progress, &code->lock, deadline))
			break;
}

void user_code_lend(struct user_code *code, uint64_t deadline,
		    void (*run)(void *context, struct workbench *bench), void *context)
{
	struct loan loan = {.run = run, .context = context, .deadline = deadline};
	LOCKED(&code->lock);

	code->loan = &loan;
	wake_workers(code);
	while (!loan.begun && cond_wait_until(&code->progress, &code->lock, deadline))
		;
	code->loan = NULL;
	while (loan.begun && !loan.ended)
		pthread_cond_wait(&code->progress, &code->lock);
}

struct write_watch *user_code_writes(struct user_code *code)
{
	return file_copier_watch(code->main.copier);
}

void user_code_hurry(struct user_code *code, bool hurry)
{
	LOCKED(&code->lock);

	code->snapshots += hurry ? 1 : -1;
	helper_hurry(code->main.helper, hurry);
	helper_hurry(code->spare.helper, hurry);
	if (!hurry)
		wake_workers(code);
}

static void note_risk(void *queue, void *owner, enum hold_risk risk)
{
	struct job *job = owner;

	job->exposed = risk == RISK_EXPOSED && job->urgency <= URGENCY_NEW;
	job_queue_raise(queue, job, job->exposed ? URGENCY_EXPOSED : URGENCY_AT_RISK);
}

static uint64_t hung_device(const struct user_code *code)
{
	return perf_clock_now() < code->hung_until ? code->hung_device : 0;
}

/* Under the lock. */
static struct job *job_for(const struct worker *worker)
{
	struct user_code *code = worker->code;
	const struct job *main_job = code->main.current;
	enum urgency least = hung_device(code) ? URGENCY_SCANNED : URGENCY_DEFERRED;

	holds_report_risks(code->holds, note_risk, &code->queue);
	if (worker == &code->main)
		return job_queue_peek(&code->queue, code->snapshots ? URGENCY_NEW : least,
				      code->spare.current);
	/* Exposed files are those that may hang, and one worker must stay for snapshots. */
	return job_queue_peek(&code->queue,
			      main_job && main_job->exposed ? URGENCY_SNAPSHOT : URGENCY_EXPOSED, main_job);
}

/* What a worker needs of a job, taken under the lock. */
struct errand {
	struct file_query query;
	struct copy_terms terms;
	bool is_new;
};

static struct job *begin_job(struct worker *worker, struct errand *errand)
{
	struct user_code *code = worker->code;
	LOCKED(&code->lock);
	struct job *job = worker->current = job_for(worker);

	if (job) {
		job_queue_take_out(&code->queue, job);
		describe(code, job, &errand->query);
		errand->terms = (struct copy_terms){code->object_max, .ahead = !is_demanded(job)};
		errand->is_new = job->urgency <= URGENCY_NEW;
	}
	return job;
}

/* The first `timed_out` of its claims are to be tried again. */
static void end_job(struct worker *worker, size_t timed_out)
{
	struct user_code *code = worker->code;
	LOCKED(&code->lock);
	struct job *job = TAKE_PTR(worker->current);

	holds_release(code->holds, &job->ticket);
	job->claim_count = timed_out;
	job->deferred_since = job->deferred_since ?: perf_clock_now();
	if (timed_out && perf_clock_now() - job->deferred_since < DEFERRAL_MAX)
		job_queue_defer(&code->queue, job);
	else
		job_free(job);
	pthread_cond_broadcast(&code->progress);
	/* It may have passed over a later job for the same file. */
	if (worker == &code->spare)
		background_job_wake(&code->main.thread);
}

static void note_hang(struct user_code *code, uint64_t device)
{
	code->hung_device = device;
	code->hung_until = perf_clock_now() + HUNG_TIME;
	background_job_wake_at(&code->main.thread, code->hung_until);
}

static struct workbench workbench_of(const struct worker *worker, uint64_t limit)
{
	return (struct workbench){worker->helper, worker->code->cache, worker->copier, limit,
				  hung_device(worker->code)};
}

static void serve_loan(struct worker *worker)
{
	struct user_code *code = worker->code;
	LOCKED(&code->lock);
	struct loan *loan = TAKE_PTR(code->loan);
	struct workbench bench = workbench_of(worker, code->object_max);
	uint64_t known_hung = bench.hung_device;

	if (!loan)
		return;
	loan->begun = true;
	pthread_mutex_unlock(&code->lock);
	helper_set_deadline(worker->helper, loan->deadline);
	loan->run(loan->context, &bench);
	helper_set_deadline(worker->helper, TIME_NEVER);
	if (bench.hung_device != known_hung)
		note_hang(code, bench.hung_device);
	pthread_mutex_lock(&code->lock);
	loan->ended = true;
	pthread_cond_broadcast(&code->progress);
}

static void settle(struct user_code *code, const struct claim *claim, const struct file_copy *copy)
{
	_Atomic uint64_t *copied = &code->copied_ids[claim->id % ARRAY_SIZE(code->copied_ids)];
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

static struct file_copy check_file(struct worker *worker, const struct errand *errand,
				   const struct hold *hold)
{
	const struct file_query *query = &errand->query;
	struct file_copy copy = {.result.status = CODE_TIMED_OUT};

	if (errand->terms.ahead && query->identity.device == hung_device(worker->code))
		return copy;
	helper_set_prompt(worker->helper, errand->is_new && hold_risk_of(hold) == RISK_EXPOSED);
	file_copier_check(worker->copier, query, hold, errand->terms, &copy);
	helper_set_prompt(worker->helper, false);
	if (copy.result.status == CODE_TIMED_OUT) {
		log_warning("reading %s timed out", query->path);
		note_hang(worker->code, query->identity.device);
	}
	return copy;
}

/* Whether another read of the same bytes would end the same way. */
static bool is_final(enum code_status status)
{
	return status == CODE_COPIED || status == CODE_TOO_LARGE || status == CODE_UNREADABLE;
}

/* Moves the claims that timed out to the front, and returns their number. */
static size_t copy_file(struct worker *worker, struct job *job, const struct errand *errand)
{
	struct user_code *code = worker->code;
	const struct hold hold = holds_await(code->holds, &job->ticket);
	struct file_copy held = {.result.status = CODE_NOT_COPIED}, found;
	bool checked = false;
	size_t timed_out = 0;

	if (hold.kind == HOLD_BYTES || hold.kind == HOLD_FACTS) {
		file_copier_copy_held(worker->copier, &errand->query, &hold, errand->terms, &held);
		holds_note_known(code->holds, &hold, is_final(held.result.status) && hold_is_settled(&hold));
	}
	for (const struct claim *claim = job->claims; claim < job->claims + job->claim_count; claim++) {
		bool covered = is_final(held.result.status) && claim->latest <= hold.covers;
		/* A library can be written to while it is in use, so it is checked and watched. */
		bool vouched = covered && claim->pid == held.facts.run_by;

		if (!vouched && !checked) {
			found = check_file(worker, errand, &hold);
			checked = true;
		}
		settle(code, claim,
		       vouched || (covered && found.result.status == CODE_GONE) ? &held : &found);
		if (!vouched && found.result.status == CODE_TIMED_OUT) {
			LOCKED(&code->lock);

			job->claims[timed_out++] = *claim;
		}
	}
	return timed_out;
}

static void copy_supplied(struct worker *worker, const struct job *job, const struct errand *errand)
{
	struct workbench bench = workbench_of(worker, errand->terms.limit);
	const struct file_copy copy = {.result = supplied_code_copy(&worker->code->supplied, &bench,
								    job->identity.inode,
								    errand->query.mappers)};

	for (size_t i = 0; i < job->claim_count; i++)
		settle(worker->code, &job->claims[i], &copy);
}

static void work(struct worker *worker)
{
	struct errand errand;

	serve_loan(worker);
	for (struct job *job;
	     !background_job_stopping(&worker->thread) && (job = begin_job(worker, &errand));) {
		if (job->kind != MAP_KIND_FILE)
			copy_supplied(worker, job, &errand);
		end_job(worker, job->kind == MAP_KIND_FILE ? copy_file(worker, job, &errand) : 0);
		serve_loan(worker);
	}
}

static void run_main(void *context)
{
	struct user_code *code = context;

	holds_restore(code->holds);
	cache_trim(code->cache);
	work(&code->main);
}

static bool spare_has_work(struct user_code *code)
{
	LOCKED(&code->lock);

	return code->loan || job_for(&code->spare);
}

static bool snapshot_waits(struct user_code *code)
{
	LOCKED(&code->lock);

	return code->snapshots;
}

static void run_spare(void *context)
{
	struct user_code *code = context;
	struct worker *spare = &code->spare;

	if (!helper_runs(spare->helper))
		background_job_rest(&spare->thread, SPARE_DELAY);
	/* Where no process can be started, the main helper may still get to it. */
	if (!background_job_stopping(&spare->thread) && spare_has_work(code) && helper_start(spare->helper))
		work(spare);
	if (!snapshot_waits(code))
		helper_retire(spare->helper);
}

static int equip_workers(struct user_code *code)
{
	int r = helper_new(&code->main.helper);

	code->main.code = code->spare.code = code;
	if (r >= 0)
		r = file_copier_new(code->main.helper, code->cache, &code->main.copier);
	if (r >= 0)
		r = helper_new_beside(code->main.helper, &code->spare.helper);
	return r < 0 ? r : file_copier_new_beside(code->main.copier, code->spare.helper, &code->spare.copier);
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
	init_urgent_mutex(&code->lock);
	pthread_cond_init(&code->progress, NULL);
	job_queue_init(&code->queue);

	int r = holds_new(&code->holds);

	if (r >= 0)
		r = equip_workers(code);
	if (r >= 0)
		r = background_job_start(&code->main.thread, "lb-user-code", run_main, code);
	if (r >= 0)
		r = background_job_start(&code->spare.thread, "lb-user-spare", run_spare, code);
	if (r < 0) {
		user_code_free(code);
		return r;
	}
	*result = code;
	return 0;
}

void user_code_free(struct user_code *code)
{
	if (!code)
		return;
	if (code->main.helper)
		helper_cancel(code->main.helper);
	background_job_stop(&code->spare.thread);
	background_job_stop(&code->main.thread);
	job_queue_done(&code->queue);
	file_copier_free(code->spare.copier);
	file_copier_free(code->main.copier);
	helper_free(code->spare.helper);
	helper_free(code->main.helper);
	holds_free(code->holds);
	free(code);
}

void user_code_set_limit(struct user_code *code, uint64_t object_max)
{
	LOCKED(&code->lock);

	code->object_max = object_max;
	background_job_wake(&code->main.thread);
}

json_t *user_code_status(struct user_code *code)
{
	LOCKED(&code->lock);
	size_t pending = code->queue.by_identity.count + !!code->main.current + !!code->spare.current;
	uint64_t replaced = helper_replacements(code->main.helper) + helper_replacements(code->spare.helper);

	return json_pack("{s:I, s:I}", "pending", (json_int_t)pending, "helpers_replaced",
			 (json_int_t)replaced);
}
