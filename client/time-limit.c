#include "client/time-limit.h"

#include <setjmp.h>
#include <signal.h>
#include <time.h>

#include "lib/symbols/demangle.h"

#define CPU_TIME_MAX (200 * NSEC_PER_MSEC)

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

static __thread sigjmp_buf way_out;
static __thread volatile sig_atomic_t working;

static void on_timeout(int number UNUSED)
{
	if (working)
		siglongjmp(way_out, 1);
}

static int run_until_timeout(timer_t timer, void (*work)(void *context), void *context)
{
	if (sigsetjmp(way_out, true) != 0) {
		working = false;
		return -ETIME;
	}
	working = true;
	timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = CPU_TIME_MAX}, NULL);
	work(context);
	working = false;
	return 0;
}

static int run_limited(void (*work)(void *context), void *context)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
	timer_t timer;

	event.sigev_notify_thread_id = gettid();
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0)
		return negative_errno();

	int r = run_until_timeout(timer, work, context);

	timer_delete(timer);
	return r;
}

void time_limit_install(void)
{
	sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_timeout, .sa_flags = SA_RESTART}, NULL);
	demangle_set_time_limit(run_limited);
}
