/* Mutual TLS: the gateway's certificates, and who a client has proved to be. */
#pragma once

#include <openssl/ssl.h>

#include "gateway/trust.h"

DEFINE_CLEANUP(SSL_CTX *, SSL_CTX_free)

/* A context that shakes hands only with a client whose certificate ClientCA vouches for. */
int tls_context_new(const struct settings *settings, const struct trust *trust, SSL_CTX **context,
		    struct error *error);
/* When the gateway's own certificate ends, in seconds since the epoch. */
int64_t tls_expiry(const SSL_CTX *context);

/* Buffers for a connection that is about to be accepted, or NULL. */
struct bufferevent *tls_buffers_new(SSL_CTX *context, struct event_base *base);
/* Tells the client, if it still listens, that the connection ends on purpose. */
void tls_close(struct evhttp_connection *connection);

/* The connection's own, or NULL unless the handshake verified it. */
X509 *tls_client(struct evhttp_connection *connection);
/* trust_objection() to that client. Its handshake may have been under other settings. */
const char *tls_objection(struct evhttp_connection *connection, const struct trust *trust);
/* Whether one of these is its common name or among its DNS names. */
bool tls_is_named(X509 *certificate, const struct client_names *names);
