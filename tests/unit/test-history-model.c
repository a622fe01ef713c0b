/* A small random machine writes a journal and keeps its whole state at every step. History must agree. */
#include "tests/unit/journal-builder.h"

enum { STEPS = 160, TIDS = 10, ADDRESSES = 48, CORE_END = 16, CODE_IDS = 5, NEVER = -1, GRACE_STEPS = 10 };

struct thread {
	int pid, exited, named; /* the latter two are steps */
	bool alive;
	char name[COMM_SIZE];
};

struct place {
	int cgroup, ns_tid, recorded; /* the last is a step */
};

struct layout {
	int vouched;
	int map[ADDRESSES], mapped[ADDRESSES]; /* a serial number or 0, and a step */
};

struct machine {
	struct thread threads[TIDS];
	struct place places[TIDS];
	struct layout spaces[TIDS], kernel;
	int text[ADDRESSES]; /* -1 where there is no code */
	int loss_from, loss_until;
};

struct run {
	uint64_t seed;
	int step, serial;
	struct machine now, states[STEPS];
	struct buffer records[STEPS];
};

static uint64_t time_of(int step)
{
	return (step + 1) * (NSEC_PER_SEC / GRACE_STEPS);
}

static int pick(struct run *run, int limit)
{
	return (int)random_below(&run->seed, limit);
}

static bool has_threads(const struct machine *machine, int pid, int step, int grace)
{
	for (int tid = 1; tid < TIDS; tid++) {
		const struct thread *thread = &machine->threads[tid];

		if (thread->pid == pid && (thread->alive || step - thread->exited < grace))
			return true;
	}
	return false;
}

static void name_thread(struct run *run, enum journal_type type, int pid, int tid)
{
	struct thread *thread = &run->now.threads[tid];

	*thread = (struct thread){.pid = pid, .alive = true, .named = run->step};
	snprintf(thread->name, sizeof(thread->name), "n%d", ++run->serial);
	add_task(&run->records[run->step], type, time_of(run->step), pid, tid, thread->name);
}

static void end_thread(struct run *run, int tid, bool recorded)
{
	struct thread *thread = &run->now.threads[tid];

	thread->alive = false;
	thread->exited = run->step;
	if (recorded)
		add_task(&run->records[run->step], JOURNAL_EXIT, time_of(run->step), thread->pid, tid, "");
}

/* Only what is not a plain fork names the cgroup, as with the recorder. */
static void place_thread(struct run *run, enum membership_change change, int tid, int cgroup, bool named)
{
	struct buffer *records = &run->records[run->step];
	struct place *place = &run->now.places[tid];
	char path[16];

	snprintf(path, sizeof(path), "/%d", cgroup);
	if (named)
		add_cgroup(records, time_of(run->step), cgroup, path);
	add_membership(records, change, time_of(run->step), run->now.threads[tid].pid, tid, cgroup)->ns_tid =
		place->ns_tid;
	place->cgroup = cgroup;
	place->recorded = run->step;
}

static void move_process(struct run *run, int pid)
{
	place_thread(run, MEMBERSHIP_PROCESS, pid, ++run->serial, true);
	for (int tid = 1; tid < TIDS; tid++)
		if (run->now.threads[tid].pid == pid)
			run->now.places[tid].cgroup = run->serial;
}

static void exec_process(struct run *run, int pid, int caller)
{
	for (int tid = 1; tid < TIDS; tid++)
		if (run->now.threads[tid].pid == pid && run->now.threads[tid].alive)
			end_thread(run, tid, pick(run, 2));
	name_thread(run, JOURNAL_EXEC, pid, pid);
	if (caller != pid)
		place_thread(run, MEMBERSHIP_THREAD, pid, run->now.places[caller].cgroup, true);
	run->now.spaces[pid] = (struct layout){.vouched = run->step};
}

static void fork_thread(struct run *run, int parent_tid, int tid, bool new_process)
{
	struct machine *now = &run->now;
	struct thread child = now->threads[parent_tid];
	int parent = child.pid;

	if (now->threads[tid].alive || has_threads(now, tid, run->step, 0))
		return;
	if (child.named < now->loss_from)
		child.name[0] = 0;
	child.pid = new_process ? tid : parent;
	child.named = run->step;
	now->threads[tid] = child;
	if (new_process)
		now->spaces[tid] = now->spaces[parent];
	add_fork(&run->records[run->step], time_of(run->step), child.pid, tid, parent)->parent_tid =
		parent_tid;

	bool into_cgroup = !pick(run, 4);

	now->places[tid].ns_tid = ++run->serial;
	place_thread(run, MEMBERSHIP_FORK, tid, into_cgroup ? run->serial : now->places[parent_tid].cgroup,
		     into_cgroup);
}

static void change_layout(struct run *run, int pid, struct layout *layout, int low)
{
	int start = low + pick(run, ADDRESSES - low), size = 1 + pick(run, 14);
	int serial = pick(run, 5) ? ++run->serial : 0;
	struct journal_map *map;

	size = MIN(size, ADDRESSES - start);
	map = add_map(&run->records[run->step], time_of(run->step), pid,
		      pid == KERNEL_PID ? MAP_KIND_MODULE : MAP_KIND_FILE, start, size, "code");
	map->header.type = serial ? JOURNAL_MAP : JOURNAL_UNMAP;
	map->inode = serial;
	map->code_id = 1 + serial % CODE_IDS;
	for (int i = start; i < start + size; i++) {
		layout->map[i] = serial;
		layout->mapped[i] = run->step;
		if (pid == KERNEL_PID)
			run->now.text[i] = pick(run, 256);
	}
}

static void poke_text(struct run *run)
{
	int start = pick(run, ADDRESSES), limit = 1 + pick(run, 20), size = 0, *text = &run->now.text[start];
	bool was_code = text[0] >= 0, is_code = !was_code || start < CORE_END || pick(run, 4);
	uint8_t bytes[2 * ADDRESSES], *new_bytes;

	while (size < limit && start + size < ADDRESSES && (text[size] >= 0) == was_code)
		size++;
	new_bytes = was_code ? bytes + size : bytes;
	for (int i = 0; i < size; i++) {
		bytes[i] = text[i];
		text[i] = is_code ? pick(run, 256) : -1;
		new_bytes[i] = text[i];
	}
	add_poke(&run->records[run->step], time_of(run->step), start, was_code ? size : 0, is_code ? size : 0,
		 bytes);
}

static void act(struct run *run)
{
	int tid = 1 + pick(run, TIDS - 1), pid = run->now.threads[tid].pid, action = pick(run, 24);

	if (!run->now.threads[tid].alive)
		return;
	if (action < 6)
		fork_thread(run, tid, 1 + pick(run, TIDS - 1), action < 4);
	else if (action < 9 && tid != 1)
		end_thread(run, tid, true);
	else if (action == 9)
		exec_process(run, pid, tid);
	else if (action == 10)
		name_thread(run, JOURNAL_COMM, pid, tid);
	else if (action == 11)
		move_process(run, pid);
	else if (action == 12)
		place_thread(run, MEMBERSHIP_THREAD, tid, ++run->serial, true);
	else
		change_layout(run, pid, &run->now.spaces[pid], 0);
}

/* It misses some address spaces. */
static void rescan(struct run *run)
{
	for (int pid = 1; pid < TIDS; pid++) {
		struct thread *leader = &run->now.threads[pid];
		bool leader_alive = leader->alive;

		if (!has_threads(&run->now, pid, run->step, 0) || !pick(run, 4))
			continue;
		name_thread(run, JOURNAL_PROCESS, pid, pid);
		run->now.spaces[pid] = (struct layout){.vouched = run->step};
		if (!leader_alive)
			end_thread(run, pid, true);
	}
	for (int tid = 1; tid < TIDS; tid++)
		if (run->now.threads[tid].alive) {
			name_thread(run, JOURNAL_COMM, run->now.threads[tid].pid, tid);
			place_thread(run, MEMBERSHIP_THREAD, tid, run->now.places[tid].cgroup, true);
		}
}

static void take_step(struct run *run, bool lossy)
{
	struct machine *now = &run->now;
	struct buffer *records = &run->records[run->step];

	if (lossy && run->step >= now->loss_until && run->step < STEPS - 8 && !pick(run, 50)) {
		now->loss_from = run->step;
		now->loss_until = run->step + 1 + pick(run, 4);
		add_span(records, JOURNAL_LOST, time_of(now->loss_from), TIME_NEVER, -1);
		add_span(records, JOURNAL_LOST, time_of(now->loss_from), time_of(now->loss_until), -1);
	}
	for (int i = pick(run, 10); i > 0; i--)
		act(run);
	if (run->step == now->loss_until - 1)
		rescan(run);
	if (pick(run, 3))
		poke_text(run);
	else
		change_layout(run, KERNEL_PID, &now->kernel, CORE_END);
	run->states[run->step] = *now;
}

static void simulate(struct run *run, bool lossy, struct buffer *journal)
{
	struct journal_map *core = add_map(journal, 0, KERNEL_PID, MAP_KIND_KERNEL, 0, CORE_END, "kernel");

	core->inode = ++run->serial;
	core->code_id = 1 + run->serial % CODE_IDS;
	for (int i = 0; i < CORE_END; i++)
		run->now.kernel.map[i] = run->serial;
	run->now.loss_from = run->now.loss_until = NEVER;
	name_thread(run, JOURNAL_PROCESS, 1, 1);
	place_thread(run, MEMBERSHIP_THREAD, 1, ++run->serial, true);
	for (run->step = 0; run->step < STEPS; run->step++)
		take_step(run, lossy);
	for (int id = 1; id <= CODE_IDS; id++)
		add_code(journal, 0, id, CODE_NOT_COPIED);
	/* Out of order, as records of several CPUs are. */
	for (int step = 0; step < STEPS; step++) {
		assert_int_equal(
			buffer_append(journal, run->records[step ^ 3].data, run->records[step ^ 3].size), 0);
		buffer_done(&run->records[step ^ 3]);
	}
	for (int id = 1; id <= CODE_IDS; id++)
		add_code(journal, 0, id, CODE_COPIED);
}

struct answer {
	int map;
	enum doubt doubt;
};

static struct answer expect(const struct run *run, int pid, int address, int step)
{
	const struct machine *machine = &run->states[step];
	const struct layout *layout = pid == KERNEL_PID ? &machine->kernel : &machine->spaces[pid];
	enum doubt pokes = step < run->now.loss_until ? DOUBT_LOST_POKES : DOUBT_NONE;
	int map = layout->map[address], vouched = layout->vouched;

	if (pid == KERNEL_PID && address < CORE_END)
		return (struct answer){map, pokes};
	if (pid == KERNEL_PID)
		vouched = map ? layout->mapped[address] : NEVER;
	if (step < machine->loss_until || vouched < machine->loss_from)
		return (struct answer){0, DOUBT_LOST_RECORDS};
	return (struct answer){map, pid == KERNEL_PID && map ? pokes : DOUBT_NONE};
}

static bool within(struct time_span span, int step)
{
	return span.from <= time_of(step) && time_of(step) < span.until;
}

/* The whole region must give the same answer, wherever the model has one. */
static void check_region(const struct run *run, int pid, const struct region *region)
{
	for (int step = 0; step < STEPS; step++) {
		if (!within(region->span, step) ||
		    (pid != KERNEL_PID && !has_threads(&run->states[step], pid, step, 0)))
			continue;
		for (int address = region->start; address < (int)MIN(region->end, ADDRESSES); address++) {
			struct answer answer = expect(run, pid, address, step);

			assert_int_equal(region->mapping ? region->mapping->map->inode : 0, answer.map);
			assert_int_equal(region->doubt, answer.doubt);
		}
	}
}

static void check_text(const struct run *run, const struct history *history, const struct region *region,
		       int step)
{
	int start = region->start, size = region->end - start;
	int copied = start < CORE_END ? STEPS - 1 : run->states[step].kernel.mapped[start];
	struct time_span span = region->span;
	uint8_t bytes[ADDRESSES];
	bool known[ADDRESSES];

	for (int i = 0; i < size; i++) {
		bytes[i] = run->states[copied].text[start + i];
		known[i] = run->states[copied].text[start + i] >= 0;
	}
	history_patch(history, region->mapping, time_of(step), start, bytes, known, size, &span);
	assert_true(within(span, step));
	for (int other = 0; other < STEPS; other++)
		for (int i = 0; i < size && within(span, other); i++)
			assert_int_equal(known[i] ? bytes[i] : -1, run->states[other].text[start + i]);
}

static void check_address(struct run *run, const struct history *history, int pid, int step)
{
	const struct layout *layout =
		pid == KERNEL_PID ? &run->states[step].kernel : &run->states[step].spaces[pid];
	uint64_t address = pick(run, ADDRESSES);
	struct answer answer = expect(run, pid, address, step);
	struct region region;

	history_find(history, pid, address, time_of(step), &region);
	assert_true(region.start <= address && address < region.end && within(region.span, step));
	assert_int_equal(region.mapping ? region.mapping->map->inode : 0, answer.map);
	check_region(run, pid, &region);
	if (!region.mapping)
		return;
	assert_int_equal(region.mapping->code->id, 1 + answer.map % CODE_IDS);
	assert_int_equal(region.mapping->code->status, CODE_COPIED);
	assert_true(!region.start || layout->map[region.start - 1] != answer.map);
	assert_true(region.end == ADDRESSES || layout->map[region.end] != answer.map);
	if (pid == KERNEL_PID)
		check_text(run, history, &region, step);
}

static void check_name(const struct run *run, const struct history *history, int tid, int step)
{
	const struct machine *machine = &run->states[step];
	const struct thread *thread = &machine->threads[tid];
	bool known = step >= machine->loss_until && thread->named >= machine->loss_from;
	struct time_span span;
	const char *name = history_comm(history, tid, time_of(step), &span);

	assert_string_equal(name ? name : "", known ? thread->name : "");
	assert_true(within(span, step));
}

static void check_membership(const struct run *run, const struct history *history, int tid, int step)
{
	struct time_span span;
	struct membership found = history_membership(history, tid, time_of(step), &span);

	assert_true(within(span, step));
	for (int other = 0; other < STEPS; other++) {
		const struct machine *machine = &run->states[other];
		struct place place = machine->places[tid];

		if (!within(span, other) || !machine->threads[tid].alive)
			continue;
		if (other < machine->loss_until || place.recorded < machine->loss_from)
			place = (struct place){0};
		assert_int_equal(found.cgroup_id, place.cgroup);
		assert_int_equal(found.cgroup ? strtol(found.cgroup + 1, NULL, 10) : 0, place.cgroup);
		assert_int_equal(found.ns_tid, place.ns_tid);
	}
}

static void check_from(struct run *run, const struct buffer *journal, int since)
{
	CLEANUP(history_freep) struct history *history = history_of(journal);

	for (int step = since; step < STEPS; step++) {
		const struct machine *machine = &run->states[step];

		check_address(run, history, KERNEL_PID, step);
		for (int tid = 1; tid < TIDS; tid++) {
			const struct thread *thread = &machine->threads[tid];

			if (has_threads(machine, tid, step, 0))
				check_address(run, history, tid, step);
			if (thread->pid && (thread->alive || step - thread->exited <= GRACE_STEPS))
				check_name(run, history, tid, step);
			if (thread->alive)
				check_membership(run, history, tid, step);
		}
	}
}

/* Before the horizon an answer may be missing, but one that is given is right for all of its span. */
static int check_before(struct run *run, const struct buffer *journal, int since)
{
	CLEANUP(history_freep) struct history *history = history_of(journal);
	int answers = 0;

	for (int step = 0; step < since; step++) {
		for (int tid = 1; tid < TIDS; tid++) {
			struct region region;

			if (!run->states[step].threads[tid].alive)
				continue;
			if (history_comm(history, tid, time_of(step), NULL))
				check_name(run, history, tid, step);
			if (history_membership(history, tid, time_of(step), NULL).cgroup_id)
				check_membership(run, history, tid, step);
			history_find(history, run->states[step].threads[tid].pid, pick(run, ADDRESSES),
				     time_of(step), &region);
			assert_true(within(region.span, step) && (region.mapping || region.doubt));
			if (region.mapping)
				check_region(run, run->states[step].threads[tid].pid, &region);
			answers += region.mapping != NULL;
		}
	}
	return answers;
}

TEST(answers_agree_with_the_machine_before_and_after_each_compaction)
{
	int lasting = 0;

	for (uint64_t seed = 1; seed <= 80; seed++) {
		CLEANUP(freep) struct run *run = calloc(1, sizeof(*run));
		CLEANUP(buffer_done) struct buffer journal = {0};

		assert_non_null(run);
		run->seed = seed;
		simulate(run, seed % 2, &journal);
		check_from(run, &journal, 0);
		for (int since = pick(run, 60); since < STEPS; since += pick(run, 50)) {
			compact_journal(&journal, time_of(since));
			check_from(run, &journal, since);
			lasting += check_before(run, &journal, since);
		}
	}
	assert_true(lasting > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answers_agree_with_the_machine_before_and_after_each_compaction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
