/*
 * usage: arm-path take | arm-path compare <ADDRESSES
 * Takes the selftest's path on arm64, or holds the addresses that qemu-user logged meanwhile against it.
 */
#include <inttypes.h>
#include <sched.h>

#include "client/selftest/known-path.h"
#include "client/selftest/workload.h"

static enum branch_kind kind_of(uint32_t instruction)
{
	static const struct {
		uint32_t mask, bits;
		enum branch_kind kind;
	} kinds[] = {
		{0xff000010, 0x54000000, BRANCH_CONDITIONAL},
		{0xfc000000, 0x14000000, BRANCH_JUMP},
		{0xfc000000, 0x94000000, BRANCH_CALL},
		{0xfffffc1f, 0xd61f0000, BRANCH_INDIRECT_JUMP},
		{0xfffffc1f, 0xd63f0000, BRANCH_INDIRECT_CALL},
		{0xfffffc1f, 0xd65f0000, BRANCH_RETURN},
		{0xffe0001f, 0xd4000001, BRANCH_SYSCALL},
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if ((instruction & kinds[i].mask) == kinds[i].bits)
			return kinds[i].kind;
	return BRANCH_NONE;
}

static int compare(void)
{
	uint64_t start = (uintptr_t)selftest_path, end = (uintptr_t)selftest_path_end, from = 0, to;
	CLEANUP(buffer_done) struct buffer expected = {0}, logged = {0};

	for (char line[32]; fgets(line, sizeof(line), stdin); from = to) {
		to = strtoull(line, NULL, 16);
		if (from < start || from >= end)
			continue;

		enum branch_kind kind = kind_of(*(const uint32_t *)from);
		uint8_t edge = edge_find(kind, from - start, to - start);

		if ((to != from + 4 || (kind != BRANCH_NONE && kind != BRANCH_CONDITIONAL)) &&
		    buffer_append(&logged, &edge, 1) < 0)
			return EXIT_FAILURE;
	}
	if (path_expect(&expected) < 0)
		return EXIT_FAILURE;

	struct path_difference found = path_compare(&expected, &logged);

	printf("%" PRIu64 " wrong, %" PRIu64 " missing\n", found.wrong, found.missing);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 2 && streq(argv[1], "compare"))
		return compare();
	return workload_take_path(sched_getcpu(), NULL) < 0;
}
