#include "common/ini/words.h"

#define BLANKS " \t"

/* The value of exactly so many digits, or -1. */
static int read_digits(const char *text, size_t count, int base)
{
	char digits[4] = {0};

	if (strspn(text, base == 8 ? "01234567" : "0123456789abcdefABCDEF") < count)
		return -1;
	memcpy(digits, text, count);
	return (int)strtol(digits, NULL, base);
}

/* Steps over what follows a backslash, and returns its byte. An unknown escape keeps its backslash. */
static int take_escape(const char **text)
{
	static const char letters[] = "abfnrtvs\\\"' #;", bytes[] = "\a\b\f\n\r\t\v \\\"' #;";
	const char *letter = strchr(letters, **text);
	int byte = **text == 'x' ? read_digits(*text + 1, 2, 16) : read_digits(*text, 3, 8);

	if (letter) {
		++*text;
		return bytes[letter - letters];
	}
	if (byte < 0)
		return '\\';
	*text += 3;
	return byte;
}

/* Returns the word's length. */
static int take_word(const char **text, char *out, struct error *error)
{
	int quote = 0, length = 0;

	while (**text && (quote || !strchr(BLANKS, **text))) {
		int c = (unsigned char)*(*text)++;

		if (c == quote || (!quote && strchr("\"'", c))) {
			quote = quote ? 0 : c;
			continue;
		}
		if (c == '\\' && !**text)
			return error_set(error, -EINVAL, "it ends in a backslash, but lines do not continue");
		if (c == '\\')
			c = take_escape(text);
		if (!c || c > UCHAR_MAX)
			return error_set(error, -EINVAL, "expected an escape from \\001 to \\377");
		out[length++] = (char)c;
	}
	return quote ? error_set(error, -EINVAL, "a quote is not closed") : length;
}

int words_split(const char *line, struct words *words, struct error *error)
{
	struct words split = {0};

	if (strlen(line) >= sizeof(split.text))
		return error_set(error, -EINVAL, "longer than %zu bytes", sizeof(split.text) - 1);
	for (char *out = split.text; *(line += strspn(line, BLANKS)); split.count++) {
		int length = take_word(&line, out, error);

		if (length < 0)
			return length;
		out += length + 1;
	}
	*words = split;
	return 0;
}
