/* The parser of lookbackd.conf, gateway.conf and --set. docs/configuration.md has the syntax. */
#pragma once

#include "common/ini/keys.h"

enum { CONFIG_FILES_MAX = 8 };

/* What the command line said. Load from the same origin again to reload. */
struct config_origin {
	const char *paths[CONFIG_FILES_MAX]; /* with none, the schema's default */
	size_t path_count;
	char *const *overrides; /* KEY=VALUE */
	size_t override_count;
};

/* What one program's settings may hold. */
struct ini_schema {
	const char *default_path;
	const char *section; /* keys before any heading belong to it too */
	const struct key *keys;
	/* Its defaults admit more, so an empty file is refused, as is a guard that only a comment's end has.
	 */
	bool guards_access;

	/* Optional: sections [KIND NAME], which --set spells KIND.NAME.KEY. find() may add one. */
	const char *kind;
	const struct key *kind_keys;
	int (*find)(void *settings, const char *name, void **section, struct error *error);
};

/*
 * Applies the files and then the overrides to settings, which hold the defaults, and are of no use after a
 * failure. The error names the file, the line and the key. Returns how many files it read: the default one
 * may be absent, unless had_file says that an earlier load read it.
 */
int ini_load(const struct ini_schema *schema, const struct config_origin *origin, bool had_file,
	     void *settings, struct error *error);
