/* The gateway's settings: defaults, then gateway.conf, then --set. docs/remote.md has each key. */
#pragma once

#include <limits.h>

#include "common/base/address.h"
#include "common/http/http.h"
#include "common/ini/ini.h"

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
	char crl[PATH_MAX]; /* empty for none */
	struct client_names allowed, metrics_only;
	bool allows_all; /* but those in metrics_only: AllowClient=*, or no client is named at all */
	struct http_deadlines deadlines;

	/* Whether a file was read, and whether it or --set chose the value. */
	struct {
		bool file, listen, client_ca, allowed;
	} given;
};

/* At a reload, old is what is in force, and no guard of it may just vanish. At the start it is NULL. */
int settings_load(const struct config_origin *origin, const struct settings *old, struct settings *settings,
		  struct error *error);
