/* For arm64, without a C library: every kind of branch, and system calls. Its path is always the same. */
enum { SYS_EXIT = 93, SYS_GETPID = 172, ROUNDS = 600 };

void start(void) __asm__("_start");

static volatile unsigned sink;

static void system_call(long number)
{
#ifdef __aarch64__
	__asm__ volatile("mov x8, %0; mov x0, 0; svc 0" : : "r"(number) : "x0", "x8", "memory");
#else
	sink = (unsigned)number;
#endif
}

static __attribute__((noinline)) void step_odd(unsigned value)
{
	sink += value;
}

static __attribute__((noinline)) void step_even(unsigned value)
{
	if (value & 8)
		sink ^= value;
}

static __attribute__((noinline)) void descend(unsigned depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1);
	sink++;
}

static __attribute__((noinline)) void one_round(unsigned number)
{
	static void (*const volatile steps[])(unsigned) = {step_even, step_odd};

	steps[sink % 2](number);
	descend(number % 4);
	if (number % 100 == 0)
		system_call(SYS_GETPID);
	sink = sink * 5 / 3;
}

static __attribute__((noinline)) void last_words(void)
{
	sink = 0;
}

void start(void)
{
	for (unsigned i = 0; i < ROUNDS; i++)
		one_round(i);
	last_words();
	system_call(SYS_EXIT);
}
