/* Calls in a known pattern. Each part is a function that main() calls once; the tests hold its tree. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

enum { ROUNDS = 1000, REQUESTS = 3000, SLOW_REQUEST = 1234, STACK_SIZE = 64 * 1024 };

static volatile unsigned sink;

static TRACED void leaf(void)
{
	sink++;
}

static TRACED void recurse(unsigned depth)
{
	if (depth)
		recurse(depth - 1);
	else
		leaf();
	sink++;
}

static TRACED void part_recursion(void)
{
	recurse(2);
	leaf();
}

/* Written out, so that no compiler option decides whether they are jumps. */
void tail_first(void);
void tail_last(void);
__asm__(".text\n"
	".type tail_first, @function\n"
	"tail_first: jmp tail_second\n"
	".size tail_first, . - tail_first\n"
	".type tail_second, @function\n"
	"tail_second: lea tail_last(%rip), %rax; jmp *%rax\n"
	".size tail_second, . - tail_second\n");

TRACED void tail_last(void)
{
	leaf();
}

static TRACED void part_tail_calls(void)
{
	tail_first();
	leaf();
}

/* The first call goes through the lazy resolver. */
static TRACED void part_library(void)
{
	sink += (unsigned)getppid();
	sink += (unsigned)getppid();
}

static TRACED void on_signal(int number)
{
	leaf();
	sink += (unsigned)number;
}

static TRACED void part_signal(pid_t pid)
{
	kill(pid, SIGUSR1);
	leaf();
}

static TRACED void touch(volatile char *page)
{
	*page = 1;
}

static TRACED void part_fault(char *page)
{
	touch(page);
	leaf();
}

static TRACED void *part_thread(void *unused)
{
	recurse(1);
	return unused;
}

static TRACED void move_to(int cpu)
{
	cpu_set_t set = {0};

	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "cannot move to CPU %d", cpu);
}

static TRACED void part_migration(void)
{
	move_to(0);
	leaf();
	move_to(1);
	leaf();
}

static TRACED void jump_back(jmp_buf *target, unsigned depth)
{
	if (depth == 0)
		longjmp(*target, 1);
	if (depth < ROUNDS)
		jump_back(target, depth - 1);
	sink++;
}

static TRACED void part_longjmp(void)
{
	jmp_buf target;

	for (volatile int i = 0; i < ROUNDS; i++) {
		if (!setjmp(target))
			jump_back(&target, 2);
		leaf();
	}
}

static ucontext_t scheduler, coroutine;

static TRACED void yield_to(ucontext_t *from, const ucontext_t *to)
{
	swapcontext(from, to);
	sink++;
}

static TRACED void coroutine_step(void)
{
	sink++;
}

static TRACED void run_coroutine(void)
{
	for (int i = 0; i <= ROUNDS; i++) {
		coroutine_step();
		yield_to(&coroutine, &scheduler);
	}
}

static TRACED void part_contexts(void)
{
	static char stack[STACK_SIZE];

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
	makecontext(&coroutine, run_coroutine, 0);
	for (int i = 0; i < ROUNDS; i++) {
		yield_to(&scheduler, &coroutine);
		leaf();
	}
}

void part_exceptions(int rounds);

static TRACED void parse_request(void)
{
	sink++;
}

/* Far longer than the emulator ever stalls. */
static TRACED void refill_cache(void)
{
	nanosleep(&(struct timespec){.tv_sec = 1, .tv_nsec = 500000000}, NULL);
}

static TRACED void handle_request(int number)
{
	parse_request();
	if (number == SLOW_REQUEST)
		refill_cache();
	leaf();
}

static TRACED void part_requests(void)
{
	for (int i = 0; i < REQUESTS; i++)
		handle_request(i);
}

int main(void)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;

	if (page == MAP_FAILED || sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL) < 0)
		err(1, "cannot start");
	move_to(1);
	part_recursion();
	part_tail_calls();
	part_library();
	part_signal(getpid());
	part_fault(page);
	if (pthread_create(&thread, NULL, part_thread, NULL) != 0 || pthread_join(thread, NULL) != 0)
		errx(1, "cannot run a thread");
	part_migration();
	part_longjmp();
	part_contexts();
	part_exceptions(ROUNDS);
	part_requests();
	return 0;
}
