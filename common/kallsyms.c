#include "common/kallsyms.h"

#include <fnmatch.h>

#define BLANKS " \t\r"

/* Names that the linker script or a macro puts at the address of a function with a better one. */
static const struct {
	const char *pattern;
	enum symbol_rank rank;
} lesser_names[] = {
	{"_text", RANK_MARKER},
	{"_[se]text", RANK_MARKER},
	{"_[se]inittext", RANK_MARKER},
	{"__*text_start", RANK_MARKER},
	{"__*text_end", RANK_MARKER},
	{"__*_thunk_start", RANK_MARKER},
	{"__*_thunk_end", RANK_MARKER},
	{"__*_thunk_array", RANK_MARKER},
	{"__init_begin", RANK_MARKER},
	/* These match real functions too, which must go on naming their code. */
	{"__*_start", RANK_LABEL},
	{"__*_begin", RANK_LABEL},
	{"__*_end", RANK_LABEL},
	{"__start_*", RANK_LABEL},
	{"__stop_*", RANK_LABEL},
	{"__end_*", RANK_LABEL},
	{"__ia32_*", RANK_LABEL},
	{"__x32_*", RANK_LABEL},
	{"__do_sys_*", RANK_LABEL},
	{"__se_sys_*", RANK_LABEL},
};

/* "ADDRESS TYPE NAME", and "[MODULE]" after a tab. */
static bool parse_line(char *line, struct kallsym *symbol)
{
	size_t digits = strspn(line, "0123456789abcdefABCDEF"), length;
	char *name, *module;

	if (!digits || digits > 16 || line[digits] != ' ' || !line[digits + 1] || line[digits + 2] != ' ')
		return false;
	name = line + digits + 3;
	if (!(length = strcspn(name, BLANKS)))
		return false;
	module = name + length + strspn(name + length, BLANKS);
	if (*module && (*module != '[' || !strchr(module, ']')))
		return false;
	if (*module) {
		*strchr(module, ']') = '\0';
		module++;
	} else {
		module = NULL;
	}
	name[length] = '\0';
	*symbol = (struct kallsym){strtoull(line, NULL, 16), line[digits + 1], name, module};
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

static enum symbol_rank rank_of(const struct kallsym *symbol)
{
	const char *name = symbol->name;

	for (size_t i = 0; name[0] == '_' && i < ARRAY_SIZE(lesser_names); i++)
		if (fnmatch(lesser_names[i].pattern, name, 0) == 0)
			return lesser_names[i].rank;
	return symbol->type == 'T' ? RANK_GLOBAL : symbol->type == 't' ? RANK_LOCAL : RANK_WEAK;
}

int kallsyms_add(struct object_builder *builder, const struct kallsym *symbol)
{
	/* Every address is 0 to a reader who may not know them. '$' starts Arm's mapping symbols. */
	if (!symbol->address || !symbol->type || !strchr("TtWw", symbol->type) || symbol->name[0] == '$')
		return 0;
	return object_add_symbol(builder, symbol->address, 0, symbol->name, rank_of(symbol));
}
