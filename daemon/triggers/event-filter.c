#include "daemon/triggers/event-filter.h"

#include <ctype.h>

struct compiler {
	const char *at;
	struct tep_event *format;
	size_t record_size;
	struct filter_tests *tests;
	struct filter_pattern *patterns;
	struct error *error;
};

/* The ways out of an expression that lead nowhere yet: bit 2N + B is next[B] of test N. */
struct exits {
	uint64_t if_false, if_true;
};

_Static_assert(2 * FILTER_TESTS_MAX <= 64, "each way out has a bit");

static bool take(struct compiler *compiler, const char *word)
{
	while (isspace((unsigned char)*compiler->at))
		compiler->at++;

	const char *after = startswith(compiler->at, word);

	compiler->at = after ?: compiler->at;
	return after;
}

static int refuse(const struct compiler *compiler, const char *from)
{
	return error_set(compiler->error, -EOPNOTSUPP,
			 "only the kernel can evaluate its filter from `%.48s` on", from);
}

static void lead(struct compiler *compiler, uint64_t ways, unsigned target)
{
	for (unsigned bit = 0; bit < 2 * FILTER_TESTS_MAX; bit++)
		if (ways >> bit & 1)
			compiler->tests->list[bit / 2].next[bit % 2] = (uint8_t)target;
}

static void negate(struct exits *exits)
{
	*exits = (struct exits){.if_false = exits->if_true, .if_true = exits->if_false};
}

/* Returns what follows a class such as [!a-z], or NULL if it has no end, so that the bracket is just that. */
static const char *add_class(struct filter_pattern *pattern, const char *at, const char *end)
{
	bool inverted = ++at < end && *at == '!', members[256] = {0};

	at += inverted;
	/* The first member may be a bracket. */
	for (const char *first = at; at < end && (at == first || *at != ']'); at++) {
		unsigned low = (unsigned char)*at;

		if (end - at > 2 && at[1] == '-' && at[2] != ']')
			at += 2;
		while (low <= (unsigned char)*at)
			members[low++] = true;
	}
	if (at == end)
		return NULL;
	for (unsigned byte = 0; byte < ARRAY_SIZE(members); byte++)
		if (members[byte] != inverted)
			pattern->entered_by[byte] |= pattern->end;
	return at + 1;
}

/* Returns false if it is too long. */
static bool compile_pattern(struct filter_pattern *pattern, const char *at, const char *end, bool is_glob)
{
	for (pattern->end = 1; at < end && pattern->end;) {
		const char *after;

		if (is_glob && *at == '*') {
			pattern->stars |= pattern->end;
			at++;
			continue;
		}
		pattern->end <<= 1;
		if (is_glob && *at == '?') {
			for (unsigned byte = 0; byte < ARRAY_SIZE(pattern->entered_by); byte++)
				pattern->entered_by[byte] |= pattern->end;
			at++;
		} else if (is_glob && *at == '[' && (after = add_class(pattern, at, end))) {
			at = after;
		} else {
			at += is_glob && *at == '\\' && end - at > 1;
			pattern->entered_by[(unsigned char)*at++] |= pattern->end;
		}
	}
	return pattern->end;
}

/* As in the kernel, an event's own field hides one of the same name that all events have. */
static bool find_operand(const struct compiler *compiler, const char *name, struct filter_test *test)
{
	static const struct {
		const char *name;
		enum filter_operand operand;
	} common[] = {
		{"comm", OPERAND_COMM}, {"COMM", OPERAND_COMM},      {"cpu", OPERAND_CPU},
		{"CPU", OPERAND_CPU},   {"common_cpu", OPERAND_CPU}, {"common_pid", OPERAND_TID},
	};
	const struct tep_format_field *field = tep_find_field(compiler->format, name);

	for (size_t i = 0; !field && i < ARRAY_SIZE(common); i++) {
		if (streq(name, common[i].name)) {
			*test = (struct filter_test){
				.sign = 1U << 31, .size = sizeof(int), .operand = (uint8_t)common[i].operand};
			return true;
		}
	}
	if (!field || field->size <= 0 || !range_fits(field->offset, field->size, compiler->record_size))
		return false;
	*test = (struct filter_test){.offset = (uint16_t)field->offset, .size = (uint16_t)field->size};
	if (field->flags & TEP_FIELD_IS_ARRAY && strstr(field->type, "char"))
		test->operand = field->flags & TEP_FIELD_IS_RELATIVE  ? OPERAND_RELATIVE_TEXT
				: field->flags & TEP_FIELD_IS_DYNAMIC ? OPERAND_DYNAMIC_TEXT
								      : OPERAND_TEXT;
	else if (field->size > (int)sizeof(uint64_t))
		return false;
	else if (field->flags & TEP_FIELD_IS_SIGNED)
		test->sign = 1ULL << (8 * field->size - 1);
	return true;
}

static bool is_number(const struct filter_test *test)
{
	return test->operand == OPERAND_NUMBER || test->operand == OPERAND_CPU ||
	       test->operand == OPERAND_TID;
}

static bool compile_number(struct compiler *compiler, struct filter_test *test)
{
	char *end;

	if (!isdigit((unsigned char)compiler->at[*compiler->at == '-']))
		return false;
	test->value = strtoull(compiler->at, &end, 0) & (UINT64_MAX >> (64 - 8 * test->size));
	compiler->at = end;
	return true;
}

static bool compile_text(struct compiler *compiler, bool is_glob, struct exits *exits)
{
	const char *start = compiler->at + 1, *end = NULL;

	if (*compiler->at == '"' || *compiler->at == '\'')
		end = strchr(start, *compiler->at);
	if (!end)
		return false;
	if (is_glob && *start == '!') {
		negate(exits);
		start++;
	}
	compiler->at = end + 1;
	return compile_pattern(&compiler->patterns[compiler->tests->count], start, end, is_glob);
}

static int compile_test(struct compiler *compiler, struct exits *exits)
{
	static const struct {
		const char *word;
		enum filter_comparison comparison;
		bool negated;
	} operators[] = {
		{"~", COMPARE_EQUAL, false},   {"==", COMPARE_EQUAL, false}, {"!=", COMPARE_EQUAL, true},
		{"<=", COMPARE_GREATER, true}, {"<", COMPARE_LESS, false},   {">=", COMPARE_LESS, true},
		{">", COMPARE_GREATER, false}, {"&", COMPARE_BITS, false},
	};
	const char *start = compiler->at;
	unsigned index = compiler->tests->count;
	char name[128];
	size_t which = 0;

	if (index == FILTER_TESTS_MAX)
		return error_set(compiler->error, -E2BIG, "its filter has more than %d tests",
				 FILTER_TESTS_MAX);

	struct filter_test *test = &compiler->tests->list[index];

	while (isalnum((unsigned char)*compiler->at) || *compiler->at == '_')
		compiler->at++;
	snprintf(name, sizeof(name), "%.*s", (int)(compiler->at - start), start);
	while (which < ARRAY_SIZE(operators) && !take(compiler, operators[which].word))
		which++;
	if (which == ARRAY_SIZE(operators) || !find_operand(compiler, name, test))
		return refuse(compiler, start);
	test->comparison = (uint8_t)operators[which].comparison;
	*exits = (struct exits){.if_false = 1ULL << 2 * index, .if_true = 2ULL << 2 * index};
	if (operators[which].negated)
		negate(exits);
	take(compiler, "");
	if (!(is_number(test) ? compile_number(compiler, test)
			      : compile_text(compiler, *operators[which].word == '~', exits)))
		return refuse(compiler, start);
	compiler->tests->count++;
	return 0;
}

static int compile_any(struct compiler *compiler, struct exits *exits);

static int compile_term(struct compiler *compiler, struct exits *exits)
{
	bool negated = false;
	int r;

	while (take(compiler, "!"))
		negated = !negated;
	if (!take(compiler, "("))
		r = compile_test(compiler, exits);
	else if ((r = compile_any(compiler, exits)) >= 0 && !take(compiler, ")"))
		r = refuse(compiler, compiler->at);
	if (r >= 0 && negated)
		negate(exits);
	return r;
}

static int compile_all(struct compiler *compiler, struct exits *exits)
{
	int r = compile_term(compiler, exits);

	while (r >= 0 && take(compiler, "&&")) {
		uint64_t if_false = exits->if_false;

		lead(compiler, exits->if_true, compiler->tests->count);
		r = compile_term(compiler, exits);
		exits->if_false |= if_false;
	}
	return r;
}

static int compile_any(struct compiler *compiler, struct exits *exits)
{
	int r = compile_all(compiler, exits);

	while (r >= 0 && take(compiler, "||")) {
		uint64_t if_true = exits->if_true;

		lead(compiler, exits->if_false, compiler->tests->count);
		r = compile_all(compiler, exits);
		exits->if_true |= if_true;
	}
	return r;
}

int event_filter_compile(const char *text, struct tep_event *format, size_t record_size,
			 struct filter_tests *tests, struct filter_pattern patterns[static FILTER_TESTS_MAX],
			 struct error *error)
{
	struct compiler compiler = {text, format, record_size, tests, patterns, error};
	struct exits exits = {0};
	int r = *text ? compile_any(&compiler, &exits) : 0;

	if (r < 0)
		return r;
	if (*compiler.at)
		return refuse(&compiler, compiler.at);
	lead(&compiler, exits.if_false, FILTER_FAIL);
	lead(&compiler, exits.if_true, FILTER_PASS);
	return 0;
}

bool event_filter_reads_record(const struct filter_tests *tests)
{
	for (unsigned i = 0; i < tests->count; i++)
		if (tests->list[i].operand < OPERAND_COMM)
			return true;
	return false;
}
