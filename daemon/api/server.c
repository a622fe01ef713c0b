#include "daemon/api/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <libgen.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/io.h"
#include "common/text.h"
#include "daemon/log.h"

enum {
	SOCKET_MODE = 0660,
	CONNECTIONS_MAX = 128,
	HEADERS_MAX = 8192,
	BODY_MAX = 4096,
	UNPARSED_MAX = 65536,
	SILENCE_SECONDS = 60,
	ACCEPT_RETRY_USEC = 200000,
};

/* A free slot has no buffers; a connection that was just accepted has no http yet. */
struct slot {
	struct server *server;
	struct bufferevent *buffers;
	struct evhttp_connection *http;
};

struct server {
	struct server_handler handler;
	struct sockaddr_un address;
	struct stat socket_file; /* all zeros until it is ours */
	struct evhttp *http;
	struct evconnlistener *listener; /* evhttp's */
	struct event *adopt, *retry;
	bool accept_failing;
	struct slot slots[CONNECTIONS_MAX];
};

/* evhttp takes the listener's context for itself, so its error callback has no other way here. */
static struct server *the_server;

static struct slot *free_slot(struct server *server)
{
	for (size_t i = 0; i < CONNECTIONS_MAX; i++)
		if (!server->slots[i].buffers)
			return &server->slots[i];
	return NULL;
}

/* Clients over the limit wait in the kernel's backlog. */
static void regulate(struct server *server)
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
	if (!the_server->accept_failing)
		log_warning("cannot accept clients for now: %m");
	the_server->accept_failing = true;
	evtimer_add(the_server->retry, &(struct timeval){.tv_usec = ACCEPT_RETRY_USEC});
	regulate(the_server);
}

static void on_closed(struct evhttp_connection *http, void *context)
{
	struct slot *slot = context;
	struct server *server = slot->server;

	*slot = (struct slot){0};
	server->handler.closed(http, server->handler.context);
	regulate(server);
}

/* libevent 2.1 announces a connection only as the context that evhttp gives our buffers' callbacks. */
static void on_adopt(int fd UNUSED, short events UNUSED, void *context)
{
	struct server *server = context;

	for (struct slot *slot = server->slots; slot < server->slots + CONNECTIONS_MAX; slot++) {
		void *http = NULL;

		if (!slot->buffers || slot->http)
			continue;
		bufferevent_getcb(slot->buffers, NULL, NULL, NULL, &http);
		bufferevent_decref(slot->buffers);
		slot->http = http;
		if (http)
			evhttp_connection_set_closecb(http, on_closed, slot);
		else
			slot->buffers = NULL;
	}
}

/* evhttp's own limits miss a chunk's size line, and whatever follows the request. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *buffers)
{
	if (change->n_added && evbuffer_get_length(input) > UNPARSED_MAX)
		bufferevent_trigger_event(buffers, BEV_EVENT_READING | BEV_EVENT_ERROR,
					  BEV_TRIG_DEFER_CALLBACKS);
}

static struct bufferevent *on_accepted(struct event_base *base, void *context)
{
	struct server *server = context;
	struct slot *slot = free_slot(server);
	struct bufferevent *buffers = slot ? bufferevent_socket_new(base, -1, 0) : NULL;

	if (!buffers)
		return NULL;
	evbuffer_add_cb(bufferevent_get_input(buffers), on_input, buffers);
	bufferevent_incref(buffers);
	*slot = (struct slot){.server = server, .buffers = buffers};
	server->accept_failing = false;
	event_active(server->adopt, 0, 0);
	regulate(server);
	return buffers;
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct server *server = context;

	evhttp_add_header(evhttp_request_get_output_headers(http), "Connection", "close");
	server->handler.request(http, server->handler.context);
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
	CLEANUP(closep) int fd = new_socket();
	struct stat status;

	if (lstat(address->sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, -EEXIST, "it exists and is no socket");
	if (fd >= 0 &&
	    (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN))
		return error_set(error, -EADDRINUSE, "another process serves it");
	if (errno != ECONNREFUSED || unlink(address->sun_path) < 0)
		return error_set(error, negative_errno(), "%m");
	return 0;
}

static int open_socket(struct server *server, const char *path, struct error *error)
{
	struct sockaddr_un *address = &server->address, folder;

	if (strlen(path) >= sizeof(address->sun_path))
		return error_set(error, -ENAMETOOLONG, "%m");
	address->sun_family = AF_UNIX;
	memcpy(address->sun_path, path, strlen(path) + 1);
	folder = *address;
	int r = make_directories(dirname(folder.sun_path), 0755);

	if (r < 0)
		return error_set(error, r, "%m");
	r = remove_stale_socket(address, error);
	if (r < 0)
		return r;
	CLEANUP(closep) int fd = new_socket();

	/* The file starts with the socket's mode less the umask, so it is never open to others. */
	if (fd < 0 || fchmod(fd, SOCKET_MODE) < 0 ||
	    bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    lstat(path, &server->socket_file) < 0 || chmod(path, SOCKET_MODE) < 0)
		return error_set(error, negative_errno(), "%m");
	return take_fd(&fd);
}

static int start_http(struct server *server, struct event_base *base, int *fd)
{
	server->http = evhttp_new(base);
	server->adopt = event_new(base, -1, 0, on_adopt, server);
	server->retry = evtimer_new(base, on_retry, server);
	if (!server->http || !server->adopt || !server->retry)
		return -ENOMEM;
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
	/* So that a wrong method gets our answer and not a page of HTML. */
	evhttp_set_allowed_methods(server->http, UINT16_MAX);
	evhttp_set_bevcb(server->http, on_accepted, server);
	evhttp_set_gencb(server->http, on_request, server);
	return 0;
}

DEFINE_CLEANUP(struct server *, server_free)

int server_new(struct event_base *base, const char *path, const struct server_handler *handler,
	       struct server **server, struct error *error)
{
	CLEANUP(server_freep) struct server *made = calloc(1, sizeof(*made));

	if (!made)
		return error_set(error, -ENOMEM, "%m");
	made->handler = *handler;
	CLEANUP(closep) int fd = open_socket(made, path, error);

	if (fd < 0)
		return fd;
	int r = start_http(made, base, &fd);

	if (r < 0)
		return error_set(error, r, "%m");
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

void server_free(struct server *server)
{
	struct stat status;

	if (!server)
		return;
	if (lstat(server->address.sun_path, &status) == 0 && status.st_dev == server->socket_file.st_dev &&
	    status.st_ino == server->socket_file.st_ino)
		unlink(server->address.sun_path);
	on_adopt(-1, 0, server);
	for (struct slot *slot = server->slots; slot < server->slots + CONNECTIONS_MAX; slot++) {
		if (slot->http) {
			evhttp_connection_set_closecb(slot->http, NULL, NULL);
			flush(slot);
		}
	}
	if (server->http)
		evhttp_free(server->http);
	if (server->adopt)
		event_free(server->adopt);
	if (server->retry)
		event_free(server->retry);
	free(server);
}

static int append_json(const char *text, size_t size, void *output)
{
	return evbuffer_add(output, text, size);
}

void reply_json(struct evhttp_request *http, int status, json_t *body)
{
	struct evbuffer *output = evhttp_request_get_output_buffer(http);

	if (json_dump_callback(body, append_json, output, JSON_ENSURE_ASCII) < 0 ||
	    evbuffer_add(output, "\n", 1) < 0) {
		evbuffer_drain(output, evbuffer_get_length(output));
		evbuffer_add_printf(output, "{\"error\": \"out of memory\"}\n");
		status = HTTP_INTERNAL;
	}
	json_decref(body);
	evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type", "application/json");
	evhttp_send_reply(http, status, status == HTTP_INSUFFICIENT_STORAGE ? "Insufficient Storage" : NULL,
			  NULL);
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
