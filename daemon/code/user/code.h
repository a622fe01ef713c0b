/* Copies what processes map, in the background, and journals what became of it. Thread-safe. */
#pragma once

#include "daemon/code/cache.h"
#include "daemon/code/user/memory-copier.h"
#include "daemon/sideband/live-journal.h"

struct user_code;

int user_code_new(struct live_journal *journal, struct cache *cache, uint64_t object_max,
		  struct user_code **result);
void user_code_free(struct user_code *code);
/* Also trims the cache, in the background. */
void user_code_set_limit(struct user_code *code, uint64_t object_max);

/*
 * Gives the user mappings among these records their code ids, has the files held, and queues them: behind the
 * others, if a scan found them. Waits for no disk.
 */
void user_code_notice(struct user_code *code, struct buffer *records, bool scanned);

/*
 * Puts a mapping that pid had first in the queue, for another try if it has had one. `had` is the image that
 * an earlier try gave, if any.
 */
void user_code_demand(struct user_code *code, const struct journal_map *map, int32_t pid,
		      const struct digest *had);
/* Waits until all that was demanded has its code record, or the deadline. */
void user_code_wait(struct user_code *code, uint64_t deadline);
/*
 * Has the first thread that is free call a function, and waits for that; or not at all, if the deadline comes
 * first. The helper's steps end at the deadline too. For one caller at a time.
 */
void user_code_lend(struct user_code *code, uint64_t deadline,
		    void (*run)(void *context, struct workbench *bench), void *context);
struct write_watch *user_code_writes(struct user_code *code);
/* Raises the priority of copying, and puts off what only a scan asked for, until the matching call with
 * false. */
void user_code_hurry(struct user_code *code, bool hurry);

json_t *user_code_status(struct user_code *code);
