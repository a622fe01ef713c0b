/* Small things that OpenSSL makes long. */
#pragma once

#include <openssl/pem.h>

#include "common/base/util.h"

enum { X509_NAME_TEXT_SIZE = 128 };

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(X509_CRL *, X509_CRL_free)

/* The first of OpenSSL's errors is the cause; the later ones only say who passed it on. */
const char *x509_first_error(void);
/* OpenSSL would ask the terminal. */
pem_password_cb x509_refuse_password;

/* "CN=alice,O=Example", in printable ASCII, cut to fit. Returns out. */
const char *x509_name_text(const X509_NAME *name, char out[static X509_NAME_TEXT_SIZE]);
#define X509_NAME_TEXT(name) x509_name_text((name), (char[X509_NAME_TEXT_SIZE]){0})
/* Since the epoch; 0 for NULL. */
int64_t x509_seconds(const ASN1_TIME *time);
bool x509_has_signed(const X509 *authority, X509_CRL *list);
