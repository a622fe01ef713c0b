/*
 * usage: unruly-calls
 * Has functions that are left in every way but a plain return, each in a thread of its own, and prints what
 * they computed. Of each function, exactly one call that returns takes over 0.7 s. Calls that never return
 * come as long before others at the same place on the stack.
 */
#include <csetjmp>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <vector>

#include <execinfo.h>
#include <ucontext.h>
#include <unistd.h>

#define TIMED extern "C" __attribute__((noipa))

enum { QUICK, LEAVE, SLOW };

TIMED int work(int how)
{
	if (how == SLOW)
		usleep(700000);
	if (how == LEAVE)
		throw std::runtime_error("bad request");
	return 7;
}

TIMED int throws(int how)
{
	return work(how) + 1;
}

/* The slow call returns from the handler, which is in the cold part. */
TIMED int catches(int how)
{
	try {
		return work(how == QUICK ? QUICK : LEAVE);
	} catch (const std::exception &) {
		return work(how == SLOW ? SLOW : QUICK) + 2;
	}
}

static thread_local jmp_buf back;

TIMED int jumps(int how)
{
	if (how == LEAVE)
		longjmp(back, 1);
	return work(how) + 3;
}

static ucontext_t outside, coroutine;

/* A quick call on another stack begins and ends during the slow one, which another thread then resumes. */
TIMED int swaps(int how)
{
	if (how == SLOW)
		swapcontext(&coroutine, &outside);
	return how + 4;
}

/* Only the outermost call is slow. */
TIMED int grows(int how, int depth = 2000)
{
	volatile char room[2048];

	room[0] = 1;
	return (depth ? grows(QUICK, depth - 1) : 0) + work(how) + room[0];
}

TIMED int callee(int how)
{
	return work(how) + 5;
}

TIMED int tail_calls(int how)
{
	return callee(how);
}

TIMED __attribute__((cold)) int rare_work(int how)
{
	return work(how) + 6;
}

TIMED int goes_cold(int how)
{
	if (how != QUICK)
		return rare_work(how) * 3;
	return work(how) * 5;
}

TIMED int switches(int how)
{
	switch (how * 2 + 1) {
	case 0:
		return work(QUICK) + 10;
	case 1:
		return work(QUICK) * 11;
	case 2:
		return work(QUICK) - 12;
	case 3:
		return work(LEAVE) ^ 13;
	case 4:
		return work(QUICK) | 16;
	case 5:
		return work(SLOW) << 2;
	default:
		return -1;
	}
}

TIMED int ends_in_library(int how)
{
	int pause = work(how);

	return how == QUICK ? pause : usleep(pause);
}

/* No end of a call to it can be seen. */
TIMED int never_comes_back(int how)
{
	return usleep(work(how));
}

TIMED int waits_in_library(int how)
{
	return usleep(how == SLOW ? 700000 : work(how));
}

/* Its result depends on every return address. */
TIMED int looks_back(int how)
{
	void *callers[64];

	return work(how) + backtrace(callers, 64);
}

static __attribute__((noipa)) int call(int (*function)(int), int how)
{
	try {
		return setjmp(back) ? -1 : function(how);
	} catch (const std::exception &) {
		return -2;
	}
}

static int exercise(int (*function)(int))
{
	int sum = call(function, QUICK) + call(function, LEAVE);

	usleep(700000);
	sum += call(callee, QUICK);
	sum += call(function, QUICK);
	return sum + call(function, SLOW);
}

static int exercise_swaps()
{
	static char stack[1 << 16];
	static int sum;

	getcontext(&coroutine);
	coroutine.uc_stack = {stack, 0, sizeof(stack)};
	coroutine.uc_link = &outside;
	makecontext(
		&coroutine, [] { sum += swaps(SLOW); }, 0);
	swapcontext(&outside, &coroutine);
	sum += work(SLOW) + swaps(QUICK);
	std::thread([] { swapcontext(&outside, &coroutine); }).join();
	return sum;
}

int main()
{
	auto deep = [](int how) { return grows(how); };
	auto direct = [](int how) { return waits_in_library(how) + 8; };
	int (*const functions[])(int) = {throws,    catches,  jumps,           deep,   tail_calls,
					 goes_cold, switches, ends_in_library, direct, looks_back};
	std::vector<int> sums(std::size(functions));
	std::vector<std::thread> threads;

	for (size_t i = 0; i < sums.size(); i++)
		threads.emplace_back([&, i] { sums[i] = exercise(functions[i]); });
	printf("%d\n", exercise_swaps());
	for (size_t i = 0; i < sums.size(); i++) {
		threads[i].join();
		printf("%d\n", sums[i]);
	}
}
