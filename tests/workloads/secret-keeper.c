/*
 * usage: secret-keeper MODE SECRET CONSTANT
 * Puts SECRET wherever a program keeps data, and CONSTANT beside code that it generates and calls. Then it
 * prints "ready" and spins, with the frame pointer on the secret.
 *   plain      only that, which in secret-keeper-execstack includes running code on its stacks
 *   exec-heap  it makes its heap executable, and gives a thread a stack that is
 *   exec-all   all that it can read is executable, as for old 32-bit programs
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>

#include "tests/workloads/workload.h"

enum { PAGE = 4096, AREA = 1 << 20, ALL = PROT_READ | PROT_WRITE | PROT_EXEC, RET = 0xc3 };

static const char *secret;
static sem_t planted;

static TRACED void plant(char *place, size_t size)
{
	for (size_t i = 0; i < size; i++)
		place[i] = secret[i % strlen(secret)];
}

static TRACED void call_generated(void *code)
{
	((void (*)(void))code)();
}

static char *map(size_t size, int protection, int flags, int fd)
{
	char *area = mmap(NULL, size, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (area == MAP_FAILED)
		err(1, "mmap");
	return area;
}

static TRACED void use_stack(bool stays)
{
	char buffer[2 * PAGE];

	plant(buffer, sizeof(buffer));
#ifdef EXECUTABLE_STACK
	buffer[PAGE] = (char)RET;
	call_generated(buffer + PAGE);
#endif
	sem_post(&planted);
	if (stays)
		for (;;)
			pause();
}

static void *run_thread(void *stays)
{
	use_stack(stays);
	return NULL;
}

static pthread_t start_thread(const pthread_attr_t *attributes, bool stays)
{
	pthread_t thread;

	if (pthread_create(&thread, attributes, run_thread, stays ? &planted : NULL) || sem_wait(&planted))
		errx(1, "cannot start a thread");
	return thread;
}

static void use_threads(bool own_stack)
{
	pthread_attr_t attributes;

	start_thread(NULL, true);
	pthread_attr_init(&attributes);
	pthread_attr_setguardsize(&attributes, 0);
	start_thread(&attributes, true);
	if (own_stack) {
		pthread_attr_setstack(&attributes, map(AREA, ALL, MAP_PRIVATE, -1), AREA);
		start_thread(&attributes, true);
	}
	/* The C library keeps its stack for the next one. */
	pthread_join(start_thread(NULL, false), NULL);
}

static void use_files(void)
{
	int data = memfd_create("data", MFD_CLOEXEC), program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	if (ftruncate(data, PAGE) < 0)
		err(1, "memfd");
	plant(map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, data), PAGE);
	map(PAGE, PROT_READ, MAP_PRIVATE, data);
	plant(map((size_t)2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, program) + PAGE, PAGE);
}

/* A hole between two instructions holds the constant. */
static void generate_code(const char *constant)
{
	char *code = map(PAGE, ALL, MAP_PRIVATE, -1), path[32];
	size_t length = strlen(constant);

	snprintf(code, PAGE, "\x90\xeb%c%s%c%s", (int)length, constant, RET, constant);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *names = fopen(path, "we");

	if (!names || fprintf(names, "%lx %x keeper_code\n", (unsigned long)code, PAGE) < 0 || fclose(names))
		err(1, "%s", path);
	call_generated(code);
}

/* Sleeps now and then, so that waits have such a stack too. */
static _Noreturn void spin_on(const char *data)
{
	const struct timespec nap = {.tv_nsec = 20000000};

	__asm__ volatile("mov %0, %%rbp\n"
			 "1: mov $20000, %%ecx\n"
			 "2: pause\n"
			 "loop 2b\n"
			 "mov $35, %%eax\n" /* nanosleep */
			 "syscall\n"
			 "jmp 1b"
			 :
			 : "b"(data), "D"(&nap), "S"(0)
			 : "memory");
	__builtin_unreachable();
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: secret-keeper MODE SECRET CONSTANT");

	bool exec_heap = strcmp(argv[1], "exec-heap") == 0;

	secret = argv[2];
	prctl(PR_SET_NAME, argv[1]);
	if (strcmp(argv[1], "exec-all") == 0)
		personality(READ_IMPLIES_EXEC);

	char *heap = aligned_alloc(PAGE, PAGE), *large = malloc(AREA);

	if (!heap || !large || (exec_heap && mprotect(heap, PAGE, ALL) < 0))
		err(1, "heap");
	plant(heap, PAGE);
	plant(large, AREA);
	sem_init(&planted, 0, 0);
	generate_code(argv[3]);
	use_threads(exec_heap);
	use_files();
	use_stack(false);
	announce_ready();
	spin_on(heap);
}
