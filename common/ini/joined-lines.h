/*
 * A template or a `>>` that loses a newline makes a setting part of the value or the comment before it, where
 * it would silently do nothing. These return such a key, or its or a section's name, or NULL.
 */
#pragma once

#include "common/ini/ini.h"

/* Whether one of these keys starts at this place of a value. */
const char *setting_joined_at(const struct ini_schema *schema, const struct key *keys, const char *text,
			      bool is_free_text);
/* Only guards and sections count, and not where the comment merely mentions them. */
const char *setting_joined_to_comment(const struct ini_schema *schema, const char *comment);
/* A comment that ends in a guard and its value may mention it, or have swallowed it. */
const struct key *guard_ending_comment(const struct ini_schema *schema, const char *comment);
