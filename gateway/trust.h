/* Which certificates prove a client: the authorities of ClientCA, and their revocation lists. */
#pragma once

#include <openssl/x509.h>

#include "gateway/settings.h"

struct trust {
	STACK_OF(X509) * authorities;
	STACK_OF(X509_CRL) * lists; /* none, or one for each issuer */
	X509_STORE *store;          /* of both */
};

/* Fails if a revocation could go unheeded. old is what is in force, or NULL at the start. */
int trust_load(const struct settings *settings, const struct trust *old, struct trust *trust,
	       struct error *error);
void trust_done(struct trust *trust);

/* NULL, or why this certificate, with the intermediate ones that came with it, proves no client now. */
const char *trust_objection(const struct trust *trust, X509 *certificate, STACK_OF(X509) * intermediates);
/* When the first revocation list ends, in seconds since the epoch; 0 if none does. */
int64_t trust_expiry(const struct trust *trust);
