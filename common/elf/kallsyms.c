#include "common/elf/kallsyms.h"

#include <ctype.h>
#include <endian.h>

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

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

static uint64_t word_at(const char *text)
{
	uint64_t word;

	memcpy(&word, text, sizeof(word));
	return be64toh(word);
}

/* Eight lower-case digits at once: there are a hundred thousand lines, and strtoull() outweighs the rest. */
static bool parse_eight_digits(const char *text, uint64_t *address)
{
	uint64_t word = word_at(text), letters = word >> 6 & EACH_BYTE(1);
	uint64_t digits = ((word & EACH_BYTE(15)) + 9 * letters) & EACH_BYTE(15);
	uint64_t above_nine = (digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);

	/* They are digits if writing them gives the text back. */
	if (word != digits + EACH_BYTE('0') + ('a' - '0' - 10) * above_nine)
		return false;
	digits = (digits | digits >> 4) & 0x00ff00ff00ff00ff;
	digits = (digits | digits >> 8) & 0x0000ffff0000ffff;
	*address = *address << 32 | (uint32_t)(digits | digits >> 16);
	return true;
}

/* May say so wrongly. */
static bool has_blank(const char *text, const char *end)
{
	uint64_t low = end - text < 8 ? EACH_BYTE(0x80) : word_at(end - 8) - EACH_BYTE('!');

	for (; end - text > 8; text += 8)
		low |= word_at(text) - EACH_BYTE('!');
	return low & EACH_BYTE(0x80);
}

/* "ADDRESS TYPE NAME", and "[MODULE]" after a tab. */
static bool parse_line(char *line, size_t size, struct kallsym *symbol)
{
	size_t digits = 0, length;
	uint64_t address = 0;
	char *name, *module;

	while (digits < 16 && digits + 8 <= size && parse_eight_digits(line + digits, &address))
		digits += 8;
	for (; isxdigit((unsigned char)line[digits]); digits++)
		address = address << 4 | ((line[digits] & 15U) + 9U * (line[digits] > '9'));
	if (!digits || digits > 16 || line[digits] != ' ' || !line[digits + 1] || line[digits + 2] != ' ')
		return false;
	name = line + digits + 3;
	length = has_blank(name, line + size) ? strcspn(name, BLANKS) : (size_t)(line + size - name);
	if (!length)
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
		if (parse_line(line, (size_t)(end - line), symbol))
			return true;
	}
	return false;
}

static enum symbol_rank rank_of(const struct kallsym *symbol)
{
	const char *name = symbol->name;
	size_t length = name[0] == '_' ? strlen(name) : 0;

	/* There are a hundred thousand names. Unrolled, each memcmp() is a comparison or two with constants.
	 */
#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_SIZE(lesser_names); i++) {
		size_t prefix = lesser_names[i].prefix.length, suffix = lesser_names[i].suffix.length;

		if ((lesser_names[i].exact ? length == prefix : length >= prefix + suffix) &&
		    memcmp(name + length - suffix, lesser_names[i].suffix.text, suffix) == 0 &&
		    memcmp(name, lesser_names[i].prefix.text, prefix) == 0)
			return lesser_names[i].rank;
	}
	return symbol->type == 'T' ? RANK_GLOBAL : symbol->type == 't' ? RANK_LOCAL : RANK_WEAK;
}

int kallsyms_add(struct object_builder *builder, const struct kallsym *symbol)
{
	bool is_code = (symbol->type | ' ') == 't' || (symbol->type | ' ') == 'w';

	/* Every address is 0 to a reader who may not know them. '$' starts Arm's mapping symbols. */
	if (!symbol->address || !is_code || symbol->name[0] == '$')
		return 0;
	return object_add_symbol(builder, symbol->address, 0, symbol->name, rank_of(symbol));
}
