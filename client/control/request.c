#include "client/control/request.h"

#include <curl/curl.h>

#include "common/io.h"

#define ANSWER_MAX (256 * MIB)

enum { HTTP_OK = 200, SILENCE_SECONDS = 30 };

struct exchange {
	const char *socket, *route;
	const char *body; /* NULL for GET */
	int fd;           /* takes a successful answer, unless it is -1 */
	struct buffer answer;
	CURL *curl;
	int write_error;
};

static long answer_status(const struct exchange *exchange)
{
	long status = 0;

	curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t on_data(char *data, size_t one UNUSED, size_t size, void *context)
{
	struct exchange *exchange = context;

	if (exchange->fd >= 0 && answer_status(exchange) == HTTP_OK)
		exchange->write_error = write_all(exchange->fd, data, size);
	else if (exchange->answer.size + size > ANSWER_MAX)
		exchange->write_error = -EFBIG;
	else
		exchange->write_error = buffer_append(&exchange->answer, data, size);
	return exchange->write_error < 0 ? 0 : size;
}

static int explain_transfer(const struct exchange *exchange, CURLcode code, struct error *error)
{
	long cause = 0;

	curl_easy_getinfo(exchange->curl, CURLINFO_OS_ERRNO, &cause);
	if (exchange->write_error < 0)
		return error_set(error, exchange->write_error, "cannot keep the answer: %m");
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
	return error_set(error, -EIO, "cannot talk to %s: %s", exchange->socket, curl_easy_strerror(code));
}

static json_t *parse_answer(const struct exchange *exchange)
{
	return json_loadb((const char *)exchange->answer.data, exchange->answer.size, 0, NULL);
}

static int explain_status(const struct exchange *exchange, struct error *error)
{
	json_auto_t *answer = parse_answer(exchange);
	const char *text = member_text(answer, "error", NULL);

	if (text)
		return error_set(error, -EREMOTEIO, "%s", text);
	return error_set(error, -EREMOTEIO, "%s answered with HTTP status %ld", exchange->socket,
			 answer_status(exchange));
}

static int perform(struct exchange *exchange, struct error *error)
{
	CLEANUP(freep) char *url = NULL;
	CURL *curl = exchange->curl = curl_easy_init();

	/* Without a path, libcurl would go to the network. */
	if (!curl || !*exchange->socket || asprintf(&url, "http://localhost%s", exchange->route) < 0 ||
	    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, exchange->socket) != CURLE_OK)
		return error_set(error, -EINVAL, "cannot use \"%s\" as a socket", exchange->socket);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)SILENCE_SECONDS);
	if (exchange->body) {
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->body);
	} else {
		curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
		curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
	}
	CURLcode code = curl_easy_perform(curl);

	if (code != CURLE_OK)
		return explain_transfer(exchange, code, error);
	return answer_status(exchange) == HTTP_OK ? 0 : explain_status(exchange, error);
}

static void exchange_done(struct exchange *exchange)
{
	curl_easy_cleanup(exchange->curl);
	buffer_done(&exchange->answer);
}

static int request_json(const char *socket, const char *route, const char *body, json_t **answer,
			struct error *error)
{
	CLEANUP(exchange_done)
	struct exchange exchange = {.socket = socket, .route = route, .body = body, .fd = -1};
	int r = perform(&exchange, error);

	if (r < 0)
		return r;
	json_auto_t *parsed = parse_answer(&exchange);

	if (!json_is_object(parsed))
		return error_set(error, -EBADMSG, "%s did not answer with a JSON object", socket);
	*answer = TAKE_PTR(parsed);
	return 0;
}

int request_get(const char *socket, const char *route, json_t **answer, struct error *error)
{
	return request_json(socket, route, NULL, answer, error);
}

int request_post(const char *socket, const char *route, const json_t *body, json_t **answer,
		 struct error *error)
{
	CLEANUP(freep) char *text = json_dumps(body, JSON_COMPACT);

	return text ? request_json(socket, route, text, answer, error) : error_set(error, -ENOMEM, "%m");
}

int request_snapshot_file(const char *socket, const char *name, int fd, struct error *error)
{
	char route[256];
	CLEANUP(exchange_done) struct exchange exchange = {.socket = socket, .route = route, .fd = fd};

	snprintf(route, sizeof(route), "/v1/snapshots/%s", name);
	return perform(&exchange, error);
}

const char *member_text(const json_t *object, const char *key, const char *fallback)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : fallback;
}

uint64_t member_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

void print_answer(const json_t *answer)
{
	json_dumpf(answer, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	putchar('\n');
}
