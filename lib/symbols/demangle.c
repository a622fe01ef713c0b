/*
 * Mangled names refer back to their own parts, so a short one can stand for terabytes of text, or keep
 * libiberty busy for years without any. It cannot be told to stop, so it is left by a jump: from here when
 * the output is full, and by the program's time limit. Its callback interfaces keep their state on the stack.
 */
#include "lib/symbols/demangle.h"

#include <assert.h>
#include <setjmp.h>

#include LIBIBERTY_DEMANGLE_H

enum { TIMEOUTS_MAX = 16 };

struct attempt {
	const char *symbol;
	char *stem; /* a copy of it, from which suffixes such as "@plt" and ".cold" are cut */
	int options;
	char *text;
	size_t length, limit;
	jmp_buf when_full;
	bool done;
};

static int run_unlimited(void (*work)(void *context), void *context)
{
	work(context);
	return 0;
}

static time_limited_runner run_limited = run_unlimited;

void demangle_set_time_limit(time_limited_runner runner)
{
	assert(runner);
	run_limited = runner;
}

static void append(const char *text, size_t length, void *context)
{
	struct attempt *attempt = context;
	size_t part = MIN(length, attempt->limit - attempt->length);

	memcpy(attempt->text + attempt->length, text, part);
	attempt->length += part;
	attempt->text[attempt->length] = '\0';
	if (part < length)
		longjmp(attempt->when_full, 1);
}

static bool run_demanglers(struct attempt *attempt)
{
	char *stem = attempt->stem;

	*strchrnul(stem, '@') = '\0';
	/* First, because a legacy Rust name is a C++ name too. */
	if (!rust_demangle_callback(stem, attempt->options, append, attempt)) {
		attempt->length = 0;
		*strchrnul(stem, '.') = '\0';
		if (!cplus_demangle_v3_callback(stem, attempt->options, append, attempt))
			return false;
	}

	const char *suffix = attempt->symbol + strlen(stem);

	append(suffix, strlen(suffix), attempt);
	return attempt->length > 0;
}

static void run_until_full(void *context)
{
	struct attempt *attempt = context;

	if (setjmp(attempt->when_full) == 0) {
		attempt->done = run_demanglers(attempt);
	} else {
		memset(attempt->text + attempt->limit - strlen("..."), '.', strlen("..."));
		attempt->done = true;
	}
}

bool demangle(const char *symbol, enum demangle_style style, char *out, size_t size,
	      _Atomic unsigned *timeouts)
{
	assert(size > strlen("..."));
	if ((!startswith(symbol, "_Z") && !startswith(symbol, "_R")) || *timeouts >= TIMEOUTS_MAX)
		return false;

	CLEANUP(freep) char *stem = strdup(symbol);
	struct attempt attempt = {
		.symbol = symbol,
		.stem = stem,
		.options = style == DEMANGLE_SIGNATURE ? DMGL_PARAMS | DMGL_ANSI : 0,
		.text = out,
		.limit = size - 1,
	};
	int r = stem ? run_limited(run_until_full, &attempt) : -ENOMEM;

	if (r == -ETIME)
		++*timeouts;
	return r >= 0 && attempt.done;
}
