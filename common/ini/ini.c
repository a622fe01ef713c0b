#include "common/ini/ini.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/ini/joined-lines.h"

#define BLANKS " \t"
#define COMMENT_MARKS "#;"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define FILE_MAX MIB

/* The first line that set a guard. */
struct guard_line {
	const void *section;
	const struct key *key;
	const char *value, *path;
	int number;
};

struct parser {
	const struct ini_schema *schema;
	void *settings;
	struct error *error;

	const char *path; /* NULL once the overrides are read */
	int line_number;
	const struct key *keys; /* of the present section */
	void *section;

	struct buffer files[CONFIG_FILES_MAX]; /* guard lines point into them */
	struct guard_line *guard_lines;
	size_t guard_line_count, guard_line_capacity;
	struct buffer mentions; /* guard lines, of those that end a comment */
};

static void parser_done(struct parser *parser)
{
	for (size_t i = 0; i < CONFIG_FILES_MAX; i++)
		buffer_done(&parser->files[i]);
	free(parser->guard_lines);
	buffer_done(&parser->mentions);
}

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && strchr(BLANKS, end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

static int refuse_comment(const struct parser *parser, const char *name)
{
	return error_set(parser->error, -EINVAL,
			 "%s is part of a comment: put it on a line of its own, or that line behind a #",
			 name);
}

static int check_comment(struct parser *parser, const char *comment)
{
	const char *name = setting_joined_to_comment(parser->schema, comment);
	const struct guard_line mention = {.key = guard_ending_comment(parser->schema, comment),
					   .path = parser->path,
					   .number = parser->line_number};

	if (name)
		return refuse_comment(parser, name);
	if (parser->schema->guards_access && mention.key &&
	    buffer_append(&parser->mentions, &mention, sizeof(mention)) < 0)
		return error_set(parser->error, -ENOMEM, "%m");
	return 0;
}

/* One that no line sets was most likely meant to be set there. */
static int check_mentions(const struct parser *parser)
{
	const struct guard_line *mentions = (const void *)parser->mentions.data;

	for (size_t i = 0; i < parser->mentions.size / sizeof(*mentions); i++) {
		bool is_set = false;

		for (size_t line = 0; line < parser->guard_line_count; line++)
			is_set |= parser->guard_lines[line].key == mentions[i].key;
		if (!is_set)
			return error_wrap(parser->error, refuse_comment(parser, mentions[i].key->name),
					  "%s:%d", mentions[i].path, mentions[i].number);
	}
	return 0;
}

/* The last byte of the escape or the quotation that starts here, if one does. The key precedes the text. */
static char *end_of_token(char *text, bool verbatim)
{
	if (verbatim && *text == '\\' && text[1])
		return text + 1;
	/* Elsewhere an apostrophe in a word is just that, but a kernel filter's strings are quoted. */
	if (!strchr("\"'", *text) || (!verbatim && !strchr(BLANKS "=~", text[-1])))
		return text;
	for (char *c = text + 1; *c; c++) {
		if (*c == *text)
			return c;
		c += verbatim && *c == '\\' && c[1];
	}
	return text;
}

/* Cuts the value, in place, out of what follows the equals sign. */
static int cut_value(struct parser *parser, const struct key *key, char *text, char **value)
{
	char *end = text;

	for (; *end; end = end_of_token(end, key->verbatim) + 1) {
		const char *joined = setting_joined_at(parser->schema, parser->keys, end, key->verbatim);

		if (parser->path && end > text && strchr(COMMENT_MARKS, *end) && strchr(BLANKS, end[-1]))
			break;
		if (joined)
			return error_set(parser->error, -EINVAL,
					 "%s is part of the value: put it on a line of its own, or in quotes",
					 joined);
	}
	if (check_comment(parser, end) < 0)
		return -EINVAL;
	*end = '\0';
	text = trim(text);
	if (!key->verbatim && *text && strchr("\"'", *text)) {
		end = strchr(text + 1, *text);
		if (!end || end[1])
			return error_set(parser->error, -EINVAL, "the quotes must enclose the whole value");
		*end = '\0';
		text = trim(text + 1);
	}
	*value = text;
	return 0;
}

/* Which of two values was meant, or whether --set was to replace a list or add to it, is anyone's guess. */
static int check_repeated_guard(struct parser *parser, const struct key *key, const char *value)
{
	for (size_t i = 0; i < parser->guard_line_count; i++) {
		const struct guard_line *first = &parser->guard_lines[i];

		if (first->key != key || first->section != parser->section)
			continue;
		if (key->list ? !parser->path : parser->path && !streq(value, first->value))
			return error_set(parser->error, -EINVAL, "%s:%d sets it too; keep one of them",
					 first->path, first->number);
		return 0;
	}
	if (!parser->path)
		return 0;
	if (ARRAY_RESERVE(parser->guard_lines, parser->guard_line_capacity, parser->guard_line_count + 1) < 0)
		return error_set(parser->error, -ENOMEM, "%m");
	parser->guard_lines[parser->guard_line_count++] =
		(struct guard_line){parser->section, key, value, parser->path, parser->line_number};
	return 0;
}

static int set_value(struct parser *parser, const char *name, char *text)
{
	const struct key *key = keys_find(parser->keys, name);
	char *value = text;
	int r;

	if (!key)
		return error_set(parser->error, -EINVAL, "%.64s: unknown key", name);
	if ((r = cut_value(parser, key, text, &value)) < 0)
		return error_wrap(parser->error, r, "%s", key->name);
	if (key->parse == read_path && *value && *value != '/' && parser->path)
		r = error_set(parser->error, -EINVAL, "expected an absolute path");
	else
		r = key_set(key, parser->section, value, parser->error);
	if (r >= 0 && key->guard)
		r = check_repeated_guard(parser, key, value);
	if (r < 0)
		return error_wrap(parser->error, r, "%s=%.64s%s", key->name, value,
				  strlen(value) > 64 ? "..." : "");
	return 0;
}

/* With a name, one of the schema's kind. */
static int enter_section(struct parser *parser, const char *name)
{
	const struct ini_schema *schema = parser->schema;

	parser->keys = name ? schema->kind_keys : schema->keys;
	parser->section = parser->settings;
	return name ? schema->find(parser->settings, name, &parser->section, parser->error) : 0;
}

/* Returns what follows the schema's kind and one of the separators, or NULL. */
static char *after_kind(const struct ini_schema *schema, char *text, const char *separators)
{
	size_t length = schema->kind ? strlen(schema->kind) : 0;

	return length && strncasecmp(text, schema->kind, length) == 0 && strchr(separators, text[length])
		       ? text + length + (text[length] != '\0')
		       : NULL;
}

static int parse_heading(struct parser *parser, char *rest)
{
	const struct ini_schema *schema = parser->schema;
	char *heading = trim(strsep(&rest, "]")), *name = after_kind(schema, heading, BLANKS);

	if (!rest || !strchr(COMMENT_MARKS, rest[strspn(rest, BLANKS)]))
		return error_set(parser->error, -EINVAL, "expected [SECTION] on a line of its own");
	if (check_comment(parser, rest) < 0)
		return -EINVAL;
	if (name || strcasecmp(heading, schema->section) == 0)
		return enter_section(parser, name ? trim(name) : NULL);
	if (schema->kind)
		return error_set(parser->error, -EINVAL,
				 "[%.64s]: unknown section; expected [%s] or [%s NAME]", heading,
				 schema->section, schema->kind);
	return error_set(parser->error, -EINVAL, "[%.64s]: unknown section; expected [%s]", heading,
			 schema->section);
}

/* Text copied from a web page has them, unseen. */
static void replace_no_break_spaces(char *text)
{
	for (const char *in = text; (*text = *in); text++, in++) {
		if (startswith(in, NO_BREAK_SPACE)) {
			*text = ' ';
			in++;
		}
	}
}

static int parse_line(struct parser *parser, char *line)
{
	replace_no_break_spaces(line);
	/* Files that were joined have a mark in the middle too. */
	line = trim(startswith(line, BYTE_ORDER_MARK) ? line + strlen(BYTE_ORDER_MARK) : line);
	if (strchr(COMMENT_MARKS, *line))
		return check_comment(parser, line);
	if (*line == '[')
		return parse_heading(parser, line + 1);

	const char *name = trim(strsep(&line, "=:"));

	return line && *name ? set_value(parser, name, line)
			     : error_set(parser->error, -EINVAL, "expected KEY=VALUE");
}

static int parse_file(struct parser *parser, const char *path, struct buffer *content)
{
	int r = read_file_at(AT_FDCWD, path, FILE_MAX, content);
	struct stat status;

	if (r == -EFBIG)
		return error_set(parser->error, r, "%s: larger than 1 MiB", path);
	if (r < 0)
		return error_set(parser->error, r, "cannot read %s: %m", path);
	if (memchr(content->data, '\0', content->size))
		return error_set(parser->error, -EINVAL, "%s: has NUL bytes; save it as UTF-8, not UTF-16",
				 path);
	if (parser->schema->guards_access && !content->data[strspn((char *)content->data, BLANKS "\r\n")] &&
	    stat(path, &status) == 0 && !S_ISCHR(status.st_mode))
		return error_set(parser->error, -EINVAL, "%s is empty: for the defaults, write [%s] into it",
				 path, parser->schema->section);
	parser->path = path;
	parser->line_number = 0;
	enter_section(parser, NULL);
	for (char *rest = (char *)content->data; *rest;) {
		char *line = rest, *end = line + strcspn(line, "\r\n");

		rest = end + (startswith(end, "\r\n") ? 2 : *end != '\0');
		*end = '\0';
		parser->line_number++;
		if ((r = parse_line(parser, line)) < 0)
			return error_wrap(parser->error, r, "%s:%d", path, parser->line_number);
	}
	return 0;
}

static int parse_override(struct parser *parser, const char *override)
{
	CLEANUP(freep) char *copy = strdup(override);
	char *value = copy;

	if (!copy)
		return error_set(parser->error, -ENOMEM, "%m");

	char *key = trim(strsep(&value, "=")), *rest = after_kind(parser->schema, key, ".");
	const char *name = strsep(&rest, ".");

	if (!value || !*key)
		return error_set(parser->error, -EINVAL, "%.64s: expected KEY=VALUE", override);
	if (name && !rest)
		return error_set(parser->error, -EINVAL, "%.64s: expected %s.NAME.KEY=VALUE", override,
				 parser->schema->kind);
	parser->path = NULL;

	int r = enter_section(parser, name);

	return r < 0 ? r : set_value(parser, name ? rest : key, value);
}

/* Whether nothing was ever put there. A link that leads nowhere, on the way too, is a file that is gone. */
static bool is_absent(const char *path)
{
	char copy[PATH_MAX], *part = copy;
	struct stat status;

	snprintf(copy, sizeof(copy), "%s", path);
	for (; lstat(part, &status) < 0; part = dirname(part))
		if (errno != ENOENT)
			return false;
	return !streq(part, path) && stat(part, &status) == 0;
}

/* Whoever knows systemd expects them to be read. */
static int refuse_drop_ins(const char *path, struct error *error)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s.d/", path);
	return access(folder, F_OK) == 0
		       ? error_set(error, -EINVAL, "%s is not read: move its settings to %s, and remove it",
				   folder, path)
		       : 0;
}

int ini_load(const struct ini_schema *schema, const struct config_origin *origin, bool had_file,
	     void *settings, struct error *error)
{
	CLEANUP(parser_done) struct parser parser = {.schema = schema, .settings = settings, .error = error};
	const char *const *paths = origin->path_count ? origin->paths : &schema->default_path;
	int files = 0, r;

	for (size_t i = 0; i < MAX(origin->path_count, 1U); i++) {
		if ((r = refuse_drop_ins(paths[i], error)) < 0)
			return r;
		if (!origin->path_count && !had_file && is_absent(paths[i]))
			break;
		if ((r = parse_file(&parser, paths[i], &parser.files[files++])) < 0)
			return r;
	}
	if ((r = check_mentions(&parser)) < 0)
		return r;
	for (size_t i = 0; i < origin->override_count; i++)
		if ((r = parse_override(&parser, origin->overrides[i])) < 0)
			return error_wrap(error, r, "--set");
	return files;
}
