#include "client/output.h"

#include <signal.h>

static char lines[256 * KIB];
static size_t lines_size;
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
	return ferror(stdout);
}

void output_flush(void)
{
	if (fwrite(lines, 1, lines_size, stdout) < lines_size && !write_error)
		write_error = negative_errno();
	lines_size = 0;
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
	CLEANUP(freep) char *text = json_dumps(value, one_line ? JSON_COMPACT : JSON_INDENT(2));

	json_decref(value);
	if (!text)
		return -ENOMEM;
	output_flush();
	if (puts(text) < 0 && !write_error)
		write_error = negative_errno();
	return 0;
}

char *put_decimal(char *at, uint64_t value, int width)
{
	char digits[20];
	char *end = digits + sizeof(digits), *first = end;

	do {
		*--first = (char)('0' + value % 10);
		value /= 10;
	} while (value || end - first < width);
	return put_bytes(at, first, end - first);
}

char *put_seconds(char *at, int64_t nanoseconds)
{
	uint64_t size = nanoseconds < 0 ? -(uint64_t)nanoseconds : (uint64_t)nanoseconds;

	*at++ = nanoseconds < 0 ? '-' : '+';
	at = put_decimal(at, size / NSEC_PER_SEC, 1);
	*at++ = '.';
	return put_decimal(at, size % NSEC_PER_SEC, 9);
}
