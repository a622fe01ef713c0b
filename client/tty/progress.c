#include "client/tty/progress.h"

#include <time.h>

#include "client/tty/terminal.h"

#define FIRST_DRAW_AFTER (500 * NSEC_PER_MSEC)
#define REDRAW_AFTER (100 * NSEC_PER_MSEC)
#define ERASE_REST "\033[K"

static uint64_t next_draw = TIME_NEVER;
static bool drawn;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * NSEC_PER_SEC + (uint64_t)time.tv_nsec;
}

void progress_start(void)
{
	next_draw = terminal_is_capable(STDERR_FILENO) ? now() + FIRST_DRAW_AFTER : TIME_NEVER;
}

static bool in_background(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

void progress_report(uint64_t done, uint64_t total)
{
	static const char bar[] = "====================";
	const int cells = sizeof(bar) - 1;

	if (done >= total)
		progress_clear();
	if (done >= total || next_draw == TIME_NEVER || now() < next_draw)
		return;
	next_draw = now() + REDRAW_AFTER;
	if (in_background())
		return;

	int percent = (int)(100 * (double)done / (double)total);

	fprintf(stderr, "\rdecoding [%-*.*s] %2d%%" ERASE_REST, cells, percent * cells / 100, bar, percent);
	drawn = true;
}

void progress_clear(void)
{
	if (drawn)
		fputs("\r" ERASE_REST, stderr);
	drawn = false;
}

void progress_stop(void)
{
	progress_clear();
	next_draw = TIME_NEVER;
}
