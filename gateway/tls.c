#include "gateway/tls.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <time.h>

#include "gateway/log.h"
#include "gateway/tcp.h"
#include "gateway/x509.h"

static int bad_file(const char *key, const char *path, const char *expected, struct error *error)
{
	if (ERR_SYSTEM_ERROR(ERR_peek_error()))
		error_format(error, -EINVAL, false, "%s: cannot read %s: %s", key, path, x509_first_error());
	else
		error_format(error, -EINVAL, false, "%s: %s is not %s (%s)", key, path, expected,
			     x509_first_error());
	ERR_clear_error();
	return -EINVAL;
}

static void log_refusal(const SSL *tls, int where, int alert)
{
	struct sockaddr_storage peer = {0};
	long verdict = SSL_get_verify_result(tls);
	char name[TCP_NAME_SIZE];

	/* One that connects and leaves, as a health check does, is not worth a line. */
	if (!(where & SSL_CB_ALERT) || alert >> 8 != SSL3_AL_FATAL ||
	    ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
		return;
	getpeername(SSL_get_fd(tls), (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
	tcp_peer_name((struct sockaddr *)&peer, name);
	if (where & SSL_CB_READ)
		log_info("%s broke off: %s", name, SSL_alert_desc_string_long(alert));
	else
		log_info("refused %s: %s", name,
			 verdict == X509_V_OK ? x509_first_error() : X509_verify_cert_error_string(verdict));
}

static int load_own(SSL_CTX *context, const struct settings *settings, struct error *error)
{
	SSL_CTX_set_default_passwd_cb(context, x509_refuse_password);
	if (SSL_CTX_use_certificate_chain_file(context, settings->certificate) != 1)
		return bad_file("Certificate", settings->certificate, "a usable PEM certificate", error);
	if (SSL_CTX_use_PrivateKey_file(context, settings->key, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(context) != 1)
		return bad_file("Key", settings->key, "the certificate's key in PEM, without a password",
				error);
	if (tls_expiry(context) < time(NULL))
		log_warning("%s has expired: clients will refuse it", settings->certificate);
	return 0;
}

/* The other hosts' certificates are like ours, and one host's key must not open all the others. */
static int check_own_is_no_client(SSL_CTX *context, const struct settings *settings,
				  const struct trust *trust, struct error *error)
{
	STACK_OF(X509) *intermediates = NULL;

	SSL_CTX_get0_chain_certs(context, &intermediates);
	if (settings->given.allowed || !settings->allows_all ||
	    trust_objection(trust, SSL_CTX_get0_certificate(context), intermediates))
		return 0;
	return error_set(
		error, -EINVAL,
		"Certificate: %s would pass as a client's too: limit it to serverAuth, or set AllowClient=",
		settings->certificate);
}

int tls_context_new(const struct settings *settings, const struct trust *trust, SSL_CTX **context,
		    struct error *error)
{
	ERR_clear_error();

	CLEANUP(SSL_CTX_freep) SSL_CTX *made = SSL_CTX_new(TLS_server_method());
	int r;

	/* A resumed session would skip the checks, and so outlive a revocation. */
	if (!made || !SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) ||
	    !SSL_CTX_set_num_tickets(made, 0))
		return error_set(error, -EIO, "cannot set up TLS 1.3: %s", x509_first_error());
	SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_verify(made, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
	SSL_CTX_set_info_callback(made, log_refusal);
	SSL_CTX_set1_cert_store(made, trust->store);
	if ((r = load_own(made, settings, error)) < 0 ||
	    (r = check_own_is_no_client(made, settings, trust, error)) < 0)
		return r;
	*context = TAKE_PTR(made);
	return 0;
}

int64_t tls_expiry(const SSL_CTX *context)
{
	return x509_seconds(X509_get0_notAfter(SSL_CTX_get0_certificate(context)));
}

struct bufferevent *tls_buffers_new(SSL_CTX *context, struct event_base *base)
{
	SSL *tls = SSL_new(context);

	/* It frees tls, also if it fails. */
	return tls ? bufferevent_openssl_socket_new(base, -1, tls, BUFFEREVENT_SSL_ACCEPTING,
						    BEV_OPT_CLOSE_ON_FREE)
		   : NULL;
}

static SSL *established(struct evhttp_connection *connection)
{
	SSL *tls = bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(connection));

	return tls && SSL_is_init_finished(tls) ? tls : NULL;
}

void tls_close(struct evhttp_connection *connection)
{
	SSL *tls = established(connection);

	if (tls)
		SSL_shutdown(tls);
	/* Or the next connection would be blamed. */
	ERR_clear_error();
}

X509 *tls_client(struct evhttp_connection *connection)
{
	const SSL *tls = established(connection);

	return tls && SSL_get_verify_result(tls) == X509_V_OK ? SSL_get0_peer_certificate(tls) : NULL;
}

const char *tls_objection(struct evhttp_connection *connection, const struct trust *trust)
{
	X509 *client = tls_client(connection);

	return client ? trust_objection(trust, client, SSL_get_peer_cert_chain(established(connection)))
		      : "a client certificate is needed";
}

bool tls_is_named(X509 *certificate, const struct client_names *names)
{
	for (size_t i = 0; i < names->count; i++)
		if (X509_check_host(certificate, names->names[i], 0,
				    X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS,
				    NULL) == 1)
			return true;
	return false;
}
