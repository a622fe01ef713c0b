/*
 * Random servers write journals, which are then thinned, shared, shed and compacted in a random order. The
 * replay of the untouched journal, which test-history-model checks, says what is true.
 */
#include "tests/unit/journal-builder.h"

#include "common/format/journal/history-rewrite.h"

enum { PAGE = 4096, PAGES = 400, PIDS = 12, STEPS = 1500, PROGRAMS = 3, LIBRARIES = 40, LOOKS = 1500 };
#define STEP (10 * NSEC_PER_MSEC)

struct server {
	uint64_t seed, last_code_id;
	uint64_t time;
	bool alive[PIDS];
	struct buffer journal;
};

static uint64_t pick(struct server *server, uint64_t limit)
{
	return random_below(&server->seed, limit);
}

/* Each map has a code id of its own, as when every process has its files checked anew. */
static void map_object(struct server *server, int32_t pid, uint64_t page, uint64_t object)
{
	bool anonymous = object % 7 == 6;
	char name[32];

	snprintf(name, sizeof(name), "/lib/%d.so", (int)object);

	struct journal_map *map =
		add_map(&server->journal, server->time, pid, anonymous ? MAP_KIND_ANONYMOUS : MAP_KIND_FILE,
			page * PAGE, (1 + object % 3) * PAGE, name);

	map->inode = 1 + object;
	map->offset = anonymous ? map->start : object * PAGE;
	map->flags = anonymous ? MAP_FLAG_MUTABLE : 0;
	map->code_id = anonymous ? 0 : ++server->last_code_id;
	if (!anonymous && pick(server, 20))
		add_code(&server->journal, server->time, server->last_code_id, CODE_COPIED)->digest[0] =
			1 + object + 100 * !pick(server, 30);
}

static void fork_process(struct server *server, int32_t parent)
{
	int32_t pid = 1 + (int32_t)pick(server, PIDS - 1);

	if (server->alive[pid])
		return;
	add_fork(&server->journal, server->time, pid, pid, parent);
	server->alive[pid] = true;
}

static void load_program(struct server *server, int32_t pid, enum journal_type type)
{
	uint64_t program = pick(server, PROGRAMS), page = pick(server, PAGES / 2);

	add_task(&server->journal, type, server->time, pid, pid, program ? "server" : "tool");
	for (uint64_t i = 0; i < (program ? LIBRARIES : 3); i++) {
		server->time += type == JOURNAL_EXEC ? pick(server, 2) : 0;
		if (pick(server, 50))
			map_object(server, pid, page + 4 * i, program + i);
		if (type == JOURNAL_EXEC && !pick(server, 60))
			fork_process(server, pid);
	}
}

static void act(struct server *server)
{
	int32_t pid = 1 + (int32_t)pick(server, PIDS - 1), thread = 100 + 10 * pid + (int32_t)pick(server, 3);
	uint64_t action = pick(server, 100);

	/* The first process churns, and the others seldom map anything. */
	map_object(server, 1, pick(server, 30) ? pick(server, 20) : pick(server, PAGES),
		   pick(server, LIBRARIES));
	if (!server->alive[pid])
		return;
	if (action < 4) {
		fork_process(server, pid);
	} else if (action < 7 && pid != 1) {
		load_program(server, pid, action == 4 ? JOURNAL_PROCESS : JOURNAL_EXEC);
	} else if (action < 9 && pid != 1) {
		add_task(&server->journal, JOURNAL_EXIT, server->time, pid, pid, "");
		server->alive[pid] = false;
	} else if (action < 20) {
		map_object(server, pid, pick(server, PAGES), pick(server, LIBRARIES));
	} else if (action < 24 && pid == 1) {
		add_task(&server->journal, JOURNAL_COMM, server->time, pid, thread,
			 action % 2 ? "odd" : "even");
	}
}

static void run_server(struct server *server)
{
	server->time = STEP;
	server->alive[1] = true;
	load_program(server, 1, JOURNAL_PROCESS);
	for (int step = 2; step < STEPS; step++) {
		server->time = step * STEP;
		act(server);
	}
}

static bool same_mapping(const struct mapping *a, const struct mapping *b)
{
	return a && b && a->map->start == b->map->start && a->map->size == b->map->size &&
	       a->map->offset == b->map->offset && a->map->inode == b->map->inode &&
	       a->map->kind == b->map->kind && streq(a->map->name, b->map->name) && !a->code == !b->code &&
	       (a->code ? a->code->digest[0] == b->code->digest[0] : a->map->code_id == b->map->code_id);
}

struct comparison {
	const struct history *truth, *made;
	int32_t pid;
	uint64_t time;
	bool admitted;
};

static int note_omission(void *context, int32_t pid, struct time_span span)
{
	struct comparison *c = context;

	c->admitted |= pid == c->pid && span.from <= c->time && c->time < span.until;
	return 0;
}

/* The mapping that is the first at this address from the time on, in the same address space. */
static const struct mapping *next_mapping(const struct comparison *c, uint64_t address)
{
	uint64_t end = history_life(c->truth, c->pid, c->time).until;
	struct region region = {.span.until = c->time};

	while (!region.mapping && region.span.until < end)
		history_find(c->truth, c->pid, address, region.span.until, &region);
	return region.mapping;
}

static void compare_at(struct comparison *c, uint64_t address, const struct region *found)
{
	struct region truth;

	history_find(c->truth, c->pid, address, c->time, &truth);
	if (found->mapping) {
		assert_int_equal(found->doubt, DOUBT_NONE);
		assert_true(same_mapping(found->mapping, next_mapping(c, address)));
	} else if (truth.mapping) {
		c->admitted = c->time < history_horizon(c->made);
		history_omissions(c->made, note_omission, c);
		assert_true(c->admitted && found->doubt != DOUBT_NONE);
	}
}

/* A process that has exited is forgotten a second later, so only the living are asked about. */
static bool lives(const struct buffer *journal, int32_t pid, struct time_span span)
{
	const struct journal_header *record;
	bool alive = false;

	for (size_t at = 0; journal_next(journal->data, journal->size, &at, &record) > 0;) {
		const struct journal_task *task = (const void *)record;

		if (record->type > JOURNAL_EXIT || task->tid != pid || record->time > span.until)
			continue;
		if (record->time > span.from)
			return false;
		alive = record->type != JOURNAL_EXIT;
	}
	return alive;
}

static int find_given(void *context, const struct mapping *mapping)
{
	return mapping == context;
}

static void look(struct server *server, struct comparison c, const uint64_t *ends)
{
	uint64_t address = pick(server, PAGES * PAGE), time = c.time;
	struct region found;

	history_find(c.made, c.pid, address, time, &found);
	assert_true(found.start <= address && address < found.end);
	assert_true(found.span.from <= time && time < found.span.until);
	if (found.mapping)
		assert_true(history_mappings(c.made, c.pid, (struct time_span){time, time + 1}, find_given,
					     (void *)found.mapping));
	/* The answer must hold in the corners of its region too. */
	compare_at(&c, address, &found);
	c.time = MAX(found.span.from, ends[0]);
	compare_at(&c, found.start, &found);
	c.time = MIN(found.span.until - 1, ends[1]);
	compare_at(&c, MIN(found.end - 1, (uint64_t)PAGES * PAGE), &found);
}

static void compare(struct server *server, const struct history *truth, const struct buffer *journal)
{
	CLEANUP(history_freep) struct history *made = history_of(journal);

	for (int i = 0; i < LOOKS / 50; i++) {
		struct comparison c = {truth, made, 1 + (int32_t)pick(server, PIDS - 1),
				       pick(server, STEPS) * STEP, false};
		const uint64_t ends[] = {saturating_sub(c.time, 20 * STEP), c.time + 20 * STEP};
		int32_t thread = 110 + (int32_t)pick(server, 3);
		const char *name = history_comm(made, thread, c.time, NULL);

		if (name)
			assert_string_equal(name, history_comm(truth, thread, c.time, NULL));
		if (!lives(&server->journal, c.pid, (struct time_span){ends[0], ends[1]}))
			continue;
		name = history_comm(made, c.pid, c.time, NULL);
		if (name || c.time >= history_horizon(made))
			assert_string_equal(name, history_comm(truth, c.pid, c.time, NULL));
		for (int j = 0; j < 50; j++)
			look(server, c, ends);
	}
}

enum rewrite { THIN, SHARE, SHED, COMPACT, REWRITES };

static int rewrite(struct server *server, enum rewrite how, uint64_t settled, struct buffer *journal)
{
	CLEANUP(history_freep) struct history *history = NULL;
	struct buffer made = {0};
	int r;

	assert_int_equal(history_new_for_compaction(journal->data, journal->size, &history), 0);
	if (how == THIN)
		r = history_thin(history, settled, &made);
	else if (how == SHARE)
		r = history_share(history, 0, settled, &made);
	else if (how == SHED)
		r = history_shed(history, pick(server, 20000), pick(server, 2) * pick(server, 20000), settled,
				 &made);
	else
		r = history_compact(history, settled / 2, &made) == 0;
	assert_in_range(r, 0, 1);
	if (r) {
		buffer_done(journal);
		*journal = made;
	}
	return r;
}

TEST(every_answer_stays_or_is_admitted_to_be_unknown)
{
	int done[REWRITES] = {0};

	for (uint64_t seed = 1; seed <= 40; seed++) {
		struct server server = {.seed = seed};
		CLEANUP(buffer_done) struct buffer journal = {0};

		run_server(&server);

		struct history *truth = history_of(&server.journal);

		assert_int_equal(buffer_append(&journal, server.journal.data, server.journal.size), 0);
		for (uint64_t step = 0; step < STEPS; step += pick(&server, STEPS / 5)) {
			enum rewrite how = pick(&server, REWRITES);

			how = how == SHED && seed % 4 ? SHARE : how;
			done[how] += rewrite(&server, how, step * STEP + pick(&server, 20), &journal);
			compare(&server, truth, &journal);
		}
		history_free(truth);
		buffer_done(&server.journal);
	}
	for (enum rewrite how = 0; how < REWRITES; how++)
		assert_true(done[how] >= 10);
}

static int touch(void *context UNUSED, const struct mapping *mapping)
{
	assert_true(mapping->map->header.type == JOURNAL_MAP &&
		    strlen(mapping->map->name) < mapping->map->header.size);
	return 0;
}

TEST(altered_bundles_stay_within_bounds)
{
	static const uint64_t values[] = {0, 1, 2, 7, 257, PAGE, UINT32_MAX, UINT64_MAX - PAGE, UINT64_MAX};
	struct server server = {.seed = 1, .time = 1};

	for (int32_t pid = 1; pid <= 2; pid++) {
		add_task(&server.journal, JOURNAL_EXEC, 1, pid, pid, "server");
		for (uint64_t i = 0; i < 3; i++)
			map_object(&server, pid, pid + 4 * i, 5 + i);
	}
	assert_true(rewrite(&server, SHARE, 2, &server.journal));
	for (int round = 0; round < 10000; round++) {
		CLEANUP(buffer_done) struct buffer journal = {0};
		struct history *history = NULL;
		uint64_t address = pick(&server, 16 * PAGE);
		struct region region;

		assert_int_equal(buffer_append(&journal, server.journal.data, server.journal.size), 0);
		for (int i = 0; i < 2; i++)
			memcpy(journal.data + pick(&server, journal.size / 4 - 1) * 4,
			       &values[pick(&server, ARRAY_SIZE(values))], 4 << pick(&server, 2));
		assert_int_equal(history_new(journal.data, journal.size, &history), 0);
		history_find(history, 1, address, 5, &region);
		assert_true(region.start <= address && address < region.end);
		assert_int_equal(history_mappings(history, 1, (struct time_span){0, TIME_NEVER}, touch, NULL),
				 0);
		history_free(history);
		if (rewrite(&server, pick(&server, REWRITES), 10, &journal))
			history_free(history_of(&journal));
	}
	buffer_done(&server.journal);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_answer_stays_or_is_admitted_to_be_unknown),
		cmocka_unit_test(altered_bundles_stay_within_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
