#include "gateway/trust.h"

#include <fcntl.h>
#include <libgen.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "gateway/x509.h"

#define FILE_MAX (32 * MIB)

DEFINE_CLEANUP(X509_STORE_CTX *, X509_STORE_CTX_free)

static void blocks_freep(STACK_OF(X509_INFO) * *blocks)
{
	sk_X509_INFO_pop_free(*blocks, X509_INFO_free);
}

void trust_done(struct trust *trust)
{
	sk_X509_pop_free(trust->authorities, X509_free);
	sk_X509_CRL_pop_free(trust->lists, X509_CRL_free);
	X509_STORE_free(trust->store);
	*trust = (struct trust){0};
}

/* NULL for the list of an intermediate authority that only its clients name. */
static const X509 *signer_of(const struct trust *trust, X509_CRL *list)
{
	for (int i = 0; i < sk_X509_num(trust->authorities); i++) {
		const X509 *authority = sk_X509_value(trust->authorities, i);

		if (x509_has_signed(authority, list))
			return authority;
	}
	return NULL;
}

/* The list in force from the same issuer, or NULL. An authority may have kept its name and changed its key.
 */
static X509_CRL *counterpart_of(const struct trust *trust, X509_CRL *list)
{
	for (int i = 0; i < sk_X509_CRL_num(trust->lists); i++) {
		X509_CRL *own = sk_X509_CRL_value(trust->lists, i);

		if (X509_CRL_cmp(own, list) == 0 && signer_of(trust, own) == signer_of(trust, list))
			return own;
	}
	return NULL;
}

static bool has_list(const struct trust *trust, const X509 *authority)
{
	for (int i = 0; i < sk_X509_CRL_num(trust->lists); i++)
		if (x509_has_signed(authority, sk_X509_CRL_value(trust->lists, i)))
			return true;
	return false;
}

static bool is_newer(X509_CRL *list, X509_CRL *other)
{
	int order = ASN1_TIME_compare(X509_CRL_get0_lastUpdate(list), X509_CRL_get0_lastUpdate(other));

	/* The times are whole seconds. */
	return order ? order > 0
		     : MAX(sk_X509_REVOKED_num(X509_CRL_get_REVOKED(list)), 0) >
			       MAX(sk_X509_REVOKED_num(X509_CRL_get_REVOKED(other)), 0);
}

static size_t count_in(const struct buffer *content, const char *text)
{
	const uint8_t *at = content->data, *end = at + content->size;
	size_t count = 0;

	for (; (at = memmem(at, end - at, text, strlen(text))); at++)
		count++;
	return count;
}

static STACK_OF(X509_INFO) * parse_pem(const struct buffer *content)
{
	CLEANUP(BIO_freep) BIO *input = BIO_new_mem_buf(content->data, (int)content->size);

	return input ? PEM_X509_INFO_read_bio(input, NULL, x509_refuse_password, NULL) : NULL;
}

static int read_pem(const char *key, const char *path, STACK_OF(X509_INFO) * *result, struct error *error)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	CLEANUP(blocks_freep) STACK_OF(X509_INFO) *blocks = NULL;
	int r = read_file_at(AT_FDCWD, path, FILE_MAX, &content);
	size_t lists = 0;

	if (r < 0)
		return error_set(error, r, "%s: cannot read %s: %m", key, path);
	if (memchr(content.data, '\0', content.size))
		return error_set(error, -EINVAL, "%s: %s has binary data, such as DER; expected only PEM",
				 key, path);
	ERR_clear_error();
	if (!(blocks = parse_pem(&content)))
		return error_set(error, -EINVAL, "%s: %s is damaged (%s)", key, path, x509_first_error());
	for (int i = 0; i < sk_X509_INFO_num(blocks); i++)
		lists += sk_X509_INFO_value(blocks, i)->crl != NULL;
	/* OpenSSL takes a block for a comment unless its first line stands alone. */
	if (count_in(&content, PEM_STRING_X509_CRL "-") != 2 * lists)
		return error_set(error, -EINVAL,
				 "%s: %s has a revocation list whose BEGIN line is damaged or indented", key,
				 path);
	*result = TAKE_PTR(blocks);
	return 0;
}

static int add_list(struct trust *trust, X509_CRL *list, struct error *error)
{
	const X509_CRL *other = counterpart_of(trust, list);
	const ASN1_TIME *end = X509_CRL_get0_nextUpdate(list);
	const char *problem = NULL;

	if (other && X509_CRL_match(other, list) == 0)
		return 0;
	/* OpenSSL would heed just one. */
	if (other)
		problem = "is there twice, and the two differ";
	else if (end && X509_cmp_current_time(end) <= 0)
		problem = "has expired";
	else if (X509_cmp_current_time(X509_CRL_get0_lastUpdate(list)) >= 0)
		problem = "is not valid yet";
	if (problem)
		return error_set(error, -EINVAL, "the revocation list of %s %s",
				 X509_NAME_TEXT(X509_CRL_get_issuer(list)), problem);
	if (!X509_STORE_add_crl(trust->store, list) || !sk_X509_CRL_push(trust->lists, list))
		return error_set(error, -ENOMEM, "%m");
	X509_CRL_up_ref(list);
	return 0;
}

/* Returns how many there are. */
static int add_lists(struct trust *trust, const STACK_OF(X509_INFO) * blocks, struct error *error)
{
	int count = 0;

	for (int i = 0; i < sk_X509_INFO_num(blocks); i++) {
		X509_CRL *list = sk_X509_INFO_value(blocks, i)->crl;
		int r = list ? add_list(trust, list, error) : 0;

		if (r < 0)
			return r;
		count += list != NULL;
	}
	return count;
}

static int load_client_ca(struct trust *trust, const char *path, struct error *error)
{
	CLEANUP(blocks_freep) STACK_OF(X509_INFO) *blocks = NULL;
	int r = read_pem("ClientCA", path, &blocks, error);

	if (r < 0)
		return r;
	for (int i = 0; i < sk_X509_INFO_num(blocks); i++) {
		X509 *authority = sk_X509_INFO_value(blocks, i)->x509;

		if (authority && (!X509_STORE_add_cert(trust->store, authority) ||
				  !X509_add_cert(trust->authorities, authority, X509_ADD_FLAG_UP_REF)))
			return error_set(error, -ENOMEM, "%m");
	}
	if (!sk_X509_num(trust->authorities))
		return error_set(error, -EINVAL, "ClientCA: %s is not a list of PEM certificates", path);
	r = add_lists(trust, blocks, error);
	return r < 0 ? error_wrap(error, r, "ClientCA: %s", path) : 0;
}

static int load_crl(struct trust *trust, const char *path, struct error *error)
{
	CLEANUP(blocks_freep) STACK_OF(X509_INFO) *blocks = NULL;
	int r = read_pem("CRL", path, &blocks, error);

	if (r < 0)
		return r;
	r = add_lists(trust, blocks, error);
	if (r < 0)
		return error_wrap(error, r, "CRL: %s", path);
	return r ? 0 : error_set(error, -EINVAL, "CRL: %s is not a PEM revocation list", path);
}

static int check_every_authority_has_list(const struct trust *trust, struct error *error)
{
	for (int i = 0; sk_X509_CRL_num(trust->lists) && i < sk_X509_num(trust->authorities); i++) {
		const X509 *authority = sk_X509_value(trust->authorities, i);

		if (!has_list(trust, authority))
			return error_set(error, -EINVAL,
					 "CRL: there is no revocation list from %s; each authority of "
					 "ClientCA needs one",
					 X509_NAME_TEXT(X509_get_subject_name(authority)));
	}
	return 0;
}

static int check_no_list_is_lost(const struct trust *old, const struct trust *trust, struct error *error)
{
	for (int i = 0; i < sk_X509_CRL_num(old->lists); i++) {
		X509_CRL *was = sk_X509_CRL_value(old->lists, i), *now = counterpart_of(trust, was);

		if (!sk_X509_CRL_num(trust->lists) || (now && is_newer(was, now)))
			return error_set(error, -EINVAL,
					 "CRL: the revocation list of %s is %s, which could admit more "
					 "clients; that takes a restart",
					 X509_NAME_TEXT(X509_CRL_get_issuer(was)),
					 now ? "older than the one in force" : "gone");
	}
	return 0;
}

static bool is_unheeded(const struct trust *trust, X509_CRL *list)
{
	X509_CRL *own = counterpart_of(trust, list);

	/* With none in force, it may be that of an intermediate which only the clients bring. */
	return own ? is_newer(list, own) : !sk_X509_CRL_num(trust->lists) || signer_of(trust, list);
}

/* Whether this file has a list that matters, or may have. */
static bool has_unheeded_list(const struct trust *trust, int folder_fd, const char *name)
{
	CLEANUP(buffer_done) struct buffer content = {0};
	CLEANUP(blocks_freep) STACK_OF(X509_INFO) *blocks = NULL;
	CLEANUP(X509_CRL_freep) X509_CRL *binary = NULL;
	bool has_lists = false;
	struct stat status;

	if (fstatat(folder_fd, name, &status, 0) == 0 && !S_ISREG(status.st_mode))
		return false;
	if (read_file_at(folder_fd, name, FILE_MAX, &content) == 0) {
		binary = d2i_X509_CRL(NULL, &(const uint8_t *){content.data}, (long)content.size);
		blocks = count_in(&content, PEM_STRING_X509_CRL) ? parse_pem(&content) : NULL;
	}
	if (binary)
		return is_unheeded(trust, binary);
	for (int i = 0; i < sk_X509_INFO_num(blocks); i++) {
		X509_CRL *list = sk_X509_INFO_value(blocks, i)->crl;

		if (list && is_unheeded(trust, list))
			return true;
		has_lists |= list != NULL;
	}
	/* One that cannot be read is judged by its name. */
	return !has_lists && !sk_X509_CRL_num(trust->lists) &&
	       (strcasestr(name, ".crl") || strcasestr(name, "crl.pem"));
}

/* Other servers find a list by its place. Whoever puts one there believes that it is in force. */
static int check_no_list_lies_beside(const struct trust *trust, const char *client_ca, struct error *error)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", client_ca);

	const char *path = dirname(copy);
	CLEANUP(closedirp) DIR *folder = opendir(path);

	if (!folder)
		return error_set(error, negative_errno(),
				 "ClientCA: cannot look for revocation lists in %s: %m", path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (has_unheeded_list(trust, dirfd(folder), entry->d_name))
			return error_set(error, -EINVAL,
					 "CRL: %s/%s lies beside ClientCA but is not in force: name it in "
					 "CRL=, or move it away",
					 path, entry->d_name);
	return 0;
}

int trust_load(const struct settings *settings, const struct trust *old, struct trust *trust,
	       struct error *error)
{
	CLEANUP(trust_done)
	struct trust made = {sk_X509_new_null(), sk_X509_CRL_new_null(), X509_STORE_new()};
	int r;

	if (!made.authorities || !made.lists || !made.store)
		return error_set(error, -ENOMEM, "%m");
	r = load_client_ca(&made, settings->client_ca, error);
	if (r >= 0 && *settings->crl)
		r = load_crl(&made, settings->crl, error);
	if (r >= 0)
		r = check_every_authority_has_list(&made, error);
	if (r >= 0 && old)
		r = check_no_list_is_lost(old, &made, error);
	if (r >= 0)
		r = check_no_list_lies_beside(&made, settings->client_ca, error);
	/* Or the next connection would be blamed. */
	ERR_clear_error();
	if (r < 0)
		return r;
	if (sk_X509_CRL_num(made.lists))
		X509_STORE_set_flags(made.store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
	*trust = made;
	made = (struct trust){0};
	return 0;
}

static bool has_listed_intermediate(const struct trust *trust, X509 *issuer)
{
	for (int i = 0; i < sk_X509_num(trust->authorities); i++) {
		X509 *authority = sk_X509_value(trust->authorities, i);

		if (X509_self_signed(authority, false) != 1 &&
		    X509_check_issued(issuer, authority) == X509_V_OK)
			return true;
	}
	return false;
}

const char *trust_objection(const struct trust *trust, X509 *certificate, STACK_OF(X509) * intermediates)
{
	CLEANUP(X509_STORE_CTX_freep) X509_STORE_CTX *check = X509_STORE_CTX_new();

	if (!check || !X509_STORE_CTX_init(check, trust->store, certificate, intermediates) ||
	    !X509_STORE_CTX_set_default(check, "ssl_client"))
		return "out of memory";
	if (X509_verify_cert(check) != 1) {
		ERR_clear_error();
		return X509_verify_cert_error_string(X509_STORE_CTX_get_error(check));
	}

	int presented = X509_STORE_CTX_get_num_untrusted(check);

	/* The root has to be in ClientCA to end the chain. That must not admit all of its other authorities.
	 */
	if (presented > 1 &&
	    has_listed_intermediate(trust, sk_X509_value(X509_STORE_CTX_get0_chain(check), presented)))
		return "ClientCA does not list its authority";
	return NULL;
}

int64_t trust_expiry(const struct trust *trust)
{
	int64_t first = 0;

	for (int i = 0; i < sk_X509_CRL_num(trust->lists); i++) {
		int64_t end = x509_seconds(X509_CRL_get0_nextUpdate(sk_X509_CRL_value(trust->lists, i)));

		if (end && (!first || end < first))
			first = end;
	}
	return first;
}
