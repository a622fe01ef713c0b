#include "lib/symbols/source-text.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/evp.h>

#include "common/base/io.h"
#include "lib/model/local-file.h"

#define SOURCE_SIZE_MAX (32 * MIB)

/* A macro may make a function's name from a word of this length. */
enum { NAME_PART_MIN = 4 };

struct source_text {
	const struct source_file *file;
	char *bytes;
	char **lines;
	size_t count, capacity;
	bool is_proven;
};

enum trust { TRUST_IF_OLDER, TRUST_ANY_AGE, TRUST_FULLY };

struct attempt {
	const struct source_search *search;
	const struct source_file *file;
	struct source_text *text;
	char changed[PATH_MAX]; /* the first that was there, but another version */
};

void source_text_free(struct source_text *text)
{
	if (!text)
		return;
	free(text->bytes);
	free(text->lines);
	free(text);
}

DEFINE_CLEANUP(struct source_text *, source_text_free)

static bool has_md5(const char *bytes, size_t size, const uint8_t *wanted)
{
	uint8_t md5[EVP_MAX_MD_SIZE];

	return EVP_Digest(bytes, size, md5, NULL, EVP_md5(), NULL) && memcmp(md5, wanted, MD5_SIZE) == 0;
}

static bool is_later(struct timespec a, struct timespec b)
{
	return (COMPARE(a.tv_sec, b.tv_sec) ?: COMPARE(a.tv_nsec, b.tv_nsec)) > 0;
}

static bool split_lines(struct source_text *text)
{
	char *rest = (char *)(startswith(text->bytes, "\xef\xbb\xbf") ?: text->bytes);

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (ARRAY_RESERVE(text->lines, text->capacity, text->count + 1) < 0)
			return false;
		for (char *tab = line; (tab = strchr(tab, '\t'));)
			*tab = ' ';
		for (char *end = strchr(line, '\0'); end > line && isspace((unsigned char)end[-1]);)
			*--end = '\0';
		text->lines[text->count++] = line + strspn(line, " ");
	}
	return true;
}

static void try_file(struct attempt *attempt, const char *root, const char *rest, enum trust trust)
{
	const struct source_file *file = attempt->file;
	char path[PATH_MAX];
	struct stat status;

	if (attempt->text || snprintf(path, sizeof(path), "%s%s%s", root, *root && rest[0] != '/' ? "/" : "",
				      rest) >= PATH_MAX)
		return;

	CLEANUP(closep) int fd = local_file_open(AT_FDCWD, path, &status, NULL);
	CLEANUP(source_text_freep) struct source_text *text = calloc(1, sizeof(*text));

	if (fd < 0 || (uint64_t)status.st_size > SOURCE_SIZE_MAX || !text ||
	    !(text->bytes = calloc(1, status.st_size + 1)) ||
	    pread_all(fd, text->bytes, status.st_size, 0) < 0)
		return;
	text->file = file;
	text->is_proven = file->has_md5 || trust == TRUST_FULLY;
	if (file->has_md5 ? !has_md5(text->bytes, status.st_size, file->md5)
			  : trust == TRUST_IF_OLDER && is_later(status.st_mtim, attempt->search->built)) {
		if (!attempt->changed[0])
			memcpy(attempt->changed, path, sizeof(path));
	} else if (split_lines(text)) {
		attempt->text = TAKE_PTR(text);
	}
}

static void try_server(struct attempt *attempt, const char *path)
{
	const struct source_search *search = attempt->search;
	CLEANUP(freep) char *copy = NULL;

	if (!attempt->text && path[0] == '/' &&
	    debug_server_fetch(search->server, search->object, path, search->options->warn, &copy, NULL) >= 0)
		try_file(attempt, "", copy, TRUST_FULLY);
}

struct source_text *source_text_find(const struct source_search *search, const struct source_file *file)
{
	const struct debug_options *options = search->options;
	struct attempt attempt = {.search = search, .file = file};
	/* libdw has put a relative folder before some paths already. */
	bool is_whole = file->path[0] == '/' || !file->folder || startswith(file->path, file->folder);
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s%s%s", is_whole ? "" : file->folder, is_whole ? "" : "/",
		     file->path) >= PATH_MAX)
		return NULL;
	/* A tree that has been checked out or copied is new, whatever its version. */
	for (const char *rest = path; options->source && !file->is_library && rest;
	     rest = strchr(rest + 1, '/'))
		try_file(&attempt, options->source, rest, TRUST_ANY_AGE);
	if (options->symfs)
		try_file(&attempt, options->symfs, path, TRUST_IF_OLDER);
	try_file(&attempt, "", path, TRUST_IF_OLDER);
	try_server(&attempt, path);
	if (!attempt.text && attempt.changed[0] && file->has_md5)
		options->warn("ignored %s: it is not the version that was compiled", attempt.changed);
	else if (!attempt.text && attempt.changed[0])
		options->warn("ignored %s: it is newer than the program; --source DIR vouches for a folder",
			      attempt.changed);
	return attempt.text;
}

static bool is_word_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (is_word_letter(text[length]))
		length++;
	return length;
}

static bool names_function(const char *line, const char *name)
{
	size_t name_length = word_length(name += name[0] == '~');

	/* Lambdas and closures have no name in the source. */
	if (!name_length || startswith(name, "operator()") || startswith(name, "_FUN"))
		return true;
	for (size_t length; *line; line += length ?: 1) {
		length = word_length(line);
		if ((length == name_length || length >= NAME_PART_MIN) &&
		    memmem(name, name_length, line, length))
			return true;
	}
	return false;
}

static const char *line_at(const struct source_text *text, int number)
{
	return number > 0 && (size_t)number <= text->count ? text->lines[number - 1] : NULL;
}

const char *source_text_line(const struct source_text *text, const struct source_scope *scope, int number)
{
	if (!text->is_proven && scope && scope->name && scope->declared.file == text->file &&
	    !names_function(line_at(text, scope->declared.number) ?: "", scope->name))
		return NULL;
	return line_at(text, number);
}
