#include "common/ini/keys.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/base/parse.h"
#include "common/base/text.h"

int read_choice(const struct key *key, const char *text, void *field, struct error *error)
{
	char choices[128];
	int length = 0;

	for (unsigned i = 0; key->words[i]; i++) {
		const char *joint = key->words[i + 1] ? ", " : " or ";

		if (strcasecmp(text, key->words[i]) == 0) {
			*(unsigned *)field = i;
			return 0;
		}
		length += snprintf(choices + length, sizeof(choices) - length, "%s%s", i ? joint : "",
				   key->words[i]);
	}
	return error_set(error, -EINVAL, "expected %s", choices);
}

int read_bool(const struct key *key UNUSED, const char *text, void *field, struct error *error)
{
	return parse_bool(text, field) < 0 ? error_set(error, -EINVAL, "expected yes or no") : 0;
}

int read_count(const struct key *key, const char *text, void *field, struct error *error)
{
	uint64_t *count = field;

	if (parse_u64(text, count) < 0 || *count < key->min || *count > key->max)
		return error_set(error, -EINVAL, "expected a whole number from %" PRIu64 " to %" PRIu64,
				 key->min, key->max);
	return 0;
}

/* Whoever writes 500 may mean megabytes, and whoever writes 1.500M may mean 1500 of them. */
static int check_size_is_plain(const char *text, struct error *error)
{
	const char *point = strchr(text, '.');

	if (!isalpha((unsigned char)text[strlen(text) - 1]))
		return error_set(error, -EINVAL, "expected a size with its unit, such as 500M or 4G");
	if (point && strspn(point + 1, "0123456789") == 3)
		return error_set(error, -EINVAL,
				 "the point may be meant to group digits: leave it out, or use two decimals");
	return 0;
}

int read_size(const struct key *key, const char *text, void *field, struct error *error)
{
	uint64_t *size = field;
	int r = parse_size(text, size);

	if (r == -EINVAL)
		return error_set(error, r, "expected a size such as 512K, 4M or 1.5G");
	if (key->guard && !streq(text, "0") && check_size_is_plain(text, error) < 0)
		return -EINVAL;
	if (r < 0 || *size < key->min || *size > key->max)
		return error_set(error, -EINVAL, "expected a size from %s to %s", TEXT_SIZE(key->min),
				 TEXT_SIZE(key->max));
	return 0;
}

int read_duration(const struct key *key, const char *text, void *field, struct error *error)
{
	uint64_t *duration = field;

	if (parse_duration(text, duration) < 0 || *duration < key->min || *duration > key->max)
		return error_set(error, -EINVAL, "expected a time such as 500ms or 10s, from %s to %s",
				 TEXT_DURATION(key->min), TEXT_DURATION(key->max));
	return 0;
}

int read_text(const struct key *key, const char *text, void *field, struct error *error)
{
	if (strlen(text) > key->max)
		return error_set(error, -EINVAL, "longer than %" PRIu64 " bytes", key->max);
	memcpy(field, text, strlen(text) + 1);
	return 0;
}

/* As read_text(); the parser knows paths by this function. */
int read_path(const struct key *key, const char *text, void *field, struct error *error)
{
	if (*text == '~')
		return error_set(error, -EINVAL, "~ is not expanded: write the whole path");
	return read_text(key, text, field, error);
}

static int assign(void *section, const struct key *key, const char *value, struct error *error)
{
	if (key->given)
		*((bool *)section + key->given) = *value;
	return key->parse(key, *value ? value : key->fallback, (char *)section + key->offset, error);
}

void keys_set_defaults(const struct key *keys, void *section)
{
	for (const struct key *key = keys; key->name; key++)
		assign(section, key, "", NULL);
}

const struct key *keys_find(const struct key *keys, const char *name)
{
	while (keys->name && strcasecmp(name, keys->name) != 0)
		keys++;
	return keys->name ? keys : NULL;
}

int key_set(const struct key *key, void *section, const char *value, struct error *error)
{
	/* A template's unset variable looks just like this. */
	if (key->guard && !*value)
		return error_set(error, -EINVAL, "expected a value: this key may not be empty");
	return assign(section, key, value, error);
}
