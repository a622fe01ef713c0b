/* libevent 2.1 has no HTTP client for a Unix socket, and the daemon's answers need little of one. */
#include "gateway/forward.h"

#include <event2/buffer.h>
#include <sys/un.h>

#include "common/base/parse.h"
#include "gateway/x509.h"

enum {
	HTTP_BAD_GATEWAY = 502,
	HTTP_GATEWAY_TIMEOUT = 504,
	HEAD_MAX = 8192,
	UNSENT_MAX = 128 * 1024,
	CONVERTED_MAX = 4 * 1024 * 1024,
	/* Half of what the daemon reads at once, so that local clients always get their turn. */
	DOWNLOADS_MAX = 16,
	DOWNLOADS_PER_CLIENT = 4,
};

struct forward {
	LIST_ENTRY(forward) link;
	struct errand errand; /* without its texts */
	char subject[X509_NAME_TEXT_SIZE];
	struct evhttp_request *http;
	struct evhttp_connection *client;
	struct bufferevent *daemon; /* NULL once it has said all that it will */
	int status;                 /* 0 until the head has come */
	bool replying;              /* the client has been sent something */
	uint64_t remaining;         /* of the body */
};

static void hang_up(struct forward *forward)
{
	if (forward->daemon)
		bufferevent_free(TAKE_PTR(forward->daemon));
}

/* Returns the request. Ending that closes the connection, which must not find the forward any more. */
static struct evhttp_request *forward_free(struct forward *forward)
{
	struct evhttp_request *http = forward->http;

	LIST_REMOVE(forward, link);
	hang_up(forward);
	free(forward);
	return http;
}

static size_t unsent(const struct forward *forward)
{
	return evbuffer_get_length(
		bufferevent_get_output(evhttp_connection_get_bufferevent(forward->client)));
}

/*
 * TLS buffers report late that they were empty, when they may have been filled again. evhttp would take that
 * for the end, and cut the answer short. So the answer ends here, and only when nothing is left.
 */
static void on_drained(struct evhttp_connection *connection UNUSED, void *context)
{
	struct forward *forward = context;

	if (forward->daemon)
		bufferevent_enable(forward->daemon, EV_READ);
	else if (!unsent(forward))
		evhttp_send_reply_end(forward_free(forward));
}

static void fail(struct forward *forward, int status, const char *cause)
{
	struct errand errand = forward->errand;

	if (errand.convert) {
		errand.convert(forward_free(forward), NULL, errand.context);
	} else if (forward->replying) {
		/* The client can tell by the length that it was promised. */
		hang_up(forward);
		on_drained(NULL, forward);
	} else {
		struct evhttp_request *http = forward_free(forward);

		evhttp_remove_header(evhttp_request_get_output_headers(http), "Content-Length");
		evhttp_remove_header(evhttp_request_get_output_headers(http), "Content-Type");
		reply_error(http, status, "%s", cause);
	}
}

static void take_header(struct forward *forward, char *line)
{
	static const char *const passed_on[] = {"Content-Length", "Content-Type", "Retry-After"};
	const char *name = strsep(&line, ":");

	if (!line)
		return;
	if (strcasecmp(name, "Content-Length") == 0)
		parse_u64(line, &forward->remaining);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on) && !forward->errand.convert; i++)
		if (strcasecmp(name, passed_on[i]) == 0)
			evhttp_add_header(evhttp_request_get_output_headers(forward->http), passed_on[i],
					  line + strspn(line, " "));
}

/* -EAGAIN until all of it has come. Every answer of the daemon has a body, and says how long that is. */
static int read_head(struct forward *forward, struct evbuffer *input)
{
	ssize_t length = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;
	char head[HEAD_MAX + 1], *state;

	if (length < 0 && evbuffer_get_length(input) <= HEAD_MAX)
		return -EAGAIN;
	if (length < 0 || length > HEAD_MAX || evbuffer_remove(input, head, length) != length)
		return -EBADMSG;
	evbuffer_drain(input, 4);
	head[length] = '\0';

	char *line = strtok_r(head, "\r\n", &state);
	const char *code = line && startswith(line, "HTTP/1.") ? strchr(line, ' ') : NULL;
	long status = code ? strtol(code, NULL, 10) : 0;

	if (status < HTTP_OK || status > 599)
		return -EBADMSG;
	forward->status = (int)status;
	forward->remaining = UINT64_MAX;
	while ((line = strtok_r(NULL, "\r\n", &state)))
		take_header(forward, line);
	return forward->remaining == UINT64_MAX ? -EBADMSG : 0;
}

static void convert_body(struct forward *forward, struct evbuffer *input)
{
	struct errand errand = forward->errand;
	json_auto_t *answer = NULL;

	if (forward->status == HTTP_OK && forward->remaining <= CONVERTED_MAX) {
		if (evbuffer_get_length(input) < forward->remaining)
			return;
		answer = json_loadb((const char *)evbuffer_pullup(input, -1), forward->remaining, 0, NULL);
	}
	errand.convert(forward_free(forward), json_is_object(answer) ? answer : NULL, errand.context);
}

static void relay_body(struct forward *forward, struct evbuffer *input)
{
	struct evbuffer *chunk = evhttp_request_get_output_buffer(forward->http);
	size_t size = MIN(evbuffer_get_length(input), forward->remaining);
	int status = forward->status;

	if (!forward->remaining) {
		evhttp_send_reply(forward_free(forward), status, status_phrase(status), NULL);
		return;
	}
	if (!size)
		return;
	if (!forward->replying)
		evhttp_send_reply_start(forward->http, status, status_phrase(status));
	forward->replying = true;
	forward->remaining -= size;
	evbuffer_remove_buffer(input, chunk, size);
	evhttp_send_reply_chunk_with_cb(forward->http, chunk, on_drained, forward);
	if (!forward->remaining)
		hang_up(forward);
	else if (unsent(forward) >= UNSENT_MAX)
		bufferevent_disable(forward->daemon, EV_READ);
}

static void on_readable(struct bufferevent *daemon, void *context)
{
	struct forward *forward = context;
	struct evbuffer *input = bufferevent_get_input(daemon);
	int r = forward->status ? 0 : read_head(forward, input);

	if (r == -EAGAIN)
		return;
	if (r < 0)
		fail(forward, HTTP_BAD_GATEWAY, "the answer from lookbackd's socket makes no sense");
	else if (forward->errand.convert)
		convert_body(forward, input);
	else
		relay_body(forward, input);
}

static void on_trouble(struct bufferevent *daemon UNUSED, short what, void *forward)
{
	if (what & BEV_EVENT_TIMEOUT)
		fail(forward, HTTP_GATEWAY_TIMEOUT, "lookbackd does not answer");
	else
		fail(forward, HTTP_BAD_GATEWAY, "lookbackd hung up before it had answered");
}

static int connect_daemon(struct forward *forward, const char *path)
{
	CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return negative_errno();
	forward->daemon = bufferevent_socket_new(evhttp_connection_get_base(forward->client), fd,
						 BEV_OPT_CLOSE_ON_FREE);
	if (!forward->daemon)
		return -ENOMEM;
	take_fd(&fd);
	bufferevent_setcb(forward->daemon, on_readable, NULL, on_trouble, forward);
	return 0;
}

/* The head is all ours: none of the client's headers reaches the daemon. */
static int send_request(struct forward *forward, const struct errand *errand)
{
	struct evbuffer *body = evhttp_request_get_input_buffer(forward->http);
	struct evbuffer *output = bufferevent_get_output(forward->daemon);
	struct timeval silence = {.tv_sec = errand->silence_seconds};

	if (evbuffer_add_printf(output,
				"%s %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n" CLIENT_HEADER
				": %s at %s\r\nContent-Length: %zu\r\n\r\n",
				errand->post ? "POST" : "GET", errand->path, errand->subject, errand->address,
				errand->post ? evbuffer_get_length(body) : 0) < 0 ||
	    (errand->post && evbuffer_add_buffer(output, body) < 0) ||
	    bufferevent_set_timeouts(forward->daemon, silence.tv_sec ? &silence : NULL, NULL) < 0 ||
	    bufferevent_enable(forward->daemon, EV_READ) < 0)
		return -ENOMEM;
	return 0;
}

static bool may_download(const struct forwards *forwards, const char *subject)
{
	size_t all = 0, own = 0;

	for (struct forward *forward = LIST_FIRST(forwards); forward; forward = LIST_NEXT(forward, link)) {
		all += forward->errand.download;
		own += forward->errand.download && streq(forward->subject, subject);
	}
	return all < DOWNLOADS_MAX && own < DOWNLOADS_PER_CLIENT;
}

void forward_start(struct forwards *forwards, struct evhttp_request *http, const struct errand *errand)
{
	if (errand->download && !may_download(forwards, errand->subject)) {
		reply_error(http, HTTP_SERVUNAVAIL, "too many downloads: %d at once, and %d for one client",
			    DOWNLOADS_MAX, DOWNLOADS_PER_CLIENT);
		return;
	}

	struct forward *forward = malloc(sizeof(*forward));
	struct error error;

	if (!forward) {
		reply_error(http, HTTP_SERVUNAVAIL, "out of memory");
		return;
	}
	*forward = (struct forward){
		.errand = *errand, .http = http, .client = evhttp_request_get_connection(http)};
	snprintf(forward->subject, sizeof(forward->subject), "%s", errand->subject);
	LIST_INSERT_HEAD(forwards, forward, link);

	int r = connect_daemon(forward, errand->socket);

	if (r >= 0 && (r = send_request(forward, errand)) >= 0)
		return;
	if (r == -ENOENT || r == -ECONNREFUSED)
		error_format(&error, r, false, "lookbackd is not running: nothing listens at %s",
			     errand->socket);
	else
		error_format(&error, r, false, "the gateway cannot connect to %s: %m", errand->socket);
	fail(forward, HTTP_BAD_GATEWAY, error.text);
}

static void abandon(struct forward *forward)
{
	struct evhttp_request *http = forward_free(forward);

	/* A connection frees the request that it still has. */
	if (!evhttp_request_get_connection(http))
		evhttp_request_free(http);
}

void forwards_connection_closed(struct forwards *forwards, struct evhttp_connection *connection)
{
	struct forward *forward = LIST_FIRST(forwards);

	while (forward && forward->client != connection)
		forward = LIST_NEXT(forward, link);
	if (forward)
		abandon(forward);
}

void forwards_review(struct forwards *forwards, forward_check *may_go_on, void *context)
{
	for (struct forward *forward = LIST_FIRST(forwards), *next; forward; forward = next) {
		next = LIST_NEXT(forward, link);
		if (!may_go_on(forward->client, &forward->errand, context))
			evhttp_connection_free(forward->client);
	}
}

void forwards_done(struct forwards *forwards)
{
	for (struct forward *forward = LIST_FIRST(forwards), *next; forward; forward = next) {
		next = LIST_NEXT(forward, link);
		abandon(forward);
	}
}
