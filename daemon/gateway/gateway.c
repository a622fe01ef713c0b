#include "daemon/gateway/gateway.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/gateway/routes.h"
#include "daemon/gateway/tcp.h"
#include "daemon/log.h"

/* Each may take two descriptors, of the 1024 that a service has. */
enum { CONNECTIONS_MAX = 400 };

static const int signal_numbers[] = {SIGHUP, SIGTERM, SIGINT};

struct gateway {
	const struct settings_origin *origin;
	struct router router;
	struct address listening;
	struct event_base *base;
	struct event *signals[ARRAY_SIZE(signal_numbers)];
	struct http_server *server;
};

/* All of it or nothing. A connection keeps the context that it began with alive. */
static int load(struct gateway *gateway, struct error *error)
{
	struct settings settings;
	SSL_CTX *tls;
	int r = settings_load(gateway->origin, &settings, error);

	if (r < 0 || (r = tls_context_new(&settings, &tls, error)) < 0)
		return r;
	SSL_CTX_free(gateway->router.tls);
	gateway->router.tls = tls;
	gateway->router.settings = settings;
	return 0;
}

static void reload(struct gateway *gateway)
{
	const struct address *wanted = &gateway->router.settings.listen;
	struct error error;

	sd_notify(0, "RELOADING=1");
	if (load(gateway, &error) < 0) {
		log_error("reload failed, keeping the old settings: %s", error.text);
	} else {
		if (!streq(wanted->host, gateway->listening.host) || wanted->port != gateway->listening.port)
			log_warning("a new Listen takes a restart");
		log_info("reloaded");
	}
	sd_notify(0, "READY=1");
}

static void on_signal(int number, short events UNUSED, void *context)
{
	struct gateway *gateway = context;

	if (number == SIGHUP) {
		reload(gateway);
	} else {
		sd_notify(0, "STOPPING=1");
		event_base_loopbreak(gateway->base);
	}
}

static void on_request(struct evhttp_request *http, void *router)
{
	router_handle(router, http);
}

static void on_closed(struct evhttp_connection *connection, void *router)
{
	forwards_connection_closed(&((struct router *)router)->forwards, connection);
	tls_close(connection);
}

static struct bufferevent *on_accepted(struct event_base *base, void *router)
{
	return tls_buffers_new(((struct router *)router)->tls, base);
}

static int start_loop(struct gateway *gateway)
{
	signal(SIGPIPE, SIG_IGN);
	gateway->base = event_base_new();
	if (!gateway->base)
		return negative_errno();
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++) {
		gateway->signals[i] = evsignal_new(gateway->base, signal_numbers[i], on_signal, gateway);
		if (!gateway->signals[i] || evsignal_add(gateway->signals[i], NULL) < 0)
			return negative_errno();
	}
	return 0;
}

static int start(struct gateway *gateway, struct error *error)
{
	const struct settings *settings = &gateway->router.settings;
	const struct server_handler handler = {.request = on_request,
					       .closed = on_closed,
					       .new_buffers = on_accepted,
					       .deadlines = &settings->deadlines,
					       .context = &gateway->router};
	char name[TCP_NAME_SIZE];
	int r = start_loop(gateway);

	if (r < 0)
		return error_set(error, r, "cannot set up the event loop: %m");
	r = load(gateway, error);
	if (r < 0)
		return r;

	CLEANUP(closep) int fd = tcp_listen(&settings->listen, error);

	if (fd < 0)
		return fd;
	gateway->listening = settings->listen;
	tcp_own_name(fd, name);
	r = http_server_new(gateway->base, &fd, CONNECTIONS_MAX, &handler, &gateway->server);
	if (r < 0)
		return error_set(error, r, "cannot serve %s: %m", name);
	if (geteuid() == 0)
		log_warning("running as root, where any user that may use %s would do", settings->socket);
	log_info("listening at %s", name);
	return 0;
}

static void gateway_done(struct gateway *gateway)
{
	forwards_done(&gateway->router.forwards);
	http_server_free(gateway->server);
	for (size_t i = 0; i < ARRAY_SIZE(gateway->signals); i++)
		if (gateway->signals[i])
			event_free(gateway->signals[i]);
	if (gateway->base) {
		/* Buffers with a callback due are released only by a last turn. */
		event_base_loop(gateway->base, EVLOOP_NONBLOCK);
		event_base_free(gateway->base);
	}
	SSL_CTX_free(gateway->router.tls);
}

int gateway_run(const struct settings_origin *origin)
{
	CLEANUP(gateway_done) struct gateway gateway = {.origin = origin};
	struct error error;

	if (start(&gateway, &error) < 0) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	sd_notify(0, "READY=1");
	return event_base_dispatch(gateway.base) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
