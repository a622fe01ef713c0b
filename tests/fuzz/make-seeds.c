/* usage: make-seeds [SNAPSHOT]...   Fills the folders snapshot, journal and pt, the same way each time. */
#include "tests/unit/pt-random-cpu.h"
#include "tests/unit/scratch.h"

#include "common/format/archive/archive.h"
#include "tests/fuzz/fuzz.h"

/* A larger seed would take most of the time, if it came once for each command. */
#define QUICK_SIZE (16 * KIB)

static void append(struct buffer *seed, const void *data, size_t size)
{
	assert_int_equal(buffer_append(seed, data, size), 0);
}

static void save(const char *folder, const void *data, size_t size)
{
	static unsigned count;
	char path[64];

	assert_int_equal(make_directories(folder, 0755), 0);
	snprintf(path, sizeof(path), "%s/%03u", folder, count++);
	scratch_write(path, data, size);
}

static void seed_from_snapshot(const char *path)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(buffer_done) struct buffer packed = {0}, bare = {0};

	assert_int_equal(read_file_at(AT_FDCWD, path, MIB, &packed), 0);
	save("snapshot", packed.data, packed.size);
	assert_int_equal(archive_open(fd, &archive, NULL), 0);
	for (size_t i = 0; i < archive_count(archive); i++) {
		CLEANUP(blob_freep) struct blob *member = NULL;
		const char *name = archive_name(archive, i);

		assert_int_equal(archive_member(archive, name, &member), 0);
		assert_int_equal(blob_load(member, 0, member->size), 0);
		append(&bare, MEMBER_MARK, strlen(MEMBER_MARK));
		append(&bare, name, strlen(name));
		append(&bare, "\n", 1);
		append(&bare, member->data, member->size);
		if (streq(name, JOURNAL_MEMBER))
			save("journal", member->data, member->size);
	}
	/* The size chooses the command, and most mutations that leave the members sound keep the size. */
	append(&bare, MEMBER_MARK "padding\n", strlen(MEMBER_MARK "padding\n"));
	for (size_t i = 0; i < (bare.size < QUICK_SIZE ? FUZZ_COMMANDS : 1); i++) {
		append(&bare, " ", 1);
		save("snapshot", bare.data, bare.size);
	}
}

static void seed_with_every_record(void)
{
	CLEANUP(buffer_done) struct buffer journal = {0};

	add_horizon(&journal, 10);
	add_map(&journal, 10, KERNEL_PID, MAP_KIND_KERNEL, 0x8000, 0x1000, "[kernel]")->code_id = 1;
	add_code(&journal, 10, 1, CODE_COPIED);
	add_task(&journal, JOURNAL_PROCESS, 10, 7, 7, "parent");
	add_map(&journal, 10, 7, MAP_KIND_FILE, 0x1000, 0x3000, "/bin/parent")->code_id = 2;
	add_fork(&journal, 20, 8, 8, 7);
	add_fork(&journal, 25, 8, 9, 8);
	add_map(&journal, 30, KERNEL_PID, MAP_KIND_TRAMPOLINE, 0xa000, 0x100, "ftrace");
	add_poke(&journal, 31, 0xa000, 0, 2, "\x90\xc3");
	add_poke(&journal, 35, 0x8010, 2, 2, "\x66\x90\xeb\x05");
	add_unmap(&journal, 40, 8, 0x2000, 0x1000);
	add_span(&journal, JOURNAL_PAUSE, 45, 50, 0);
	add_span(&journal, JOURNAL_LOST, 55, 60, 0);
	add_task(&journal, JOURNAL_EXEC, 70, 8, 8, "child");
	add_task(&journal, JOURNAL_EXIT, 90, 7, 7, "");
	add_task(&journal, JOURNAL_COMM, 80, 8, 8, "renamed");
	save("journal", journal.data, journal.size);

	add_map(&journal, 11, 7, MAP_KIND_ANONYMOUS, 0x5000, 0x1000, "//anon");
	for (enum journal_type type = JOURNAL_THINNED; type <= JOURNAL_SHED; type++)
		add_record(&journal, &(struct journal_omission){{type, 0, 75}, .pid = 8},
			   sizeof(struct journal_omission), NULL, 0);
	share_journal(&journal, 100);
	save("journal", journal.data, journal.size);
}

static void seed_from_random_cpu(unsigned seed, unsigned habits)
{
	CLEANUP(random_run_done) struct random_run run;
	CLEANUP(buffer_done) struct buffer input = {0};
	struct pt_case c = {
		.switch_delays = {50, 900, 900, 900, 60000, 60000},
		.trigger = 2000,
		.flags = CASE_MTC | (habits & HABIT_CYC ? CASE_CYC : 0) |
			 (habits & HABIT_NO_RETURN_COMPRESSION ? 0 : CASE_RETURN_COMPRESSION),
		.model = 85,
		.mtc_period = MTC_PERIOD,
		.first_name = (uint8_t)seed,
	};

	random_run(&run, seed, habits, PT_CASE_EPOCH, 300);
	append(&input, NULL, sizeof(c));
	for (size_t i = 0; i < PT_REGIONS; i++) {
		CLEANUP(object_freep) struct object *object = NULL;
		struct blob *blob = NULL;

		assert_int_equal(
			blob_from_memory(run.fixture.images[i].data, run.fixture.images[i].size, &blob), 0);
		assert_int_equal(object_open(blob, &object, NULL), 0);

		const struct object_extent *code = object_code_extent(object, 0);

		c.addresses[i] = run.program[i * REGION_INSTRUCTIONS].address;
		c.sizes[i] = (uint16_t)code->size;
		append(&input, object_extent_bytes(object, code), code->size);
	}
	append(&input, run.fixture.trace, run.fixture.size);
	memcpy(input.data, &c, sizeof(c));
	save("pt", input.data, input.size);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		seed_from_snapshot(argv[i]);
	seed_with_every_record();
	for (unsigned seed = 0; seed < 32; seed++)
		seed_from_random_cpu(seed, seed * 37 % HABITS);
	return 0;
}
