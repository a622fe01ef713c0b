#include "gateway/routes.h"

#include "common/format/snapshot-name.h"
#include "gateway/log.h"
#include "gateway/metrics.h"
#include "gateway/tcp.h"
#include "gateway/x509.h"

enum {
	HTTP_FORBIDDEN = 403,
	GET_SILENCE_SECONDS = 20,
	/* Prometheus waits 10 s, and should learn that it is the daemon that hangs. */
	METRICS_SILENCE_SECONDS = 5,
};

static const struct route {
	const char *path;
	int methods;
} routes[] = {
	{"/metrics", EVHTTP_REQ_GET},
	{"/v1/status", EVHTTP_REQ_GET},
	{"/v1/snapshots", EVHTTP_REQ_GET | EVHTTP_REQ_POST},
	{"/v1/pause", EVHTTP_REQ_POST},
	{"/v1/resume", EVHTTP_REQ_POST},
};

static const char *snapshot_of(const char *path)
{
	return startswith(path, "/v1/snapshots/");
}

/* 0 if there is no such route. */
static int methods_of(const char *path)
{
	struct snapshot_name name;

	if (snapshot_of(path))
		return snapshot_name_parse(snapshot_of(path), &name) ? EVHTTP_REQ_GET : 0;
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (streq(path, routes[i].path))
			return routes[i].methods;
	return 0;
}

static void refuse_route(struct evhttp_request *http, const char *path, int methods)
{
	const char *allowed = methods == EVHTTP_REQ_GET    ? "GET"
			      : methods == EVHTTP_REQ_POST ? "POST"
							   : "GET, POST";

	if (methods) {
		evhttp_add_header(evhttp_request_get_output_headers(http), "Allow", allowed);
		reply_error(http, HTTP_BADMETHOD, "this route takes only %s", allowed);
	} else if (snapshot_of(path)) {
		reply_error(http, HTTP_NOTFOUND, "%.160s is not a snapshot's name", snapshot_of(path));
	} else {
		reply_error(http, HTTP_NOTFOUND, "no route %.128s", path);
	}
}

/* NULL, or why the client may not have this. */
static const char *objection(const struct router *router, struct evhttp_connection *connection,
			     bool wants_metrics)
{
	const struct settings *settings = &router->settings;
	const char *why = tls_objection(connection, &router->trust);
	X509 *client = tls_client(connection);

	if (why)
		return why;
	if (tls_is_named(client, &settings->metrics_only))
		return wants_metrics ? NULL : "MetricsClient allows it only /metrics";
	if (!settings->allows_all && !tls_is_named(client, &settings->allowed))
		return "AllowClient does not name it";
	return NULL;
}

static const char *subject_of(struct evhttp_connection *connection, char out[static X509_NAME_TEXT_SIZE])
{
	const X509 *client = tls_client(connection);

	return client ? x509_name_text(X509_get_subject_name(client), out) : "a stranger";
}

static void reply_metrics(struct evhttp_request *http, const json_t *status, void *context)
{
	const struct router *router = context;
	const struct gateway_figures own = {tls_expiry(router->tls), trust_expiry(&router->trust),
					    router->reload_failed};

	metrics_write(evhttp_request_get_output_buffer(http), status, &own);
	evhttp_add_header(evhttp_request_get_output_headers(http), "Content-Type", METRICS_CONTENT_TYPE);
	evhttp_send_reply(http, HTTP_OK, NULL, NULL);
}

static void pass_on(struct router *router, struct evhttp_request *http, struct errand *errand)
{
	errand->socket = router->settings.socket;
	errand->post = evhttp_request_get_command(http) == EVHTTP_REQ_POST;
	errand->download = snapshot_of(errand->path);
	errand->silence_seconds = errand->post ? 0 : GET_SILENCE_SECONDS;
	if (streq(errand->path, "/metrics")) {
		errand->path = "/v1/status";
		errand->silence_seconds = METRICS_SILENCE_SECONDS;
		errand->convert = reply_metrics;
		errand->context = router;
	}
	/* What changes the daemon or gives away memory leaves a trail; scrapes would drown it. */
	if (errand->post || errand->download)
		log_info("%s at %s: %s %s", errand->subject, errand->address, errand->post ? "POST" : "GET",
			 errand->path);
	forward_start(&router->forwards, http, errand);
}

void router_handle(struct router *router, struct evhttp_request *http)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(http);
	char subject[X509_NAME_TEXT_SIZE], address[TCP_NAME_SIZE];
	struct errand errand = {.path = evhttp_request_get_uri(http),
				.subject = subject_of(connection, subject),
				.address = tcp_peer_name(evhttp_connection_get_addr(connection), address)};
	const char *why = objection(router, connection, streq(errand.path, "/metrics"));
	int methods = methods_of(errand.path);

	if (why) {
		log_info("refused %s at %s: %s", subject, address, why);
		reply_error(http, HTTP_FORBIDDEN, "the gateway refuses %s: %s", subject, why);
	} else if (methods & evhttp_request_get_command(http)) {
		pass_on(router, http, &errand);
	} else {
		refuse_route(http, errand.path, methods);
	}
}

static bool may_go_on(struct evhttp_connection *connection, const struct errand *errand, void *router)
{
	const char *why = objection(router, connection, errand->convert == reply_metrics);
	char subject[X509_NAME_TEXT_SIZE], address[TCP_NAME_SIZE];

	if (why)
		log_info("cut off %s at %s: %s", subject_of(connection, subject),
			 tcp_peer_name(evhttp_connection_get_addr(connection), address), why);
	return !why;
}

void router_review(struct router *router)
{
	forwards_review(&router->forwards, may_go_on, router);
}
