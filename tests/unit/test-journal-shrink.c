/* What a full journal gives up, for the kinds of server that fill one. */
#include "tests/unit/journal-builder.h"

#include "daemon/sideband/journal-shrink.h"

enum { PAGE = 4096, LIBRARIES = 200, PROCESSES = 600, BYSTANDER = 7, CHURNER = 8, FIRST_WORKER = 100 };
/* For each process, as much as the default journal has with 10,000. */
#define CAPACITY (8 * MIB / 10000 * PROCESSES)
#define BASE 0x7f0000000000ULL

struct machine {
	struct buffer journal;
	uint64_t time, seed, last_code_id;
	bool shed;
};

static void machine_done(struct machine *machine)
{
	buffer_done(&machine->journal);
}

#define MACHINE(name) CLEANUP(machine_done) struct machine name = {.time = NSEC_PER_SEC, .seed = 1}

static uint64_t tick(struct machine *machine)
{
	struct shrunk_journal shrunk = {0};

	if (machine->journal.size > CAPACITY / 16 * 15) {
		assert_int_equal(journal_shrink(machine->journal.data, machine->journal.size, CAPACITY,
						machine->time, &shrunk),
				 0);
		assert_true(shrunk.records.size <= CAPACITY / 8 * 7);
		buffer_done(&machine->journal);
		machine->journal = shrunk.records;
		machine->shed |= shrunk.shed;
	}
	return machine->time += 100 * NSEC_PER_USEC;
}

static void start(struct machine *machine, enum journal_type type, int32_t pid)
{
	add_task(&machine->journal, type, tick(machine), pid, pid, "program");
	add_membership(&machine->journal, MEMBERSHIP_THREAD, machine->time, pid, pid, 1);
}

static void map_library(struct machine *machine, int32_t pid, uint64_t address, int library)
{
	char name[64];

	snprintf(name, sizeof(name), "/usr/lib/x86_64-linux-gnu/lib%d.so", library);

	struct journal_map *map =
		add_map(&machine->journal, tick(machine), pid, MAP_KIND_FILE, address, PAGE, name);

	map->inode = 1 + library;
	map->code_id = ++machine->last_code_id;
	add_code(&machine->journal, machine->time, machine->last_code_id, CODE_COPIED)->digest[0] =
		1 + library;
}

static void map_generated(struct machine *machine, int32_t pid, uint64_t page)
{
	add_map(&machine->journal, tick(machine), pid, MAP_KIND_ANONYMOUS, page * PAGE, PAGE, "//anon")
		->flags = MAP_FLAG_MUTABLE;
}

/* The library, or -1. */
static int library_at(const struct history *history, int32_t pid, uint64_t address, uint64_t time)
{
	struct region region;

	history_find(history, pid, address, time, &region);
	if (!region.mapping)
		return -1;
	assert_int_equal(region.mapping->code->digest[0], region.mapping->map->inode);
	return (int)region.mapping->map->inode - 1;
}

static int count_omission(void *context, int32_t pid, struct time_span span UNUSED)
{
	assert_true(pid == CHURNER || pid >= FIRST_WORKER);
	++*(int *)context;
	return 0;
}

static int count_omissions(const struct history *history)
{
	int count = 0;

	history_omissions(history, count_omission, &count);
	return count;
}

static uint64_t address_of(int worker, int library)
{
	return BASE + (uint64_t)worker * 977 * PAGE - (uint64_t)library * 5 * PAGE;
}

/* `together` of them load their libraries side by side. */
static void check_workers(int together)
{
	MACHINE(machine);

	for (int first = 0; first < PROCESSES; first += together) {
		for (int i = first; i < first + together; i++)
			start(&machine, JOURNAL_EXEC, FIRST_WORKER + i);
		for (int library = 0; library < LIBRARIES; library++)
			for (int i = first; i < first + together; i++)
				map_library(&machine, FIRST_WORKER + i, address_of(i, library), library);
	}

	CLEANUP(history_freep) struct history *history = history_of(&machine.journal);

	assert_true(!machine.shed && !history_horizon(history) && !count_omissions(history));
	for (int i = 0; i < PROCESSES; i += 7)
		for (int library = 0; library < LIBRARIES; library++)
			assert_int_equal(
				library_at(history, FIRST_WORKER + i, address_of(i, library), machine.time),
				library);
}

TEST(processes_of_one_program_lose_nothing_whatever_their_addresses)
{
	check_workers(1);
	check_workers(PROCESSES);
}

/* It runs and exits. Returns a time at which it ran. */
static uint64_t run_bystander(struct machine *machine)
{
	start(machine, JOURNAL_EXEC, BYSTANDER);
	map_library(machine, BYSTANDER, BASE, 1);
	add_task(&machine->journal, JOURNAL_EXIT, tick(machine), BYSTANDER, BYSTANDER, "");
	return machine->time - 1;
}

static void check_churn(uint64_t pages, bool sheds)
{
	MACHINE(machine);
	uint64_t early = run_bystander(&machine), page = 0;
	struct region region;

	start(&machine, JOURNAL_EXEC, CHURNER);
	map_library(&machine, CHURNER, BASE, 2);
	for (int i = 0; i < 50000; i++)
		map_generated(&machine, CHURNER, page = 2 * random_below(&machine.seed, pages));

	CLEANUP(history_freep) struct history *history = history_of(&machine.journal);

	assert_int_equal(library_at(history, BYSTANDER, BASE, early), 1);
	assert_int_equal(library_at(history, CHURNER, BASE, early + NSEC_PER_SEC), 2);
	assert_true(machine.shed == sheds && count_omissions(history) == 1);
	history_find(history, CHURNER, page * PAGE, machine.time, &region);
	assert_int_equal(region.mapping->map->header.time, machine.time);
}

TEST(a_churner_pays_with_its_own_past_and_a_hog_with_its_generated_code)
{
	check_churn(100, false);
	check_churn(20000, true);
}

TEST(a_storm_of_short_processes_leaves_the_living_their_past)
{
	MACHINE(machine);

	start(&machine, JOURNAL_EXEC, CHURNER);
	map_library(&machine, CHURNER, BASE, 2);

	uint64_t early = run_bystander(&machine);

	machine.time += 2 * NSEC_PER_SEC;
	for (int i = 0; i < 10000; i++) {
		run_bystander(&machine);
		machine.time += 10 * NSEC_PER_MSEC;
	}

	CLEANUP(history_freep) struct history *history = history_of(&machine.journal);

	assert_true(history_horizon(history) > early);
	assert_int_equal(library_at(history, BYSTANDER, BASE, early), -1);
	assert_int_equal(library_at(history, CHURNER, BASE, early), 2);
	assert_string_equal(history_comm(history, CHURNER, early, NULL), "program");
}

TEST(when_nothing_can_be_shared_the_largest_lose_their_names_and_say_so)
{
	MACHINE(machine);
	struct region region;
	int unnamed = 0;

	start(&machine, JOURNAL_EXEC, BYSTANDER);
	map_library(&machine, BYSTANDER, BASE, 1);
	start(&machine, JOURNAL_EXEC, CHURNER);
	for (int32_t tid = 10000; tid < 20000; tid++)
		add_fork(&machine.journal, tick(&machine), CHURNER, tid, CHURNER);
	for (int32_t pid = FIRST_WORKER; pid < FIRST_WORKER + 400; pid++) {
		start(&machine, JOURNAL_EXEC, pid);
		for (int i = 0; i < LIBRARIES; i++)
			map_library(&machine, pid, address_of(0, i),
				    i ? (int)random_below(&machine.seed, LIBRARIES) : 0);
	}

	CLEANUP(history_freep) struct history *history = history_of(&machine.journal);

	assert_int_equal(library_at(history, BYSTANDER, BASE, machine.time), 1);
	assert_null(history_comm(history, 10000, machine.time, NULL));
	assert_string_equal(history_comm(history, CHURNER, machine.time, NULL), "program");
	for (int32_t pid = FIRST_WORKER; pid < FIRST_WORKER + 400; pid++) {
		history_find(history, pid, BASE, machine.time, &region);
		assert_int_equal(region.doubt, region.mapping ? DOUBT_NONE : DOUBT_LOST_RECORDS);
		unnamed += !region.mapping;
	}
	assert_in_range(unnamed, 1, 300);
	assert_true(machine.shed && count_omissions(history) > unnamed);
}

TEST(a_flood_that_has_not_settled_is_a_loss_and_costs_nobody_the_past)
{
	MACHINE(machine);
	struct shrunk_journal shrunk = {0};
	uint64_t early = run_bystander(&machine), settled = tick(&machine);
	struct time_span lost;

	for (int32_t pid = FIRST_WORKER; machine.journal.size < CAPACITY; pid++)
		for (uint64_t i = 0; i < 10; i++)
			add_map(&machine.journal, settled + i, pid, MAP_KIND_FILE, BASE + i * PAGE, PAGE,
				"library");
	assert_int_equal(
		journal_shrink(machine.journal.data, machine.journal.size, CAPACITY, settled, &shrunk), 0);

	struct history *history = history_of(&shrunk.records);

	assert_true(!shrunk.shed && shrunk.lost_since == settled);
	assert_true(history_loss(history, 0, &lost) && lost.from == settled && lost.until == TIME_NEVER);
	assert_int_equal(library_at(history, BYSTANDER, BASE, early), 1);
	history_free(history);
	buffer_done(&shrunk.records);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(processes_of_one_program_lose_nothing_whatever_their_addresses),
		cmocka_unit_test(a_churner_pays_with_its_own_past_and_a_hog_with_its_generated_code),
		cmocka_unit_test(a_storm_of_short_processes_leaves_the_living_their_past),
		cmocka_unit_test(when_nothing_can_be_shared_the_largest_lose_their_names_and_say_so),
		cmocka_unit_test(a_flood_that_has_not_settled_is_a_loss_and_costs_nobody_the_past),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
