#include "common/ini/joined-lines.h"

#define BLANKS " \t"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const struct key *key_in_table_at(const struct key *keys, const char *text)
{
	for (const struct key *key = keys; key && key->name; key++) {
		size_t length = strlen(key->name);

		if (strncasecmp(text, key->name, length) != 0)
			continue;

		/* Nobody writes "maxuse=" for another purpose, but "restore=" and "Store:" are common. */
		bool is_unmistakable = key->guard && strpbrk(key->name + 1, CAPITALS);
		char sign = text[length + strspn(text + length, BLANKS)];

		if (is_unmistakable ? sign == '=' || sign == ':' : sign == '=' && startswith(text, key->name))
			return key;
	}
	return NULL;
}

static const struct key *key_at(const struct ini_schema *schema, const char *text)
{
	const struct key *key = key_in_table_at(schema->keys, text);

	return key ? key : key_in_table_at(schema->kind_keys, text);
}

static bool is_word_before(const char *text, const char *word, char next)
{
	return word && strncasecmp(text, word, strlen(word)) == 0 && text[strlen(word)] == next;
}

static const char *heading_at(const struct ini_schema *schema, const char *text)
{
	if (*text != '[')
		return NULL;
	if (is_word_before(text + 1, schema->section, ']'))
		return schema->section;
	return is_word_before(text + 1, schema->kind, ' ') ? schema->kind : NULL;
}

const char *setting_joined_at(const struct ini_schema *schema, const struct key *keys, const char *text,
			      bool is_free_text)
{
	const struct key *key = key_in_table_at(keys, text);

	/* Arguments and patterns have words such as Source= and ContentType=. */
	return key && (key->guard || !is_free_text) ? key->name : heading_at(schema, text);
}

const char *setting_joined_to_comment(const struct ini_schema *schema, const char *comment)
{
	/* After "#Key=value" comes no prose, so there a blank does not make a mention. */
	bool is_disabled_key = key_at(schema, comment + strspn(comment, "#;"));

	for (const char *word = comment; *(word += strspn(word, BLANKS));) {
		const char *start = word + strspn(word, "#;(`'\"<*"), *end = word + strcspn(word, BLANKS);
		bool follows_value = is_disabled_key && start == word;

		is_disabled_key &= word == comment || !strchr("#;", *word);
		/* KIND.NAME.KEY= is how --set spells it. */
		for (word = is_word_before(start, schema->kind, '.') ? end : start; word < end; word++) {
			const struct key *key = key_at(schema, word);
			bool is_glued = word > start && !strchr("#;", word[-1]);

			if (is_glued && heading_at(schema, word))
				return heading_at(schema, word);
			if (key && key->guard && (is_glued || (follows_value && word == start)))
				return key->name;
		}
	}
	return NULL;
}

const struct key *guard_ending_comment(const struct ini_schema *schema, const char *comment)
{
	const char *prose = comment + strspn(comment, "#;" BLANKS);

	for (const char *at = prose + (*prose != '\0'); *at; at++) {
		const struct key *key = key_at(schema, at);
		const char *value = key ? at + strlen(key->name) : NULL;

		if (!key || !key->guard || strchr("(`'\"<", at[-1]))
			continue;
		value += strspn(value, BLANKS "=:");
		if (*value == '"' || (*value && !strpbrk(value, BLANKS)))
			return key;
	}
	return NULL;
}
