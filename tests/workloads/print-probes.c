/*
 * usage: print-probes FILE FUNCTION...
 * Prints how each function would be timed, on any machine: "FUNCTION OFFSET ROLE..." for each probe, with the
 * file offset in hexadecimal, and "FUNCTION: REMARK".
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>

#include "common/base/io.h"
#include "daemon/code/probes/plan.h"

static void print_plan(const char *function, const struct probe_plan *plan)
{
	static const char *const roles[] = {"entry",  "tail-entry", "tail-jump",
					    "return", "last-sight", "return-site"};

	for (const struct probe_site *site = plan->sites; site < plan->sites + plan->count; site++) {
		printf("%s %" PRIx64, function, site->offset);
		for (unsigned i = 0; i < ARRAY_SIZE(roles); i++)
			if (site->roles & 1U << i)
				printf(" %s", roles[i]);
		putchar('\n');
	}
	if (*plan->remark.text)
		printf("%s: %s\n", function, plan->remark.text);
}

int main(int argc, char **argv)
{
	CLEANUP(buffer_done) struct buffer file = {0};

	if (argc < 3 || read_file_at(AT_FDCWD, argv[1], GIB, &file) < 0)
		errx(2, "usage: print-probes FILE FUNCTION...");
	for (int i = 2; i < argc; i++) {
		struct probe_query query = {.timed = true};
		struct probe_plan plan;

		snprintf(query.function, sizeof(query.function), "%s", argv[i]);
		probe_plan_make(file.data, file.size, &query, &plan);
		print_plan(argv[i], &plan);
	}
	return 0;
}
