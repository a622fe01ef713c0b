/* The gateway's settings: defaults, then gateway.conf, then --set. docs/remote.md has each key. */
#pragma once

#include <limits.h>

#include "common/address.h"
#include "daemon/api/http.h"

#define SETTINGS_FOLDER SYSCONFDIR "/lookback"
#define SETTINGS_DEFAULT_PATH SETTINGS_FOLDER "/gateway.conf"

enum { CLIENT_NAMES_MAX = 64, CLIENT_NAME_SIZE = 256 };

struct client_names {
	char names[CLIENT_NAMES_MAX][CLIENT_NAME_SIZE];
	size_t count;
};

/* A plain value, which may be copied. */
struct settings {
	struct address listen; /* without a host, every address */
	char socket[PATH_MAX];
	char certificate[PATH_MAX], key[PATH_MAX], client_ca[PATH_MAX];
	char crl[PATH_MAX];          /* empty for none */
	struct client_names allowed; /* none means all */
	struct client_names metrics_only;
	struct http_deadlines deadlines;
};

/* What the command line said. Load from the same origin again to reload. */
struct settings_origin {
	const char *path;       /* NULL for SETTINGS_DEFAULT_PATH, which alone may be absent */
	char *const *overrides; /* KEY=VALUE */
	size_t override_count;
};

/* The error names the file, the line and the key. */
int settings_load(const struct settings_origin *origin, struct settings *settings, struct error *error);
