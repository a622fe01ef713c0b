#include "daemon/config.h"

#include <fcntl.h>
#include <ini.h>

#include "common/io.h"
#include "daemon/config-keys.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FILE_MAX MIB

/*
 * inih cuts long lines and takes indented ones for continuations. So it is shown only the start of each
 * line, without the indentation, and values are read from the whole line.
 */
struct parser {
	struct config *config;
	struct trigger_config *trigger; /* whose section this is; NULL in [Recorder] */
	char *line, *rest;
	int line_number;
	int failed_line; /* where error arose, or 0 */
	struct error *error;
};

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && strchr(BLANKS, end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

static bool is_comment_or_empty(const char *text)
{
	return strchr("#;", text[strspn(text, BLANKS)]);
}

/* Cuts the value, in place, out of what follows the equals sign. Returns NULL if its quotes are amiss. */
static char *cut_value(char *text, bool has_comments)
{
	char *start = text + strspn(text, BLANKS);

	if (*start == '"' || *start == '\'') {
		char *end = strchr(start + 1, *start);

		if (!end || !is_comment_or_empty(end + 1))
			return NULL;
		*end = '\0';
		return trim(start + 1);
	}
	for (char *c = text; has_comments && *c; c++) {
		if (strchr(BLANKS, *c) && is_comment_or_empty(c)) {
			*c = '\0';
			break;
		}
	}
	return trim(text);
}

static int set_value(struct config *config, struct trigger_config *trigger, const char *key, char *text,
		     bool in_file, struct error *error)
{
	const char *value = cut_value(text, in_file);

	if (!value)
		return error_set(error, -EINVAL, "%.64s: the quotes must enclose the whole value", key);
	return trigger ? trigger_config_set(trigger, key, value, !in_file, error)
		       : config_set(config, key, value, !in_file, error);
}

/* Returns what follows the word "Trigger" and one of the separators, or NULL. */
static char *after_trigger_word(char *text, const char *separators)
{
	size_t length = strlen("Trigger");

	return strncasecmp(text, "Trigger", length) == 0 && strchr(separators, text[length])
		       ? text + length + (text[length] != '\0')
		       : NULL;
}

/* inih says nothing of a section without keys, nor of text after the bracket. */
static int enter_section(struct parser *parser)
{
	const char *line = parser->line, *end = strchr(line, ']');
	char heading[96];

	if (!end || !is_comment_or_empty(end + 1))
		return error_set(parser->error, -EINVAL, "expected [SECTION] on a line of its own");
	snprintf(heading, sizeof(heading), "%.*s", (int)(end - line - 1), line + 1);

	char *section = trim(heading), *name = after_trigger_word(section, BLANKS);

	parser->trigger = NULL;
	if (name)
		return trigger_config_find(parser->config, trim(name), &parser->trigger, parser->error);
	if (strcasecmp(section, "Recorder") != 0)
		return error_set(parser->error, -EINVAL,
				 "[%s]: unknown section; expected [Recorder] or [Trigger NAME]", section);
	return 0;
}

static char *next_line(char *out, int size, void *context)
{
	struct parser *parser = context;
	char *line = parser->rest, *end = line + strcspn(line, "\r\n");

	if (!*line || parser->failed_line)
		return NULL;
	parser->rest = end + (startswith(end, "\r\n") ? 2 : *end != '\0');
	*end = '\0';
	/* Files that were joined have a mark in the middle too. */
	parser->line = trim(startswith(line, BYTE_ORDER_MARK) ? line + strlen(BYTE_ORDER_MARK) : line);
	parser->line_number++;
	if (*parser->line == '[' && enter_section(parser) < 0)
		parser->failed_line = parser->line_number;
	snprintf(out, size, "%.*s\n", size - 3, parser->line);
	return out;
}

static int on_key(void *context, const char *section UNUSED, const char *key, const char *value UNUSED)
{
	struct parser *parser = context;
	char *separator = strpbrk(parser->line, "=:");

	if (!separator || !*key)
		return 0;
	if (set_value(parser->config, parser->trigger, key, separator + 1, true, parser->error) < 0)
		parser->failed_line = parser->line_number;
	return !parser->failed_line;
}

static int load_file(const char *path, struct config *config, struct error *error)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	int r = read_file_at(AT_FDCWD, path, FILE_MAX, &content);

	if (r == -EFBIG)
		return error_set(error, r, "%s: larger than 1 MiB", path);
	if (r < 0)
		return error_set(error, r, "cannot read %s: %m", path);
	if (memchr(content.data, '\0', content.size))
		return error_set(error, -EINVAL, "%s: has NUL bytes; save it as UTF-8, not UTF-16", path);

	struct parser parser = {.config = config, .rest = (char *)content.data, .error = error};
	int bad_line = ini_parse_stream(next_line, &parser, on_key, &parser);

	if (bad_line < 0)
		return error_set(error, -ENOMEM, "cannot read %s: %m", path);
	if (bad_line && bad_line != parser.failed_line)
		return error_set(error, -EINVAL, "%s:%d: expected KEY=VALUE", path, bad_line);
	if (parser.failed_line)
		return error_wrap(error, -EINVAL, "%s:%d", path, parser.failed_line);
	return 0;
}

static int apply_override(const char *override, struct config *config, struct error *error)
{
	CLEANUP(freep) char *copy = strdup(override);
	char *value = copy;

	if (!copy)
		return error_set(error, -ENOMEM, "%m");
	char *key = trim(strsep(&value, "=")), *rest = after_trigger_word(key, ".");
	struct trigger_config *trigger = NULL;

	if (!value || !*key)
		return error_set(error, -EINVAL, "%.64s: expected KEY=VALUE", override);
	if (!rest)
		return set_value(config, NULL, key, value, false, error);

	const char *name = strsep(&rest, ".");
	int r = rest ? trigger_config_find(config, name, &trigger, error)
		     : error_set(error, -EINVAL, "%.64s: expected Trigger.NAME.KEY=VALUE", override);

	return r < 0 ? r : set_value(config, trigger, rest, value, false, error);
}

int config_load(const struct config_origin *origin, struct config *config, struct error *error)
{
	struct config loaded;
	int r;

	config_set_defaults(&loaded);
	r = load_file(origin->path ? origin->path : CONFIG_DEFAULT_PATH, &loaded, error);
	if (r < 0 && (origin->path || r != -ENOENT))
		return r;
	for (size_t i = 0; i < origin->override_count; i++) {
		r = apply_override(origin->overrides[i], &loaded, error);
		if (r < 0)
			return error_wrap(error, r, "--set");
	}
	r = trigger_config_finish(&loaded, error);
	if (r < 0)
		return r;
	memcpy(config, &loaded, sizeof(loaded));
	return 0;
}
