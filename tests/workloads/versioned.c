/*
 * usage: version-X NAME [stay]
 * Takes the name, and calls main > run_version > version_X. With `stay` it then prints "ready" and waits to
 * be killed. The versions differ in their branches, and lie at the same addresses. It is also built as a
 * library, which may have PADDING bytes of code that never runs.
 */
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

#ifndef FUNCTION
#define FUNCTION version_one
#define STEPS 1
#endif

#ifdef PADDING
__asm__(".pushsection .text.padding, \"ax\"\n.skip " PADDING "\n.popsection");
#endif

void run_version(void);

/* Aligned, so that what follows is at one place in every version, and one can be written over another. */
static TRACED __attribute__((aligned(256))) void FUNCTION(void)
{
	for (volatile int i = 0; i < 10; i++) {
		if (STEPS > 1 && i % 2)
			i++;
		if (STEPS > 2 && i % 3)
			i++;
	}
}

TRACED __attribute__((aligned(256))) void run_version(void)
{
	FUNCTION();
}

int main(int argc, char **argv)
{
	if (argc < 2 || prctl(PR_SET_NAME, argv[1]) < 0)
		return 2;
	run_version();
	if (argc > 2)
		stay();
	return 0;
}
