#include "client/commands/source-view.h"

#include "client/tty/output.h"
#include "client/tty/terminal.h"

const char *source_line_text(char out[static SOURCE_TEXT_MAX], struct source_line line)
{
	out[0] = '\0';
	if (line.file)
		snprintf(out, SOURCE_TEXT_MAX, "%s:%d", TEXT(line.file->name), line.number);
	return out;
}

void source_print_frame(const struct reading *reading, const char *lead, const char *name,
			struct source_place place)
{
	struct source_place inner[SCOPE_DEPTH_MAX];
	size_t count = 0;

	for (; source_place_is_inlined(&place); place = source_place_outward(place))
		inner[count++] = place;
	terminal_line("%s%s%s%s", lead, name, place.line.file ? "  " : "", SOURCE_LINE(place.line));
	while (count--)
		terminal_line("%*s%s%s%s", (int)terminal_columns(lead), "",
			      symbolize_inlined(reading->reader->symbolizer, inner[count].scope)->text,
			      inner[count].line.file ? "  " : "", SOURCE_LINE(inner[count].line));
}

char *word_for_shell(const char *word)
{
	static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_@.:+-/";

	if (!word[strspn(word, plain)])
		return strdup(word);

	/* A byte becomes at most four, whether it is escaped or a quote. */
	size_t size = 4 * strlen(word) + 3;
	CLEANUP(freep) char *escaped = malloc(size);
	char *quoted = escaped ? malloc(size) : NULL, *at = quoted;

	if (!quoted)
		return NULL;
	*at++ = '\'';
	for (const char *next = text_escaped(escaped, size, word); *next; next++)
		at = *next == '\'' ? put_text(at, "'\\''") : put_bytes(at, next, 1);
	memcpy(at, "'", 2);
	return quoted;
}

char *command_for_shell(const struct reading *reading, const char *command)
{
	const struct cli *cli = reading->cli;
	CLEANUP(freep) char *file = word_for_shell(reading->reader->path);
	CLEANUP(freep) char *symfs = word_for_shell(cli->symfs ?: "");
	char *text;

	if (!file || !symfs ||
	    asprintf(&text, "lookback %s %s%s%s", command, file, cli->symfs ? " --symfs " : "", symfs) < 0)
		return NULL;
	return text;
}
