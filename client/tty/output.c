#include "client/tty/output.h"

#include <signal.h>

#include "common/base/text.h"

static char lines[256 * KIB];
static size_t lines_size;
static bool has_written;
static int write_error;
static volatile sig_atomic_t pipe_closed;

static void note_closed_pipe(int number UNUSED)
{
	pipe_closed = true;
}

void output_init(void)
{
	sigaction(SIGPIPE, &(struct sigaction){.sa_handler = note_closed_pipe, .sa_flags = SA_RESTART}, NULL);
}

bool output_failed(void)
{
	return ferror_unlocked(stdout);
}

void output_fail(int code)
{
	if (!write_error)
		write_error = code;
}

static void write_out(const void *text, size_t size)
{
	has_written |= size > 0;
	if (fwrite(text, 1, size, stdout) < size && !write_error)
		write_error = negative_errno();
}

void output_flush(void)
{
	write_out(lines, lines_size);
	lines_size = 0;
}

bool output_is_empty(void)
{
	return !has_written && !lines_size;
}

void output_write(const void *text, size_t size)
{
	output_flush();
	write_out(text, size);
}

int output_finish(void)
{
	output_flush();
	if (fflush(stdout) != 0 && !write_error)
		write_error = negative_errno();
	/* stdio does not keep the cause of an earlier failure. */
	if (ferror(stdout) && !write_error)
		write_error = pipe_closed ? -EPIPE : -EIO;
	return write_error;
}

char *output_start_line(void)
{
	if (sizeof(lines) - lines_size <= OUTPUT_LINE_MAX)
		output_flush();
	return lines + lines_size;
}

void output_end_line(char *end)
{
	*end++ = '\n';
	lines_size = end - lines;
}

int output_json(json_t *value, bool one_line)
{
	CLEANUP(freep) char *text = text_json_dumps(value, one_line ? JSON_COMPACT : JSON_INDENT(2));

	json_decref(value);
	if (!text)
		return -ENOMEM;
	output_flush();
	if (puts(text) < 0 && !write_error)
		write_error = negative_errno();
	return 0;
}

/* "000" to "999", each in four bytes. */
#define TEN(prefix)                                                                                          \
	prefix "0", prefix "1", prefix "2", prefix "3", prefix "4", prefix "5", prefix "6", prefix "7",      \
		prefix "8", prefix "9"
#define HUNDRED(prefix)                                                                                      \
	TEN(prefix "0"), TEN(prefix "1"), TEN(prefix "2"), TEN(prefix "3"), TEN(prefix "4"),                 \
		TEN(prefix "5"), TEN(prefix "6"), TEN(prefix "7"), TEN(prefix "8"), TEN(prefix "9")
const char three_digits[1000][4] = {HUNDRED("0"), HUNDRED("1"), HUNDRED("2"), HUNDRED("3"), HUNDRED("4"),
				    HUNDRED("5"), HUNDRED("6"), HUNDRED("7"), HUNDRED("8"), HUNDRED("9")};

char *put_decimal(char *at, uint64_t value, int width)
{
	char digits[20];
	char *end = digits + sizeof(digits), *first = end;

	do {
		*--first = (char)('0' + value % 10);
		value /= 10;
	} while (value || end - first < width);
	while (first < end)
		*at++ = *first++;
	return at;
}

char *put_seconds(char *at, int64_t nanoseconds)
{
	uint64_t size = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;

	*at++ = nanoseconds < 0 ? '-' : '+';
	at = put_decimal(at, size / NSEC_PER_SEC, 1);
	*at++ = '.';
	size %= NSEC_PER_SEC;
	return put_thousandths(put_thousandths(put_thousandths(at, size / 1000000), size / 1000), size);
}
