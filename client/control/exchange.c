#include "client/control/exchange.h"

#include <inttypes.h>

#include "client/control/request.h"
#include "common/base/io.h"

/* Of what is kept in memory. Many hosts may answer at once, and none is trusted. */
#define ANSWER_MAX (256 * MIB)
#define REMOTE_ANSWER_MAX (8 * MIB)

enum { HTTP_OK = 200, SILENCE_SECONDS = 30, REMOTE_CONNECT_SECONDS = 10 };

static long answer_status(const struct exchange *exchange)
{
	long status = 0;

	libcurl.easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static int keep(struct exchange *exchange, const char *data, size_t size)
{
	if (exchange->fd < 0 || answer_status(exchange) != HTTP_OK) {
		if (exchange->answer.size + size > (exchange->host ? REMOTE_ANSWER_MAX : ANSWER_MAX))
			return -EMSGSIZE;
		return buffer_append(&exchange->answer, data, size);
	}
	exchange->written += size;
	if (exchange->size && exchange->written > exchange->size)
		return -EMSGSIZE;
	return write_all(exchange->fd, data, size);
}

static size_t on_data(char *data, size_t one UNUSED, size_t size, void *context)
{
	struct exchange *exchange = context;

	exchange->write_error = keep(exchange, data, size);
	return exchange->write_error < 0 ? 0 : size;
}

static int explain_local(const struct exchange *exchange, CURLcode code, long cause, struct error *error)
{
	if (code == CURLE_COULDNT_CONNECT && (cause == ENOENT || cause == ECONNREFUSED))
		return error_set(error, -ECONNREFUSED, "lookbackd is not running: nothing listens at %s",
				 exchange->socket);
	if (code == CURLE_COULDNT_CONNECT && cause)
		return error_set(error, (int)-cause, "cannot connect to %s: %m%s", exchange->socket,
				 cause == EACCES ? "; it is for the daemon's user and group" : "");
	if (code == CURLE_OPERATION_TIMEDOUT)
		return error_set(error, -ETIMEDOUT, "lookbackd at %s was silent for %d s", exchange->socket,
				 SILENCE_SECONDS);
	if (code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR)
		return error_set(error, -ECONNRESET, "lookbackd at %s hung up before it had answered in full",
				 exchange->socket);
	return error_set(error, -EIO, "cannot talk to %s: %s", exchange->socket, libcurl.easy_strerror(code));
}

static int explain_remote(const struct exchange *exchange, CURLcode code, long cause, struct error *error)
{
	const char *detail = *exchange->detail ? exchange->detail : libcurl.easy_strerror(code);
	curl_off_t handshake_time = 0;

	libcurl.easy_getinfo(exchange->curl, CURLINFO_APPCONNECT_TIME_T, &handshake_time);
	switch (code) {
	case CURLE_COULDNT_RESOLVE_HOST:
		return error_set(error, -EHOSTUNREACH, "cannot find its address");
	case CURLE_COULDNT_CONNECT:
		return error_set(error, cause ? (int)-cause : -EHOSTUNREACH, "cannot connect to port %u: %m",
				 exchange->host->address.port);
	case CURLE_OPERATION_TIMEDOUT:
		if (!handshake_time)
			return error_set(error, -ETIMEDOUT, "no connection within %d s",
					 REMOTE_CONNECT_SECONDS);
		return error_set(error, -ETIMEDOUT, "silent for %d s", SILENCE_SECONDS);
	case CURLE_PEER_FAILED_VERIFICATION:
		return error_set(error, -EKEYREJECTED, "cannot trust its certificate: %s", detail);
	case CURLE_PARTIAL_FILE:
		return error_set(error, -ECONNRESET, "hung up before it had answered in full");
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
		if (answer_status(exchange))
			return error_set(error, -ECONNRESET, "hung up before it had answered in full");
		/* In TLS 1.3 the verdict on our certificate comes after the handshake, and may get lost. */
		return error_set(error, -ECONNRESET, "hung up; does it accept %s? (%s)",
				 exchange->credentials->certificate, detail);
	default:
		return error_set(error, -EIO, "%s", detail);
	}
}

static int explain_transfer(const struct exchange *exchange, CURLcode code, struct error *error)
{
	long cause = 0;

	libcurl.easy_getinfo(exchange->curl, CURLINFO_OS_ERRNO, &cause);
	if (exchange->write_error == -EMSGSIZE)
		return error_set(error, -EMSGSIZE, "the answer is longer than it may be");
	if (exchange->write_error < 0)
		return error_set(error, exchange->write_error, "cannot keep the answer: %m");
	return (exchange->host ? explain_remote : explain_local)(exchange, code, cause, error);
}

static json_t *parse_answer(const struct exchange *exchange)
{
	return json_loadb((const char *)exchange->answer.data, exchange->answer.size, 0, NULL);
}

static const char *peer(const struct exchange *exchange)
{
	return exchange->host ? "it" : exchange->socket;
}

int64_t exchange_retry_after(const struct exchange *exchange)
{
	curl_off_t seconds = 0;

	libcurl.easy_getinfo(exchange->curl, CURLINFO_RETRY_AFTER, &seconds);
	return MAX(seconds, 0);
}

static int explain_status(const struct exchange *exchange, struct error *error)
{
	json_auto_t *answer = parse_answer(exchange);
	const char *text = member_text(answer, "error", NULL);
	int64_t wait = exchange_retry_after(exchange);

	if (text && wait)
		return error_set(error, -EREMOTEIO, "%.400s (retry after %" PRId64 " s)", text, wait);
	if (text)
		return error_set(error, -EREMOTEIO, "%s", text);
	return error_set(error, -EREMOTEIO, "%s answered with HTTP status %ld", peer(exchange),
			 answer_status(exchange));
}

static int aim_at_socket(struct exchange *exchange, struct error *error)
{
	char url[512];

	snprintf(url, sizeof(url), "http://localhost%s", exchange->route);
	/* Without a path, libcurl would go to the network. */
	if (!*exchange->socket ||
	    libcurl.easy_setopt(exchange->curl, CURLOPT_UNIX_SOCKET_PATH, exchange->socket) ||
	    libcurl.easy_setopt(exchange->curl, CURLOPT_URL, url))
		return error_set(error, -EINVAL, "cannot use \"%s\" as a socket", exchange->socket);
	libcurl.easy_setopt(exchange->curl, CURLOPT_CONNECTTIMEOUT, (long)SILENCE_SECONDS);
	return 0;
}

static int aim_at_host(struct exchange *exchange, struct error *error)
{
	const struct address *address = &exchange->host->address;
	const struct credentials *credentials = exchange->credentials;
	bool ipv6 = strchr(address->host, ':');
	CURL *curl = exchange->curl;
	char url[1024];

	snprintf(url, sizeof(url), "https://%s%s%s:%u%s", ipv6 ? "[" : "", address->host, ipv6 ? "]" : "",
		 address->port, exchange->route);
	/* Without the system's folder of authorities, only the fleet's own can vouch for a gateway. */
	if (libcurl.easy_setopt(curl, CURLOPT_URL, url) || libcurl.easy_setopt(curl, CURLOPT_CAPATH, NULL) ||
	    libcurl.easy_setopt(curl, CURLOPT_CAINFO, credentials->ca) ||
	    libcurl.easy_setopt(curl, CURLOPT_SSLCERT, credentials->certificate) ||
	    libcurl.easy_setopt(curl, CURLOPT_SSLKEY, credentials->key) ||
	    libcurl.easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_3))
		return error_set(error, -ENOTSUP, "libcurl cannot set up TLS 1.3 with these certificates");
	/* Or each host would ask the terminal for it, while the others wait. */
	libcurl.easy_setopt(curl, CURLOPT_KEYPASSWD, "");
	libcurl.easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	libcurl.easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)REMOTE_CONNECT_SECONDS);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Giving up on a host must not wait for a lookup of its name that hangs. */
	libcurl.easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
	return 0;
}

int exchange_prepare(struct exchange *exchange, struct error *error)
{
	int r = libcurl_load(error);

	if (r < 0)
		return r;

	CURL *curl = exchange->curl = libcurl.easy_init();

	if (!curl)
		return error_set(error, -ENOMEM, "cannot start libcurl");
	libcurl.easy_setopt(curl, CURLOPT_PROXY, "");
	libcurl.easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->detail);
	libcurl.easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
	libcurl.easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	if (exchange->body) {
		libcurl.easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->body);
	} else {
		libcurl.easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
		libcurl.easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
	}
	return exchange->host ? aim_at_host(exchange, error) : aim_at_socket(exchange, error);
}

int exchange_finish(struct exchange *exchange, CURLcode code, json_t **answer, struct error *error)
{
	if (code != CURLE_OK)
		return explain_transfer(exchange, code, error);
	if (answer_status(exchange) != HTTP_OK)
		return explain_status(exchange, error);
	if (exchange->size && exchange->written != exchange->size)
		return error_set(error, -EBADMSG, "%" PRIu64 " bytes came, of %" PRIu64, exchange->written,
				 exchange->size);
	if (!answer)
		return 0;

	json_auto_t *parsed = parse_answer(exchange);

	if (!json_is_object(parsed))
		return error_set(error, -EBADMSG, "%s did not answer with a JSON object", peer(exchange));
	*answer = TAKE_PTR(parsed);
	return 0;
}

void exchange_done(struct exchange *exchange)
{
	if (exchange->curl)
		libcurl.easy_cleanup(TAKE_PTR(exchange->curl));
	buffer_done(&exchange->answer);
}
