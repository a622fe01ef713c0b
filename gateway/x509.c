#include "gateway/x509.h"

#include <openssl/err.h>
#include <time.h>

const char *x509_first_error(void)
{
	unsigned long code = ERR_peek_error();

	if (ERR_SYSTEM_ERROR(code))
		return strerror(ERR_GET_REASON(code));
	return ERR_reason_error_string(code) ? ERR_reason_error_string(code) : "unknown error";
}

int x509_refuse_password(char *out UNUSED, int size UNUSED, int writing UNUSED, void *context UNUSED)
{
	return -1;
}

const char *x509_name_text(const X509_NAME *name, char out[static X509_NAME_TEXT_SIZE])
{
	CLEANUP(BIO_freep) BIO *text = BIO_new(BIO_s_mem());
	int length = 0;

	/* This form escapes control characters, and all that is not ASCII. */
	if (text && X509_NAME_print_ex(text, name, 0, XN_FLAG_RFC2253) > 0)
		length = BIO_read(text, out, X509_NAME_TEXT_SIZE - 1);
	if (length > 0)
		out[length] = '\0';
	else
		snprintf(out, X509_NAME_TEXT_SIZE, "a certificate without a subject");
	return out;
}

int64_t x509_seconds(const ASN1_TIME *time)
{
	struct tm parts;

	return time && ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

bool x509_has_signed(const X509 *authority, X509_CRL *list)
{
	return X509_NAME_cmp(X509_get_subject_name(authority), X509_CRL_get_issuer(list)) == 0 &&
	       X509_CRL_verify(list, X509_get0_pubkey(authority)) == 1;
}
