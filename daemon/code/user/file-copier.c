#include "daemon/code/user/file-copier.h"

#include <time.h>

#include "daemon/code/user/file-memos.h"
#include "daemon/sys/clock.h"

enum { READ_ATTEMPTS = 3 };

struct file_copier {
	struct helper *helper;
	struct cache *cache;
	struct file_memos *memos;
	struct write_watch *watch;
};

static bool memo_holds(struct file_copier *copier, const struct file_memo *memo,
		       const struct file_stamp *stamp, uint64_t limit, bool sparing)
{
	if (!memo->settled || !file_stamp_equal(&memo->stamp, stamp))
		return false;
	if (memo->result.status == CODE_COPIED)
		return limit >= memo->limit && (cache_has(copier->cache, &memo->result.digest) || sparing);
	return (memo->result.status == CODE_NOT_COPIED && sparing) ||
	       memo->result.status == CODE_UNREADABLE ||
	       (memo->result.status == CODE_TOO_LARGE && limit <= memo->limit);
}

uint64_t file_time_grain(uint64_t time)
{
	struct timespec tick = {0};

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	return time % NSEC_PER_SEC ? (uint64_t)tick.tv_nsec : 2 * NSEC_PER_SEC;
}

static bool is_settled(uint64_t ctime, uint64_t now)
{
	uint64_t grain = MAX(file_time_grain(ctime), 10 * NSEC_PER_MSEC);

	return ctime + grain < now || ctime > now + grain;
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

static void copy_once(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      bool sparing, struct file_copy *copy)
{
	struct helper_request request = {.step = HELPER_FIND, .query = *query};
	struct helper_reply reply;

	*copy = (struct file_copy){.result.status = helper_call(copier->helper, &request, &reply)};
	if (copy->result.status != CODE_COPIED)
		return;
	copy->facts = reply.facts;
	copy->checked_at = perf_clock_to_wall(perf_clock_now());

	const struct file_stamp *stamp = &copy->facts.stamp;
	struct file_memo memo = file_memos_get(copier->memos, stamp);

	if (!memo_holds(copier, &memo, stamp, limit, sparing)) {
		struct code_result result = read_into_cache(copier, limit);
		bool same =
			digest_is_set(&result.digest) && digest_equal(&result.digest, &memo.result.digest);

		memo = (struct file_memo){
			.stamp = *stamp,
			.result = result,
			.limit = limit,
			.same_since = same ? memo.same_since : stamp->ctime,
			.settled = is_settled(stamp->ctime, copy->checked_at),
		};
		file_memos_put(copier->memos, &memo, cache_has_room(copier->cache));
	}
	copy->result = memo.result;
	copy->same_since = memo.same_since;
	write_watch_note(copier->watch, reply.watch, &query->identity, &memo.result.digest);
}

static void copy_file(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      bool sparing, struct file_copy *copy)
{
	/* What changed under the reading may have been only the file's name. */
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		copy_once(copier, query, limit, sparing, copy);
		if (copy->result.status != CODE_CHANGED)
			break;
	}
	helper_forget(copier->helper);
}

void file_copier_copy(struct file_copier *copier, const struct file_query *query, uint64_t limit,
		      struct file_copy *copy)
{
	copy_file(copier, query, limit, false, copy);
}

void file_copier_copy_ahead(struct file_copier *copier, const struct file_query *query, uint64_t limit,
			    struct file_copy *copy)
{
	copy_file(copier, query, limit, cache_uses_memory(copier->cache), copy);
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

void file_copier_free(struct file_copier *copier)
{
	if (!copier)
		return;
	file_memos_free(copier->memos);
	write_watch_free(copier->watch);
	free(copier);
}
