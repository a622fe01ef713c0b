#include "common/http/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <stdarg.h>

#include "common/base/text.h"

enum {
	HEADERS_MAX = 8192,
	BODY_MAX = 4096,
	UNPARSED_MAX = 65536,
	SILENCE_SECONDS = 60,
	ACCEPT_RETRY_USEC = 200000,
	ORIGIN_BITS = 10,
};

/* A free slot has no buffers; a connection that was just accepted has no http yet. */
struct slot {
	struct http_server *server;
	struct bufferevent *buffers;
	struct evhttp_connection *http;
	struct event *deadline;
	uint64_t arrival; /* counts connections */
	unsigned origin;
	bool has_asked;
};

struct http_server {
	struct server_handler handler;
	struct evhttp *http;
	struct evconnlistener *listener; /* evhttp's */
	struct event *adopt, *retry;
	bool accept_failing;
	uint64_t arrivals;
	struct slot *end;
	struct slot slots[];
};

/* evhttp takes the listener's context for itself, so its error callback has no other way here. */
static struct http_server *the_server;

static struct slot *find_slot(struct http_server *server, const struct bufferevent *buffers)
{
	for (struct slot *slot = server->slots; slot < server->end; slot++)
		if (slot->buffers == buffers)
			return slot;
	return NULL;
}

static struct slot *free_slot(struct http_server *server)
{
	return find_slot(server, NULL);
}

/* Clients over the limit wait in the kernel's backlog. */
static void regulate(struct http_server *server)
{
	if (free_slot(server) && !evtimer_pending(server->retry, NULL))
		evconnlistener_enable(server->listener);
	else
		evconnlistener_disable(server->listener);
}

static void on_retry(int fd UNUSED, short events UNUSED, void *context)
{
	regulate(context);
}

/* Out of descriptors, the socket stays readable, and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener UNUSED, void *context UNUSED)
{
	struct error error;

	error_set(&error, negative_errno(), "cannot accept clients for now: %m");
	if (!the_server->accept_failing)
		the_server->handler.warn(error.text, the_server->handler.context);
	the_server->accept_failing = true;
	evtimer_add(the_server->retry, &(struct timeval){.tv_usec = ACCEPT_RETRY_USEC});
	regulate(the_server);
}

static void on_closed(struct evhttp_connection *http, void *context)
{
	struct slot *slot = context;
	struct http_server *server = slot->server;

	/* libevent would do this only after it has closed the socket, whose number another thread may have by
	 * then. */
	bufferevent_disable(evhttp_connection_get_bufferevent(http), EV_READ | EV_WRITE);
	evtimer_del(slot->deadline);
	*slot = (struct slot){.server = server, .deadline = slot->deadline};
	server->handler.closed(http, server->handler.context);
	regulate(server);
}

static void on_deadline(int fd UNUSED, short events UNUSED, void *context)
{
	evhttp_connection_free(((struct slot *)context)->http);
}

static void set_deadline(struct slot *slot, uint64_t nanoseconds)
{
	struct timeval span = {nanoseconds / NSEC_PER_SEC, nanoseconds % NSEC_PER_SEC / NSEC_PER_USEC};

	evtimer_add(slot->deadline, &span);
}

/* A hash of the peer's IPv4 address, or of its IPv6 network, all of which one machine may own. */
static unsigned origin_of(struct evhttp_connection *http)
{
	const struct sockaddr *peer = evhttp_connection_get_addr(http);
	uint64_t key = 0;

	if (peer && peer->sa_family == AF_INET) {
		key = ((const struct sockaddr_in *)peer)->sin_addr.s_addr;
	} else if (peer && peer->sa_family == AF_INET6) {
		const struct in6_addr *address = &((const struct sockaddr_in6 *)peer)->sin6_addr;

		memcpy(&key, address->s6_addr + (IN6_IS_ADDR_V4MAPPED(address) ? 8 : 0), sizeof(key));
	}
	return key * 0x9e3779b97f4a7c15ULL >> (64 - ORIGIN_BITS);
}

/* Of the connections that have not asked yet, drops the oldest from where most of them come. */
static void make_room(struct http_server *server)
{
	unsigned silent[1 << ORIGIN_BITS] = {0};
	struct slot *chosen = NULL;

	for (struct slot *slot = server->slots; slot < server->end; slot++)
		silent[slot->origin] += !slot->has_asked;
	for (struct slot *slot = server->slots; slot < server->end; slot++) {
		/* The newest has had no chance to ask. */
		if (slot->has_asked || slot->arrival == server->arrivals)
			continue;
		if (!chosen || silent[slot->origin] > silent[chosen->origin] ||
		    (silent[slot->origin] == silent[chosen->origin] && slot->arrival < chosen->arrival))
			chosen = slot;
	}
	if (chosen)
		evhttp_connection_free(chosen->http);
}

/* libevent 2.1 announces a connection only as the context that evhttp gives our buffers' callbacks. */
static void adopt(struct slot *slot)
{
	const struct http_deadlines *deadlines = slot->server->handler.deadlines;
	void *http = NULL;

	bufferevent_getcb(slot->buffers, NULL, NULL, NULL, &http);
	bufferevent_decref(slot->buffers);
	if (!http) {
		slot->buffers = NULL;
		return;
	}
	slot->http = http;
	slot->origin = origin_of(http);
	evhttp_connection_set_closecb(http, on_closed, slot);
	if (deadlines)
		set_deadline(slot, deadlines->request);
}

static void on_adopt(int fd UNUSED, short events UNUSED, void *context)
{
	struct http_server *server = context;

	for (struct slot *slot = server->slots; slot < server->end; slot++)
		if (slot->buffers && !slot->http)
			adopt(slot);
	if (server->handler.deadlines && !free_slot(server))
		make_room(server);
	regulate(server);
}

/* evhttp's own limits miss a chunk's size line, and whatever follows the request. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *buffers)
{
	if (change->n_added && evbuffer_get_length(input) > UNPARSED_MAX)
		bufferevent_trigger_event(buffers, BEV_EVENT_READING | BEV_EVENT_ERROR,
					  BEV_TRIG_DEFER_CALLBACKS);
}

static struct bufferevent *new_buffers(const struct server_handler *handler, struct event_base *base)
{
	return handler->new_buffers ? handler->new_buffers(base, handler->context)
				    : bufferevent_socket_new(base, -1, 0);
}

static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
	struct http_server *server = context;
	struct slot *slot = free_slot(server);
	struct bufferevent *buffers = slot ? new_buffers(&server->handler, base) : NULL;

	if (!buffers)
		return NULL;
	evbuffer_add_cb(bufferevent_get_input(buffers), on_input, buffers);
	bufferevent_incref(buffers);
	slot->buffers = buffers;
	slot->arrival = ++server->arrivals;
	server->accept_failing = false;
	event_active(server->adopt, 0, 0);
	regulate(server);
	return buffers;
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct http_server *server = context;
	struct slot *slot =
		find_slot(server, evhttp_connection_get_bufferevent(evhttp_request_get_connection(http)));

	evhttp_add_header(evhttp_request_get_output_headers(http), "Connection", "close");
	/* When on_accepted() fails, evhttp goes on with plain buffers of its own. */
	if (!slot) {
		reply_error(http, HTTP_SERVUNAVAIL, "out of memory");
		return;
	}
	slot->has_asked = true;
	if (server->handler.deadlines)
		set_deadline(slot, server->handler.deadlines->answer);
	server->handler.request(http, server->handler.context);
}

static int start_http(struct http_server *server, struct event_base *base, int *fd)
{
	server->http = evhttp_new(base);
	server->adopt = event_new(base, -1, 0, on_adopt, server);
	server->retry = evtimer_new(base, on_retry, server);
	if (!server->http || !server->adopt || !server->retry)
		return -ENOMEM;
	for (struct slot *slot = server->slots; slot < server->end; slot++) {
		*slot = (struct slot){.server = server, .deadline = evtimer_new(base, on_deadline, slot)};
		if (!slot->deadline)
			return -ENOMEM;
	}
	server->listener =
		evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, *fd);
	if (!server->listener)
		return -ENOMEM;
	take_fd(fd);
	if (!evhttp_bind_listener(server->http, server->listener)) {
		evconnlistener_free(server->listener);
		return -ENOMEM;
	}
	the_server = server;
	evconnlistener_set_error_cb(server->listener, on_accept_error);
	evhttp_set_max_headers_size(server->http, HEADERS_MAX);
	evhttp_set_max_body_size(server->http, BODY_MAX);
	evhttp_set_timeout(server->http, SILENCE_SECONDS);
	/* TCP answers unread data with a reset, which would overtake the refusal of a large body. */
	if (server->handler.deadlines)
		evhttp_set_flags(server->http, EVHTTP_SERVER_LINGERING_CLOSE);
	/* So that a wrong method gets our answer and not a page of HTML. */
	evhttp_set_allowed_methods(server->http, UINT16_MAX);
	evhttp_set_bevcb(server->http, on_accepted, server);
	evhttp_set_gencb(server->http, on_request, server);
	return 0;
}

DEFINE_CLEANUP(struct http_server *, http_server_free)

int http_server_new(struct event_base *base, int *fd, size_t connections_max,
		    const struct server_handler *handler, struct http_server **server)
{
	CLEANUP(http_server_freep)
	struct http_server *made = calloc(1, sizeof(*made) + connections_max * sizeof(*made->slots));

	if (!made)
		return -ENOMEM;
	made->handler = *handler;
	made->end = made->slots + connections_max;
	int r = start_http(made, base, fd);

	if (r < 0)
		return r;
	*server = TAKE_PTR(made);
	return 0;
}

static void flush(struct slot *slot)
{
	struct evbuffer *output = bufferevent_get_output(slot->buffers);

	if (evbuffer_get_length(output))
		send(bufferevent_getfd(slot->buffers), evbuffer_pullup(output, -1),
		     evbuffer_get_length(output), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	for (struct slot *slot = server->slots; slot < server->end; slot++) {
		if (slot->buffers && !slot->http)
			adopt(slot);
		if (slot->http)
			evhttp_connection_set_closecb(slot->http, NULL, NULL);
		/* What other buffers hold must not reach the socket as it is. */
		if (slot->http && !server->handler.new_buffers)
			flush(slot);
		if (slot->deadline)
			event_free(slot->deadline);
	}
	if (server->http)
		evhttp_free(server->http);
	if (server->adopt)
		event_free(server->adopt);
	if (server->retry)
		event_free(server->retry);
	free(server);
}

const char *status_phrase(int status)
{
	if (status == HTTP_TOO_MANY_REQUESTS)
		return "Too Many Requests";
	return status == HTTP_INSUFFICIENT_STORAGE ? "Insufficient Storage" : NULL;
}

void reply_json(struct evhttp_request *http, int status, json_t *body)
{
	struct evbuffer *output = evhttp_request_get_output_buffer(http);
	CLEANUP(freep) char *text = text_json_dumps(body, JSON_ENSURE_ASCII);

	if (!text || evbuffer_add_printf(output, "%s\n", text) < 0) {
		evbuffer_drain(output, evbuffer_get_length(output));
		evbuffer_add_printf(output, "{\"error\": \"out of memory\"}\n");
		status = HTTP_INTERNAL;
	}
	json_decref(body);
	evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type", "application/json");
	evhttp_send_reply(http, status, status_phrase(status), NULL);
}

void reply_error(struct evhttp_request *http, int status, const char *format, ...)
{
	struct error error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error.text, sizeof(error.text), format, arguments);
	va_end(arguments);
	reply_json(http, status, json_pack("{s:o}", "error", text_json(error.text)));
}
