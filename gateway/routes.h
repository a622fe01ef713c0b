/* Who may ask for what. Nothing reaches the daemon unless it is allowed here. */
#pragma once

#include "gateway/forward.h"
#include "gateway/tls.h"

/* A reload replaces the settings and the TLS context, also while requests are under way. */
struct router {
	struct settings settings;
	struct trust trust;
	SSL_CTX *tls;
	bool reload_failed;
	struct forwards forwards;
};

void router_handle(struct router *router, struct evhttp_request *http);
/* Breaks off the answers under way that the present settings would not have begun. */
void router_review(struct router *router);
