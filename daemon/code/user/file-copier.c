#include "daemon/code/user/file-copier.h"

#include "daemon/code/user/file-memos.h"
#include "daemon/sys/clock.h"

enum { READ_ATTEMPTS = 3 };

struct file_copier {
	struct helper *helper;
	struct cache *cache;
	struct file_memos *memos;
	struct write_watch *watch;
	bool borrows; /* those two */
};

static bool memo_holds(struct file_copier *copier, const struct file_memo *memo,
		       const struct file_stamp *stamp, struct copy_terms terms)
{
	bool sparing = terms.ahead && cache_uses_memory(copier->cache);

	if (!memo->settled || !file_stamp_equal(&memo->stamp, stamp))
		return false;
	if (memo->result.status == CODE_COPIED)
		return terms.limit >= memo->limit &&
		       (cache_has(copier->cache, &memo->result.digest) || sparing);
	return (memo->result.status == CODE_NOT_COPIED && sparing) ||
	       memo->result.status == CODE_UNREADABLE ||
	       (memo->result.status == CODE_TOO_LARGE && terms.limit <= memo->limit);
}

/* Completes a copy that has its facts from the memo of that version, if there is one. */
static bool recall(struct file_copier *copier, struct copy_terms terms, struct file_copy *copy)
{
	const struct file_memo memo = file_memos_get(copier->memos, &copy->facts.stamp);

	if (!memo_holds(copier, &memo, &copy->facts.stamp, terms))
		return false;
	copy->result = memo.result;
	copy->same_since = memo.same_since;
	return true;
}

static struct code_result read_into_cache(struct file_copier *copier, uint64_t limit)
{
	struct helper_request request = {.step = HELPER_READ, .limit = limit};
	struct helper_reply reply;
	enum code_status status = helper_call(copier->helper, &request, &reply);

	if (status != CODE_COPIED)
		return (struct code_result){.status = status};
	return helper_keep_image(copier->helper, copier->cache, &reply.digest);
}

/* Completes it from what the helper has found. */
static void read_and_remember(struct file_copier *copier, uint64_t limit, struct file_copy *copy)
{
	const struct file_stamp *stamp = &copy->facts.stamp;
	const struct file_memo before = file_memos_get(copier->memos, stamp);
	const struct code_result result = read_into_cache(copier, limit);
	bool same = digest_is_set(&result.digest) && digest_equal(&result.digest, &before.result.digest);
	const struct file_memo memo = {
		.stamp = *stamp,
		.result = result,
		.limit = limit,
		.same_since = same ? before.same_since : stamp->ctime,
		.settled = file_time_is_settled(stamp->ctime, copy->checked_at),
	};

	file_memos_put(copier->memos, &memo, cache_has_room(copier->cache));
	copy->result = result;
	copy->same_since = memo.same_since;
}

static void copy_once(struct file_copier *copier, const struct helper_request *find, struct copy_terms terms,
		      struct file_copy *copy)
{
	struct helper_reply reply;

	*copy = (struct file_copy){.result.status = helper_call(copier->helper, find, &reply)};
	if (copy->result.status != CODE_COPIED)
		return;
	copy->facts = reply.facts;
	copy->checked_at = perf_clock_to_wall(perf_clock_now());
	if (!recall(copier, terms, copy))
		read_and_remember(copier, terms.limit, copy);
	write_watch_note(copier->watch, reply.watch, &find->query.identity, &copy->result.digest);
}

/* What the holder saw while the file's programs lived still speaks for it. */
static void add_held_facts(const struct hold *hold, struct file_copy *copy)
{
	if (hold->kind == HOLD_NOTHING || !file_has_kept_content(&hold->facts, &copy->facts))
		return;
	copy->same_since = MIN(copy->same_since, hold->facts.stamp.ctime);
	if (!copy->facts.run_by && hold_is_settled(hold))
		copy->facts.run_by = hold->facts.run_by;
	if (!copy->facts.mapped_by && hold->kind == HOLD_FILE)
		copy->facts.mapped_by = hold->facts.mapped_by;
}

void file_copier_check(struct file_copier *copier, const struct file_query *query, const struct hold *hold,
		       struct copy_terms terms, struct file_copy *copy)
{
	struct helper_request find = {.step = HELPER_FIND, .query = *query};

	if (hold->kind == HOLD_FILE)
		find.query.held = hold->place;
	/* What changed under the reading may have been only the file's name. */
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		copy_once(copier, &find, terms, copy);
		if (copy->result.status != CODE_CHANGED)
			break;
	}
	helper_forget(copier->helper);
	add_held_facts(hold, copy);
}

void file_copier_copy(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      struct file_copy *copy)
{
	file_copier_check(copier, query, &(struct hold){0}, (struct copy_terms){.limit = limit}, copy);
}

void file_copier_copy_held(struct file_copier *copier, const struct file_query *query,
			   const struct hold *hold, struct copy_terms terms, struct file_copy *copy)
{
	struct helper_request find = {.step = HELPER_FIND_HELD, .query = *query};
	struct helper_reply reply;

	*copy = (struct file_copy){
		.result.status = CODE_NOT_COPIED, .facts = hold->facts, .checked_at = hold->checked_at};
	if (recall(copier, terms, copy) || hold->kind != HOLD_BYTES)
		return;
	find.query.identity = hold->bytes;
	find.query.held = hold->place;
	if (helper_call(copier->helper, &find, &reply) == CODE_COPIED)
		read_and_remember(copier, terms.limit, copy);
	helper_forget(copier->helper);
}

struct write_watch *file_copier_watch(struct file_copier *copier)
{
	return copier->watch;
}

/* A write that is dated before the mapping may still have come after it, in the same tick. */
static uint64_t doubt_after(uint64_t written, uint64_t mapped_at)
{
	return written > mapped_at ? TIME_NEVER
				   : saturating_sub(written + file_time_grain(written), mapped_at);
}

uint64_t file_copy_doubt(const struct file_copy *copy, int32_t pid, uint64_t mapped_at)
{
	const struct file_facts *facts = &copy->facts;

	/* A change that is dated in the future was made before the clock was set back. */
	if (facts->run_by == pid || facts->stamp.ctime > copy->checked_at + 60 * NSEC_PER_SEC)
		return 0;
	/* The deletion accounts for the new ctime, and a write would have moved the mtime. */
	if (copy->same_since > mapped_at && facts->mapped_by == pid && facts->deleted)
		return doubt_after(facts->mtime, mapped_at);
	return doubt_after(copy->same_since, mapped_at);
}

int file_copier_new(struct helper *helper, struct cache *cache, struct file_copier **result)
{
	CLEANUP(freep) struct file_copier *copier = calloc(1, sizeof(*copier));

	if (!copier || file_memos_new(cache_folder(cache), &copier->memos) < 0)
		return -ENOMEM;
	if (write_watch_new(&copier->watch) < 0) {
		file_memos_free(copier->memos);
		return -ENOMEM;
	}
	helper_set_watch_fd(helper, write_watch_fd(copier->watch));
	copier->helper = helper;
	copier->cache = cache;
	*result = TAKE_PTR(copier);
	return 0;
}

int file_copier_new_beside(const struct file_copier *first, struct helper *helper,
			   struct file_copier **result)
{
	struct file_copier *copier = malloc(sizeof(*copier));

	if (!copier)
		return -ENOMEM;
	*copier = (struct file_copier){helper, first->cache, first->memos, first->watch, .borrows = true};
	helper_set_watch_fd(helper, write_watch_fd(copier->watch));
	*result = copier;
	return 0;
}

void file_copier_free(struct file_copier *copier)
{
	if (copier && !copier->borrows) {
		file_memos_free(copier->memos);
		write_watch_free(copier->watch);
	}
	free(copier);
}
