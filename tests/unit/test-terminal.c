/* Fitting text to a width, and the progress bar on a pseudo-terminal with a clock that the test moves. */
#include "tests/unit/test.h"

#include <fcntl.h>
#include <time.h>

#include "client/tty/progress.h"
#include "client/tty/terminal.h"

#define FITTED(text, columns) terminal_fit((char[64]){text}, columns)

static time_t seconds;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock UNUSED, struct timespec *time)
{
	*time = (struct timespec){.tv_sec = seconds};
	return 0;
}

TEST(columns_are_those_of_the_display)
{
	assert_int_equal(terminal_columns("na\u00efve"), 5);
	assert_int_equal(terminal_columns("nai\u0308ve"), 5);
	assert_int_equal(terminal_columns("\u65e5\u672c"), 4);
	assert_int_equal(terminal_columns("\033[1mbold\033[0m"), 4);
}

TEST(a_line_is_cut_between_characters)
{
	assert_string_equal(FITTED("12345678", 8), "12345678");
	assert_string_equal(FITTED("123456789", 8), "12345...");
	assert_string_equal(FITTED("\u65e5\u672c\u65e5\u672c\u65e5", 8), "\u65e5\u672c...");
	assert_string_equal(FITTED("\033[1m123456789\033[0m!", 8), "\033[1m12345...\033[0m");
	assert_string_equal(FITTED("1234", 2), "..");
	assert_string_equal(PADDED("\u65e5", 4), "\u65e5  ");
	assert_string_equal(PADDED("\u65e5\u672c\u65e5", 4), "... ");
}

static void assert_stack(size_t columns, const char *expected)
{
	static const char *const names[] = {"start", "main", "serve", "parse", "token", "lookup", "strlen"};
	CLEANUP(freep) char *text = terminal_stack(names, ARRAY_SIZE(names), columns);

	assert_string_equal(text, expected);
}

TEST(a_stack_is_shortened_in_the_middle)
{
	assert_stack(TERMINAL_UNLIMITED, "start > main > serve > parse > token > lookup > strlen");
	assert_stack(54, "start > main > serve > parse > token > lookup > strlen");
	assert_stack(53, "start > main > ... > parse > token > lookup > strlen");
	assert_stack(30, "start > ... > lookup > strlen");
	assert_stack(12, "... > strlen");
}

static const char *bar_output(const char *term, time_t step)
{
	static char text[256];
	CLEANUP(closep) int master = posix_openpt(O_RDWR | O_NOCTTY), saved = dup(STDERR_FILENO);

	assert_int_equal(unlockpt(master), 0);

	CLEANUP(closep) int slave = open(ptsname(master), O_RDWR | O_NOCTTY);

	setenv("TERM", term, true);
	dup2(slave, STDERR_FILENO);
	progress_start();
	for (uint64_t done = 1; done <= 4; done++, seconds += step)
		progress_report(done, 4);
	progress_stop();
	seconds += 10;
	progress_report(1, 4);
	dup2(saved, STDERR_FILENO);

	assert_int_equal(write(slave, "$", 1), 1);
	memset(text, 0, sizeof(text));
	while (!strchr(text, '$'))
		assert_int_equal(read(master, text + strlen(text), 1), 1);
	return text;
}

TEST(only_long_work_gets_a_bar)
{
	assert_string_equal(bar_output("xterm", 1), "\rdecoding [==========          ] 50%\033[K"
						    "\rdecoding [===============     ] 75%\033[K\r\033[K$");
	assert_string_equal(bar_output("xterm", 0), "$");
	assert_string_equal(bar_output("dumb", 1), "$");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(columns_are_those_of_the_display),
		cmocka_unit_test(a_line_is_cut_between_characters),
		cmocka_unit_test(a_stack_is_shortened_in_the_middle),
		cmocka_unit_test(only_long_work_gets_a_bar),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
