#include "common/base/parse.h"

#include <strings.h>

#define BLANKS " \t\r\n"
/* Later digits of a fraction are ignored. */
#define FRACTION_SCALE_MAX 1000000000000000000ULL

struct unit {
	const char *name;
	uint64_t factor;
};

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = skip_blanks(text);
	return strncasecmp(text, word, length) == 0 && !*skip_blanks(text + length);
}

/* 16 for anything that is no digit. */
static unsigned digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	if (c >= 'a' && c <= 'f')
		return c - 'a' + 10;
	return c >= 'A' && c <= 'F' ? c - 'A' + 10 : 16;
}

static int take_number(const char **text, unsigned base, uint64_t *value)
{
	uint64_t sum = 0;

	if (digit_value(**text) >= base)
		return -EINVAL;
	for (; digit_value(**text) < base; ++*text)
		if (__builtin_mul_overflow(sum, base, &sum) ||
		    __builtin_add_overflow(sum, digit_value(**text), &sum))
			return -ERANGE;
	*value = sum;
	return 0;
}

int parse_u64(const char *text, uint64_t *value)
{
	uint64_t number;
	bool hex;
	int r;

	text = skip_blanks(text);
	hex = strncasecmp(text, "0x", 2) == 0;
	text += hex ? 2 : 0;
	if ((r = take_number(&text, hex ? 16 : 10, &number)) < 0)
		return r;
	if (*skip_blanks(text))
		return -EINVAL;
	*value = number;
	return 0;
}

int parse_bool(const char *text, bool *value)
{
	static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (is_word(text, words[i])) {
			*value = i % 2;
			return 0;
		}
	}
	return -EINVAL;
}

/* A decimal number, which may have a fraction, and one of the units. The arithmetic is exact. */
static int parse_quantity(const char *text, const struct unit *units, size_t unit_count, uint64_t *value)
{
	uint64_t whole, fraction = 0, scale = 1;
	int r;

	text = skip_blanks(text);
	if ((r = take_number(&text, 10, &whole)) < 0)
		return r;
	if (*text == '.' && digit_value(text[1]) < 10) {
		for (text++; digit_value(*text) < 10; text++) {
			if (scale < FRACTION_SCALE_MAX) {
				fraction = fraction * 10 + digit_value(*text);
				scale *= 10;
			}
		}
	}
	for (const struct unit *unit = units; unit < units + unit_count; unit++) {
		unsigned __int128 factor = unit->factor, total = whole * factor + fraction * factor / scale;

		if (!is_word(text, unit->name))
			continue;
		if (total > UINT64_MAX)
			return -ERANGE;
		*value = (uint64_t)total;
		return 0;
	}
	return -EINVAL;
}

int parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"", 1},      {"B", 1},         {"K", KIB},        {"KB", KIB},        {"KiB", KIB},
		{"M", MIB},   {"MB", MIB},      {"MiB", MIB},      {"G", GIB},         {"GB", GIB},
		{"GiB", GIB}, {"T", KIB * GIB}, {"TB", KIB * GIB}, {"TiB", KIB * GIB},
	};

	return parse_quantity(text, units, ARRAY_SIZE(units), bytes);
}

int parse_duration(const char *text, uint64_t *nanoseconds)
{
	static const struct unit units[] = {
		{"ns", 1},
		{"us", NSEC_PER_USEC},
		{"\u00b5s", NSEC_PER_USEC},
		{"ms", NSEC_PER_MSEC},
		{"s", NSEC_PER_SEC},
		{"min", 60 * NSEC_PER_SEC},
		{"h", 3600 * NSEC_PER_SEC},
		{"d", 86400 * NSEC_PER_SEC},
	};

	if (is_word(text, "0")) {
		*nanoseconds = 0;
		return 0;
	}
	return parse_quantity(text, units, ARRAY_SIZE(units), nanoseconds);
}

static int take_cpu_range(const char **text, struct cpu_mask *mask)
{
	uint64_t first, last;
	int r;

	if ((r = take_number(text, 10, &first)) < 0)
		return r;
	last = first;
	if (**text == '-') {
		++*text;
		if ((r = take_number(text, 10, &last)) < 0)
			return r;
	}
	if (last < first)
		return -EINVAL;
	if (last >= CPUS_MAX)
		return -ERANGE;
	for (uint64_t cpu = first; cpu <= last; cpu++)
		cpu_mask_add(mask, (int)cpu);
	return 0;
}

int parse_cpu_list(const char *text, struct cpu_mask *mask)
{
	struct cpu_mask parsed = {0};

	for (text = skip_blanks(text); *text;) {
		int r = take_cpu_range(&text, &parsed);

		if (r < 0)
			return r;
		text = skip_blanks(text);
		if (*text == ',' && !*(text = skip_blanks(text + 1)))
			return -EINVAL;
	}
	*mask = parsed;
	return 0;
}

int parse_hex(const char *text, uint8_t *bytes, size_t size)
{
	size_t digits = 0;

	text = skip_blanks(text);
	while (digit_value(text[digits]) < 16)
		digits++;
	if (digits != 2 * size || *skip_blanks(text + digits))
		return -EINVAL;
	for (size_t i = 0; i < size; i++)
		bytes[i] = digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]);
	return 0;
}
