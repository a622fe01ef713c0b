#include "daemon/config-values.h"

#include <inttypes.h>

#include "common/parse.h"
#include "common/text.h"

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

int read_size(const struct key *key, const char *text, void *field, struct error *error)
{
	uint64_t *size = field;
	int r = parse_size(text, size);

	if (r == -EINVAL)
		return error_set(error, r, "expected a size such as 512K, 4M or 1.5G");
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

/* As read_text(); keys_set() knows paths by this function. */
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

int keys_set(const struct key *keys, void *section, const char *name, const char *value,
	     bool allow_relative_path, struct error *error)
{
	const struct key *key = keys;
	int r;

	while (key->name && strcasecmp(name, key->name) != 0)
		key++;
	if (!key->name)
		return error_set(error, -EINVAL, "%.64s: unknown key", name);
	if (key->parse == read_path && *value && *value != '/' && !allow_relative_path)
		r = error_set(error, -EINVAL, "expected an absolute path");
	else
		r = assign(section, key, value, error);
	if (r < 0)
		return error_wrap(error, r, "%s=%.64s%s", key->name, value, strlen(value) > 64 ? "..." : "");
	return 0;
}
