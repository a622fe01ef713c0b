#include "gateway/gateway.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

#include "common/base/text.h"
#include "gateway/log.h"
#include "gateway/routes.h"
#include "gateway/tcp.h"

/* Each may take two descriptors, of the 1024 that a service has. */
enum { CONNECTIONS_MAX = 400 };

static const int signal_numbers[] = {SIGHUP, SIGTERM, SIGINT};

struct gateway {
	const struct config_origin *origin;
	struct router router;
	struct event_base *base;
	struct event *signals[ARRAY_SIZE(signal_numbers)];
	struct http_server *server; /* NULL if it could not go back to its old address */
};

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

static void on_warning(const char *text, void *context UNUSED)
{
	log_warning("%s", text);
}

static int serve(struct gateway *gateway, const struct address *address, struct error *error)
{
	const struct server_handler handler = {.request = on_request,
					       .closed = on_closed,
					       .warn = on_warning,
					       .new_buffers = on_accepted,
					       .deadlines = &gateway->router.settings.deadlines,
					       .context = &gateway->router};
	CLEANUP(closep) int fd = tcp_listen(address, error);
	char name[TCP_NAME_SIZE];

	if (fd < 0)
		return fd;
	tcp_own_name(fd, name);

	int r = http_server_new(gateway->base, &fd, CONNECTIONS_MAX, &handler, &gateway->server);

	if (r < 0)
		return error_set(error, r, "cannot serve %s: %m", name);
	log_info("listening at %s", name);
	return 0;
}

static void stop_serving(struct gateway *gateway)
{
	forwards_done(&gateway->router.forwards);
	http_server_free(TAKE_PTR(gateway->server));
}

static int move_to(struct gateway *gateway, const struct address *address, struct error *error)
{
	const struct address *old = &gateway->router.settings.listen;
	struct error again;

	if (streq(address->host, old->host) && address->port == old->port)
		return 0;
	/* First, since the two addresses may overlap. */
	stop_serving(gateway);

	int r = serve(gateway, address, error);

	if (r < 0 && serve(gateway, old, &again) < 0) {
		log_error("cannot go back to the old address: %s", again.text);
		event_base_loopbreak(gateway->base);
	}
	return r;
}

/* All of it or nothing. A connection keeps the context that it began with alive. */
static int load(struct gateway *gateway, struct error *error)
{
	struct router *router = &gateway->router;
	bool reloading = gateway->server;
	struct settings settings;
	CLEANUP(trust_done) struct trust trust = {0};
	CLEANUP(SSL_CTX_freep) SSL_CTX *tls = NULL;
	int r = settings_load(gateway->origin, reloading ? &router->settings : NULL, &settings, error);

	if (r >= 0)
		r = trust_load(&settings, reloading ? &router->trust : NULL, &trust, error);
	if (r >= 0)
		r = tls_context_new(&settings, &trust, &tls, error);
	if (r >= 0)
		r = reloading ? move_to(gateway, &settings.listen, error)
			      : serve(gateway, &settings.listen, error);
	if (r < 0)
		return r;
	SSL_CTX_free(router->tls);
	trust_done(&router->trust);
	router->settings = settings;
	router->tls = TAKE_PTR(tls);
	router->trust = trust;
	trust = (struct trust){0};
	if (!settings.allows_all && !settings.allowed.count)
		log_warning("serving only /metrics: MetricsClient= names a client, and AllowClient= none");
	if (!reloading && geteuid() == 0)
		log_warning("running as root, where any user that may use %s would do", settings.socket);
	return 0;
}

static void reload(struct gateway *gateway)
{
	struct error error;

	sd_notify(0, "RELOADING=1");
	gateway->router.reload_failed = load(gateway, &error) < 0;
	if (gateway->router.reload_failed) {
		log_error("reload failed, keeping the old settings: %s", error.text);
		sd_notifyf(0, "READY=1\nSTATUS=reload failed: %s", TEXT(error.text));
	} else {
		router_review(&gateway->router);
		log_info("reloaded");
		sd_notify(0, "READY=1\nSTATUS=");
	}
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
	int r = start_loop(gateway);

	return r < 0 ? error_set(error, r, "cannot set up the event loop: %m") : load(gateway, error);
}

static void gateway_done(struct gateway *gateway)
{
	stop_serving(gateway);
	for (size_t i = 0; i < ARRAY_SIZE(gateway->signals); i++)
		if (gateway->signals[i])
			event_free(gateway->signals[i]);
	if (gateway->base) {
		/* Buffers with a callback due are released only by a last turn. */
		event_base_loop(gateway->base, EVLOOP_NONBLOCK);
		event_base_free(gateway->base);
	}
	SSL_CTX_free(gateway->router.tls);
	trust_done(&gateway->router.trust);
}

int gateway_run(const struct config_origin *origin)
{
	CLEANUP(gateway_done) struct gateway gateway = {.origin = origin};
	struct error error;

	if (start(&gateway, &error) < 0) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	sd_notify(0, "READY=1");
	return event_base_dispatch(gateway.base) < 0 || !gateway.server ? EXIT_FAILURE : EXIT_SUCCESS;
}
