#include "common/kallsyms.h"

#include <ctype.h>

#define BLANKS " \t\r"

#define WORD(text)                                                                                           \
	{                                                                                                    \
		text, sizeof(text) - 1                                                                       \
	}
#define EXACTLY(name) WORD(name), WORD(""), true
#define AROUND(prefix, suffix) WORD(prefix), WORD(suffix), false

/* Names that the linker script or a macro puts at the address of a function with a better one. */
static const struct {
	struct {
		const char *text;
		size_t length;
	} prefix, suffix;
	bool exact;
	enum symbol_rank rank;
} lesser_names[] = {
	{EXACTLY("_text"), RANK_MARKER},
	{EXACTLY("_stext"), RANK_MARKER},
	{EXACTLY("_etext"), RANK_MARKER},
	{EXACTLY("_sinittext"), RANK_MARKER},
	{EXACTLY("_einittext"), RANK_MARKER},
	{AROUND("__", "text_start"), RANK_MARKER},
	{AROUND("__", "text_end"), RANK_MARKER},
	{AROUND("__", "_thunk_start"), RANK_MARKER},
	{AROUND("__", "_thunk_end"), RANK_MARKER},
	{AROUND("__", "_thunk_array"), RANK_MARKER},
	{EXACTLY("__init_begin"), RANK_MARKER},
	/* These match real functions too, which must go on naming their code. */
	{AROUND("__", "_start"), RANK_LABEL},
	{AROUND("__", "_begin"), RANK_LABEL},
	{AROUND("__", "_end"), RANK_LABEL},
	{AROUND("__start_", ""), RANK_LABEL},
	{AROUND("__stop_", ""), RANK_LABEL},
	{AROUND("__end_", ""), RANK_LABEL},
	{AROUND("__ia32_", ""), RANK_LABEL},
	{AROUND("__x32_", ""), RANK_LABEL},
	{AROUND("__do_sys_", ""), RANK_LABEL},
	{AROUND("__se_sys_", ""), RANK_LABEL},
};

/* "ADDRESS TYPE NAME", and "[MODULE]" after a tab. */
static bool parse_line(char *line, struct kallsym *symbol)
{
	size_t digits = 0, length;
	uint64_t address = 0;
	char *name, *module;

	/* strtoull() would take longer than all the rest. */
	for (; isxdigit((unsigned char)line[digits]); digits++)
		address = address << 4 | ((line[digits] & 15U) + 9U * (line[digits] > '9'));
	if (!digits || digits > 16 || line[digits] != ' ' || !line[digits + 1] || line[digits + 2] != ' ')
		return false;
	name = line + digits + 3;
	if (!(length = strcspn(name, BLANKS)))
		return false;
	module = name + length + (name[length] ? strspn(name + length, BLANKS) : 0);
	if (*module && (*module != '[' || !strchr(module, ']')))
		return false;
	if (*module) {
		*strchr(module, ']') = '\0';
		module++;
	} else {
		module = NULL;
	}
	name[length] = '\0';
	*symbol = (struct kallsym){address, line[digits + 1], name, module};
	return true;
}

bool kallsyms_next(char **cursor, struct kallsym *symbol)
{
	while (**cursor) {
		char *line = *cursor, *end = strchrnul(line, '\n');

		*cursor = *end ? end + 1 : end;
		*end = '\0';
		if (parse_line(line, symbol))
			return true;
	}
	return false;
}

/* By hand, since there are a hundred thousand names and the words are short. */
static bool has_word_at(const char *name, const char *word, size_t length)
{
	while (length && name[length - 1] == word[length - 1])
		length--;
	return !length;
}

static enum symbol_rank rank_of(const struct kallsym *symbol)
{
	const char *name = symbol->name;
	size_t length = name[0] == '_' ? strlen(name) : 0;

	for (size_t i = 0; length && i < ARRAY_SIZE(lesser_names); i++) {
		size_t prefix = lesser_names[i].prefix.length, suffix = lesser_names[i].suffix.length;

		if ((lesser_names[i].exact ? length == prefix : length >= prefix + suffix) &&
		    has_word_at(name + length - suffix, lesser_names[i].suffix.text, suffix) &&
		    has_word_at(name, lesser_names[i].prefix.text, prefix))
			return lesser_names[i].rank;
	}
	return symbol->type == 'T' ? RANK_GLOBAL : symbol->type == 't' ? RANK_LOCAL : RANK_WEAK;
}

int kallsyms_add(struct object_builder *builder, const struct kallsym *symbol)
{
	/* Every address is 0 to a reader who may not know them. '$' starts Arm's mapping symbols. */
	if (!symbol->address || !symbol->type || !strchr("TtWw", symbol->type) || symbol->name[0] == '$')
		return 0;
	return object_add_symbol(builder, symbol->address, 0, symbol->name, rank_of(symbol));
}
