/* Writes journals for tests. A pointer that one of these returns holds until the journal grows. */
#pragma once

#include "tests/unit/test.h"

#include "common/format/journal/history-rewrite.h"

static inline void *add_record(struct buffer *journal, const void *fixed, size_t fixed_size, const void *tail,
			       size_t tail_size)
{
	size_t offset = journal->size;

	assert_int_equal(journal_append(journal, fixed, fixed_size, tail, tail_size), 0);
	return journal->data + offset;
}

static inline void add_horizon(struct buffer *journal, uint64_t time)
{
	struct journal_header horizon = {.type = JOURNAL_HORIZON, .time = time};

	add_record(journal, &horizon, sizeof(horizon), NULL, 0);
}

static inline struct journal_task *add_task(struct buffer *journal, enum journal_type type, uint64_t time,
					    int32_t pid, int32_t tid, const char *comm)
{
	struct journal_task task = {.header = {.type = type, .time = time}, .pid = pid, .tid = tid};

	snprintf(task.comm, sizeof(task.comm), "%s", comm);
	return add_record(journal, &task, sizeof(task), NULL, 0);
}

/* By the parent's leader. It starts a thread if pid is the parent. */
static inline struct journal_task *add_fork(struct buffer *journal, uint64_t time, int32_t pid, int32_t tid,
					    int32_t parent)
{
	struct journal_task *task = add_task(journal, JOURNAL_FORK, time, pid, tid, "");

	task->parent_pid = task->parent_tid = parent;
	return task;
}

static inline struct journal_map *add_map(struct buffer *journal, uint64_t time, int32_t pid,
					  enum map_kind kind, uint64_t start, uint64_t size, const char *name)
{
	struct journal_map map = {
		.header = {.type = JOURNAL_MAP, .time = time},
		.pid = pid,
		.kind = kind,
		.start = start,
		.size = size,
	};

	return add_record(journal, &map, sizeof(map), name, strlen(name) + 1);
}

static inline void add_unmap(struct buffer *journal, uint64_t time, int32_t pid, uint64_t start,
			     uint64_t size)
{
	add_map(journal, time, pid, 0, start, size, "")->header.type = JOURNAL_UNMAP;
}

static inline struct journal_code *add_code(struct buffer *journal, uint64_t time, uint64_t id,
					    enum code_status status)
{
	struct journal_code code = {
		.header = {.type = JOURNAL_CODE, .time = time}, .id = id, .status = status};

	return add_record(journal, &code, sizeof(code), NULL, 0);
}

/* `bytes` holds the old ones, then the new. */
static inline void add_poke(struct buffer *journal, uint64_t time, uint64_t address, uint16_t old_size,
			    uint16_t new_size, const void *bytes)
{
	struct journal_poke poke = {
		.header = {.type = JOURNAL_POKE, .time = time},
		.address = address,
		.old_size = old_size,
		.new_size = new_size,
	};

	add_record(journal, &poke, sizeof(poke), bytes, (size_t)old_size + new_size);
}

static inline void add_span(struct buffer *journal, enum journal_type type, uint64_t from, uint64_t until,
			    int32_t cpu)
{
	struct journal_span span = {.header = {.type = type, .time = from}, .until = until, .cpu = cpu};

	add_record(journal, &span, sizeof(span), NULL, 0);
}

static inline void add_cgroup(struct buffer *journal, uint64_t time, uint64_t id, const char *path)
{
	struct journal_cgroup cgroup = {.header = {.type = JOURNAL_CGROUP, .time = time}, .id = id};

	add_record(journal, &cgroup, sizeof(cgroup), path, strlen(path) + 1);
}

/* Of a thread in the first pid namespace. */
static inline struct journal_membership *add_membership(struct buffer *journal, enum membership_change change,
							uint64_t time, int32_t pid, int32_t tid,
							uint64_t cgroup_id)
{
	struct journal_membership record = {
		{.type = JOURNAL_MEMBERSHIP, .time = time}, pid, tid, pid, tid, cgroup_id, .change = change};

	return add_record(journal, &record, sizeof(record), NULL, 0);
}

static inline struct history *history_of(const struct buffer *journal)
{
	struct history *history = NULL;

	assert_int_equal(history_new(journal->data, journal->size, &history), 0);
	assert_false(history_damaged(history));
	return history;
}

/* Replaces a journal by its compacted form. */
static inline void compact_journal(struct buffer *journal, uint64_t since)
{
	struct history *history = history_of(journal);
	struct buffer compacted = {0}, expected = {0};

	assert_int_equal(history_compact(history, since, &expected), 0);
	history_free(history);
	assert_int_equal(history_new_for_compaction(journal->data, journal->size, &history), 0);
	assert_int_equal(history_compact(history, since, &compacted), 0);
	history_free(history);
	assert_int_equal(compacted.size, expected.size);
	assert_memory_equal(compacted.data, expected.data, expected.size);
	buffer_done(&expected);
	buffer_done(journal);
	*journal = compacted;
}

/* Replaces a journal by one that has its maps in bundles. */
static inline void share_journal(struct buffer *journal, uint64_t settled)
{
	struct history *history = history_of(journal);
	struct buffer shared = {0};

	assert_int_equal(history_share(history, 0, settled, &shared), 1);
	history_free(history);
	buffer_done(journal);
	*journal = shared;
}

static inline size_t count_records(const struct buffer *journal, enum journal_type type)
{
	const struct journal_header *record;
	size_t offset = 0, count = 0;

	while (journal_next(journal->data, journal->size, &offset, &record) > 0)
		count += record->type == type;
	return count;
}
