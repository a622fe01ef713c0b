#include "lib/analysis/near-names.h"

#include <ctype.h>

#include "lib/symbols/symbols.h"

enum { LENGTH_MAX = 128, SLIPS_MAX = 2, FAR = INT32_MAX };

bool name_matches(const char *wanted, const char *name)
{
	const char *rest = startswith(name, wanted);

	return rest && (!*rest || streq(rest, INLINED_MARK) ||
			(*rest == '.' && (startswith(rest, ".isra.") || startswith(rest, ".constprop.") ||
					  startswith(rest, ".lto_priv.") || startswith(rest, ".llvm."))));
}

/* Levenshtein's, without regard to case. b is shorter than LENGTH_MAX. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[LENGTH_MAX], length = strlen(b);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replaced = diagonal + (tolower((uint8_t)*a) != tolower((uint8_t)b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static size_t distance(const char *wanted, const char *name)
{
	size_t length = strlen(wanted), slips = MIN(length / 3, (size_t)SLIPS_MAX);

	if (strcasestr(name, wanted))
		return strlen(name) - length;
	if (length >= LENGTH_MAX || strlen(name) > length + slips)
		return FAR;

	size_t edits = edit_distance(name, wanted);

	return edits <= slips ? edits : FAR;
}

void near_names_offer(struct near_names *near, const char *name)
{
	size_t own = distance(near->wanted, name), at = near->count;

	if (own == FAR)
		return;
	for (size_t i = 0; i < near->count; i++)
		if (streq(near->names[i], name))
			return;
	near->count = MIN(near->count + 1, (size_t)NEAR_NAMES_MAX);
	for (; at && near->distances[at - 1] > own; at--) {
		if (at < NEAR_NAMES_MAX) {
			near->names[at] = near->names[at - 1];
			near->distances[at] = near->distances[at - 1];
		}
	}
	if (at < NEAR_NAMES_MAX) {
		near->names[at] = name;
		near->distances[at] = own;
	}
}

const char *near_names_text(const struct near_names *near, char *out, size_t size)
{
	size_t length = 0;

	out[0] = '\0';
	for (size_t i = 0; i < near->count && length < size; i++) {
		const char *before = i + 1 < near->count ? ", " : " or ";

		length += snprintf(out + length, size - length, "%s%s%s", i ? before : "; did you mean ",
				   near->names[i], i + 1 < near->count ? "" : "?");
	}
	return out;
}
