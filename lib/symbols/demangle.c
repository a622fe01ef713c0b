/*
 * Mangled names refer back to their own parts, so a short one can stand for terabytes of text, or keep
 * libiberty busy for years without any. It cannot be told to stop, so it is left by a jump: when the output
 * is full, or when a timer of CPU time expires. Its callback interfaces keep their state on the stack.
 */
#include "lib/symbols/demangle.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include LIBIBERTY_DEMANGLE_H

#define CPU_TIME_MAX (200 * NSEC_PER_MSEC)

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* After this many timeouts nothing more is demangled. */
enum { TIMEOUTS_MAX = 16 };
enum { OUTPUT_FULL = 1, TIMED_OUT };

struct output {
	char *text;
	size_t length, limit;
};

static __thread sigjmp_buf way_out;
static __thread volatile sig_atomic_t demangling;
static atomic_uint timeouts;

static void on_timeout(int number UNUSED)
{
	if (demangling)
		siglongjmp(way_out, TIMED_OUT);
}

static void install_handler(void)
{
	sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_timeout, .sa_flags = SA_RESTART}, NULL);
}

static bool start_timer(timer_t *timer)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};

	pthread_once(&once, install_handler);
	event.sigev_notify_thread_id = gettid();
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) < 0)
		return false;
	timer_settime(*timer, 0, &(struct itimerspec){.it_value.tv_nsec = CPU_TIME_MAX}, NULL);
	return true;
}

static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;
	size_t part = MIN(length, output->limit - output->length);

	memcpy(output->text + output->length, text, part);
	output->length += part;
	output->text[output->length] = '\0';
	if (part < length)
		siglongjmp(way_out, OUTPUT_FULL);
}

/* stem is a copy of the symbol. Suffixes such as "@plt" and ".cold" are cut from it, and kept as they are. */
static bool run_demanglers(const char *symbol, char *stem, int options, struct output *output)
{
	*strchrnul(stem, '@') = '\0';
	/* First, because a legacy Rust name is a C++ name too. */
	if (!rust_demangle_callback(stem, options, append, output)) {
		output->length = 0;
		*strchrnul(stem, '.') = '\0';
		if (!cplus_demangle_v3_callback(stem, options, append, output))
			return false;
	}
	symbol += strlen(stem);
	append(symbol, strlen(symbol), output);
	return output->length > 0;
}

static bool run_guarded(const char *symbol, char *stem, int options, struct output *output)
{
	switch (sigsetjmp(way_out, true)) {
	case OUTPUT_FULL:
		memset(output->text + output->limit - strlen("..."), '.', strlen("..."));
		return true;
	case TIMED_OUT:
		timeouts++;
		return false;
	default:
		demangling = true;
		return run_demanglers(symbol, stem, options, output);
	}
}

bool demangle(const char *symbol, enum demangle_style style, char *out, size_t size)
{
	if ((!startswith(symbol, "_Z") && !startswith(symbol, "_R")) || timeouts >= TIMEOUTS_MAX)
		return false;

	CLEANUP(freep) char *stem = strdup(symbol);
	timer_t timer;

	if (!stem || !start_timer(&timer))
		return false;

	bool done = run_guarded(symbol, stem, style == DEMANGLE_SIGNATURE ? DMGL_PARAMS | DMGL_ANSI : 0,
				&(struct output){.text = out, .limit = size - 1});

	demangling = false;
	timer_delete(timer);
	return done;
}
