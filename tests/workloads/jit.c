/*
 * usage: jit MODE
 * Generates x86-64 code, names it in /tmp/perf-PID.map, runs it, prints "ready" and waits to be killed.
 *   jit-spin       goes on calling jit_outer > jit_inner
 *   jit-once       calls them once, in a mapping of which most was never touched
 *   jit-shared     the same in a memfd, written through another mapping after it is mapped
 *   jit-forked     the same, and a child has other code, jit_child, at the same address
 *   jit-rewritten  calls them, writes other code over them, and calls that
 *   jit-remapped   the same, with a new mapping for the other code, jit_second
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

enum { AREA_SIZE = 1 << 20, INNER = 16, ROUNDS = 20, ALL = PROT_READ | PROT_WRITE | PROT_EXEC };

// clang-format off
static const uint8_t looping[] = {
	0x55,                     /* push %rbp */
	0x48, 0x89, 0xe5,         /* mov %rsp, %rbp */
	0xe8, INNER - 9, 0, 0, 0, /* call inner */
	0x5d,                     /* pop %rbp */
	0xc3,                     /* ret */
	[INNER] = 0x55,           /* push %rbp */
	0x48, 0x89, 0xe5,         /* mov %rsp, %rbp */
	0xff, 0xcf,               /* 1: dec %edi */
	0x75, 0xfc,               /* jnz 1b */
	0x5d,                     /* pop %rbp */
	0xc3,                     /* ret */
};
static const uint8_t leaving[] = {
	0x58,       /* pop %rax */
	0xff, 0xe0, /* jmp *%rax */
};
// clang-format on

static void name_code(const uint8_t *code, size_t size, const char *name)
{
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "ae");

	if (!map || fprintf(map, "%lx %zx %s\n", (unsigned long)code, size, name) < 0 || fclose(map))
		err(1, "%s", path);
}

static uint8_t *map_area(uint8_t *place, int protection, int fd)
{
	int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place ? MAP_FIXED : 0);
	uint8_t *area = mmap(place, AREA_SIZE, protection, flags, fd, 0);

	if (area == MAP_FAILED)
		err(1, "mmap");
	return area;
}

static TRACED void call_generated(uint8_t *code, unsigned rounds)
{
	((void (*)(unsigned))code)(rounds);
}

static void run_other_code(uint8_t *code, const char *name)
{
	/* All of the old code goes, or a segment that starts in its inner function would rightly decode. */
	memset(code, 0xcc, sizeof(looping));
	memcpy(code, leaving, sizeof(leaving));
	name_code(code, sizeof(leaving), name);
	call_generated(code, 0);
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";
	bool shared = strcmp(mode, "jit-shared") == 0;
	int fd = shared ? memfd_create("jit", MFD_CLOEXEC) : -1;

	if (strncmp(mode, "jit-", 4) != 0)
		errx(2, "usage: jit MODE");
	if (shared && ftruncate(fd, AREA_SIZE) < 0)
		err(1, "memfd");
	prctl(PR_SET_NAME, mode);

	uint8_t *code = map_area(NULL, shared ? PROT_READ | PROT_EXEC : ALL, fd);

	memcpy(shared ? map_area(NULL, PROT_READ | PROT_WRITE, fd) : code, looping, sizeof(looping));
	name_code(code, sizeof(looping), "jit_outdated");
	name_code(code, INNER, "jit_outer");
	name_code(code + INNER, sizeof(looping) - INNER, "jit_inner");
	call_generated(code, ROUNDS);

	if (strcmp(mode, "jit-spin") == 0) {
		announce_ready();
		for (;;)
			call_generated(code, 1000000);
	} else if (strcmp(mode, "jit-rewritten") == 0) {
		run_other_code(code, "jit_second");
	} else if (strcmp(mode, "jit-remapped") == 0) {
		run_other_code(map_area(code, ALL, -1), "jit_second");
	} else if (strcmp(mode, "jit-forked") == 0) {
		/* The child says when both are ready. */
		if (fork() != 0)
			return pause();
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "jit-child");
		run_other_code(code, "jit_child");
	}
	stay();
}
