#include "daemon/api/api.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/base/text.h"
#include "daemon/api/files.h"
#include "daemon/sys/log.h"

/* Fewer may wait than may connect, so that a stuck snapshot cannot shut out `status`. */
enum { WAITING_MAX = 64, REASON_MAX = 256 };

#define PAUSE_MS_MAX (365LL * 86400 * 1000)

struct api_request {
	LIST_ENTRY(api_request) link;
	struct api *api;
	struct evhttp_request *http;
	int peek_fd;
};

struct api {
	struct api_recorder recorder;
	struct store *store;
	struct server *server;
	struct files *files;
	LIST_HEAD(, api_request) waiting;
	size_t waiting_count;
};

static void get_status(struct api *api, struct evhttp_request *http)
{
	json_t *status = api->recorder.status(api->recorder.context);
	struct store_usage usage;

	store_usage(api->store, &usage);
	json_object_set_new(status, "version", json_string(PACKAGE_VERSION));
	json_object_set_new(status, "pid", json_integer(getpid()));
	json_object_set_new(status, "store",
			    json_pack("{s:o, s:I, s:I, s:s?}", "path", text_json(store_path(api->store)),
				      "files", (json_int_t)usage.files, "size", (json_int_t)usage.bytes,
				      "newest", *usage.newest ? usage.newest : NULL));
	reply_json(http, HTTP_OK, status);
}

static void describe_peer(struct evhttp_request *http, char *detail, size_t size)
{
	int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(http)));
	struct ucred peer;
	socklen_t length = sizeof(peer);
	char comm[64];

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0)
		snprintf(detail, size, "request");
	else if (!peer.pid) /* it is outside our pid namespace */
		snprintf(detail, size, "request from uid %u", peer.uid);
	else
		snprintf(detail, size, "request from %s/%d, uid %u",
			 read_line(comm, sizeof(comm), "/proc/%d/comm", peer.pid) < 0 ? "?" : comm, peer.pid,
			 peer.uid);
}

/* Any client can claim this, so it follows what the kernel vouches for and never replaces it. */
static void append_forwarded_client(struct evhttp_request *http, char *detail, size_t size)
{
	const char *client = evhttp_find_header(evhttp_request_get_input_headers(http), CLIENT_HEADER);
	size_t length = strlen(detail);

	if (client && *client)
		snprintf(detail + length, size - length, ", for %s", TEXT(client));
}

static bool is_reserved(const char *reason)
{
	struct snapshot_name name;

	snapshot_name_init(&name, "", 0, 0, reason);
	return streq(name.reason, KERNEL_CRASH) || startswith(name.reason, AUTOMATIC_PREFIX);
}

typedef int member_reader(const char *key, const json_t *value, void *result, struct error *error);

static int read_pause_member(const char *key, const json_t *value, void *result, struct error *error)
{
	if (!streq(key, "milliseconds"))
		return error_set(error, -EINVAL, "unknown member \"%.64s\"; expected milliseconds", key);
	if (json_integer_value(value) <= 0 || json_integer_value(value) > PAUSE_MS_MAX)
		return error_set(error, -EINVAL,
				 "milliseconds must be a whole number above 0, and at most a year");
	*(uint64_t *)result = (uint64_t)json_integer_value(value) * NSEC_PER_MSEC;
	return 0;
}

static int read_no_member(const char *key, const json_t *value UNUSED, void *result UNUSED,
			  struct error *error)
{
	return error_set(error, -EINVAL, "unknown member \"%.64s\"; expected none", key);
}

static int read_trigger_member(const char *key, const json_t *value, void *result, struct error *error)
{
	struct api_trigger *trigger = result;

	if (streq(key, "reason")) {
		if (!json_is_string(value) || json_string_length(value) > REASON_MAX)
			return error_set(error, -EINVAL, "reason must be a text of at most %d bytes",
					 REASON_MAX);
		if (is_reserved(json_string_value(value)))
			return error_set(error, -EINVAL,
					 "the reasons " KERNEL_CRASH " and " AUTOMATIC_PREFIX
					 "* are kept for crashes and triggers");
		if (json_string_length(value))
			trigger->reason = json_string_value(value);
	} else if (streq(key, "size")) {
		if (json_integer_value(value) <= 0)
			return error_set(error, -EINVAL, "size must be a whole number of bytes above 0");
		trigger->size = json_integer_value(value);
	} else {
		return error_set(error, -EINVAL, "unknown member \"%.64s\"; expected reason or size", key);
	}
	return 0;
}

static int read_peek_member(const char *key, const json_t *value, void *result, struct error *error)
{
	if (!streq(key, "cpus"))
		return error_set(error, -EINVAL, "unknown member \"%.64s\"; expected cpus", key);
	if (!json_string_length(value) || parse_cpu_list(json_string_value(value), result) < 0)
		return error_set(error, -EINVAL, "cpus must be a text such as \"0-3,8\"");
	return 0;
}

/* The result may point into *body. */
static int read_body(struct evhttp_request *http, json_t **body, member_reader *read_member, void *result,
		     struct error *error)
{
	struct evbuffer *input = evhttp_request_get_input_buffer(http);
	size_t size = evbuffer_get_length(input);
	json_error_t problem;
	const char *key;
	json_t *value;

	if (!size)
		return 0;
	*body = json_loadb((char *)evbuffer_pullup(input, -1), size, JSON_REJECT_DUPLICATES, &problem);
	if (!*body)
		return error_set(error, -EINVAL, "the body is not JSON: %s", problem.text);
	if (!json_is_object(*body))
		return error_set(error, -EINVAL, "the body must be a JSON object");
	json_object_foreach(*body, key, value)
	{
		if (!json_is_null(value) && read_member(key, value, result, error) < 0)
			return -EINVAL;
	}
	return 0;
}

static void refuse_for_rate(struct evhttp_request *http, const char *text)
{
	evhttp_add_header(evhttp_request_get_output_headers(http), "Retry-After", "1");
	reply_error(http, HTTP_TOO_MANY_REQUESTS, "%s", text);
}

/* Answers by itself, and returns NULL, if too many wait. */
static struct api_request *request_new(struct api *api, struct evhttp_request *http)
{
	struct api_request *request = api->waiting_count < WAITING_MAX ? malloc(sizeof(*request)) : NULL;
	char text[96];

	if (!request) {
		snprintf(text, sizeof(text), "rate limit: %zu requests are waiting for a snapshot already",
			 api->waiting_count);
		refuse_for_rate(http, text);
		return NULL;
	}
	*request = (struct api_request){.api = api, .http = http, .peek_fd = -1};
	LIST_INSERT_HEAD(&api->waiting, request, link);
	api->waiting_count++;
	return request;
}

static void post_pause(struct api *api, struct evhttp_request *http, bool paused)
{
	json_auto_t *body = NULL;
	struct error error = {""};
	uint64_t duration = 0;

	if (read_body(http, &body, paused ? read_pause_member : read_no_member, &duration, &error) < 0) {
		reply_error(http, HTTP_BADREQUEST, "%s", error.text);
		return;
	}
	struct api_request *request = request_new(api, http);
	int r = request ? api->recorder.pause(api->recorder.context, paused, duration, request, &error) : 0;

	if (r < 0)
		api_fail(request, r, error.text);
}

static void post_snapshot(struct api *api, struct evhttp_request *http)
{
	char detail[256];
	struct api_trigger trigger = {.reason = "request", .detail = detail};
	json_auto_t *body = NULL;
	struct error error = {""};

	if (read_body(http, &body, read_trigger_member, &trigger, &error) < 0) {
		reply_error(http, HTTP_BADREQUEST, "%s", error.text);
		return;
	}
	struct api_request *request = request_new(api, http);

	if (!request)
		return;
	describe_peer(http, detail, sizeof(detail));
	append_forwarded_client(http, detail, sizeof(detail));
	int r = api->recorder.snapshot(api->recorder.context, &trigger, request, &error);

	if (r < 0)
		api_fail(request, r, error.text);
}

static bool is_peeking(const struct api *api)
{
	for (const struct api_request *request = LIST_FIRST(&api->waiting); request;
	     request = LIST_NEXT(request, link))
		if (request->peek_fd >= 0)
			return true;
	return files_are_sending_peek(api->files);
}

static void post_peek(struct api *api, struct evhttp_request *http)
{
	char detail[256];
	struct api_trigger trigger = {.reason = "peek", .detail = detail, .peek.wanted = true};
	json_auto_t *body = NULL;
	struct error error = {""};

	if (read_body(http, &body, read_peek_member, &trigger.peek.cpus, &error) < 0) {
		reply_error(http, HTTP_BADREQUEST, "%s", error.text);
		return;
	}
	/* Each is held in memory until it has been sent. */
	if (is_peeking(api)) {
		reply_error(http, HTTP_SERVUNAVAIL, "another peek is under way");
		return;
	}
	struct api_request *request = request_new(api, http);

	if (!request)
		return;
	describe_peer(http, detail, sizeof(detail));
	trigger.peek.fd = request->peek_fd = memfd_create("peek", MFD_CLOEXEC);
	int r = request->peek_fd < 0
			? negative_errno()
			: api->recorder.snapshot(api->recorder.context, &trigger, request, &error);

	if (r < 0)
		api_fail(request, r, error.text);
}

static void request_free(struct api_request *request)
{
	closep(&request->peek_fd);
	LIST_REMOVE(request, link);
	request->api->waiting_count--;
	free(request);
}

void api_answer_status(struct api_request *request)
{
	get_status(request->api, request->http);
	request_free(request);
}

void api_answer(struct api_request *request, const struct stored_file *file)
{
	if (request->peek_fd >= 0)
		files_send_peek(request->api->files, request->http, &request->peek_fd, file->size);
	else
		reply_json(request->http, HTTP_OK,
			   json_pack("{s:s, s:o, s:I}", "name", file->name, "path", text_json(file->path),
				     "size", (json_int_t)file->size));
	request_free(request);
}

void api_fail(struct api_request *request, int code, const char *text)
{
	int status = HTTP_INTERNAL;

	if (code == -EBUSY || code == -ESHUTDOWN)
		status = HTTP_SERVUNAVAIL;
	else if (code == -ENOSPC || code == -EDQUOT)
		status = HTTP_INSUFFICIENT_STORAGE;
	if (!text || !*text)
		text = strerror(-code);
	if (code == -EAGAIN)
		refuse_for_rate(request->http, text);
	else
		reply_error(request->http, status, "%s", text);
	request_free(request);
}

static void refuse_method(struct evhttp_request *http, const char *allowed)
{
	evhttp_add_header(evhttp_request_get_output_headers(http), "Allow", allowed);
	reply_error(http, HTTP_BADMETHOD, "this route takes only %s", allowed);
}

static void on_request(struct evhttp_request *http, void *context)
{
	struct api *api = context;
	enum evhttp_cmd_type method = evhttp_request_get_command(http);
	/* No route takes a query, and one that was ignored would look as if it had worked. */
	const char *path = evhttp_request_get_uri(http);
	const char *name = startswith(path, "/v1/snapshots/");

	if (streq(path, "/v1/snapshots")) {
		if (method == EVHTTP_REQ_GET)
			files_list(api->files, http);
		else if (method == EVHTTP_REQ_POST)
			post_snapshot(api, http);
		else
			refuse_method(http, "GET, POST");
	} else if (streq(path, "/v1/pause") || streq(path, "/v1/resume")) {
		if (method == EVHTTP_REQ_POST)
			post_pause(api, http, streq(path, "/v1/pause"));
		else
			refuse_method(http, "POST");
	} else if (streq(path, "/v1/peek")) {
		if (method == EVHTTP_REQ_POST)
			post_peek(api, http);
		else
			refuse_method(http, "POST");
	} else if (!name && !streq(path, "/v1/status")) {
		reply_error(http, HTTP_NOTFOUND,
			    "no route %.128s; there are /v1/status, /v1/snapshots, /v1/peek, /v1/pause and "
			    "/v1/resume",
			    path);
	} else if (method != EVHTTP_REQ_GET) {
		refuse_method(http, "GET");
	} else if (name) {
		files_send(api->files, http, name);
	} else {
		get_status(api, http);
	}
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
	struct api *api = context;

	files_connection_closed(api->files, connection);
}

static void on_warning(const char *text, void *context UNUSED)
{
	log_warning("%s", text);
}

int api_new(struct event_base *base, const char *path, struct store *store,
	    const struct api_recorder *recorder, struct api **api, struct error *error)
{
	CLEANUP(api_freep) struct api *made = calloc(1, sizeof(*made));
	struct server_handler handler = {
		.request = on_request, .closed = on_closed, .warn = on_warning, .context = made};
	int r = made ? files_new(base, store, &made->files) : -ENOMEM;

	if (r < 0)
		return error_set(error, r, "cannot start the control API: %m");
	made->recorder = *recorder;
	made->store = store;
	r = server_new(base, path, &handler, &made->server, error);
	if (r < 0)
		return error_wrap(error, r, "cannot listen at %s", path);
	*api = TAKE_PTR(made);
	return 0;
}

void api_free(struct api *api)
{
	if (!api)
		return;
	for (struct api_request *request = LIST_FIRST(&api->waiting), *next; request; request = next) {
		next = LIST_NEXT(request, link);
		api_fail(request, -ESHUTDOWN, "the daemon is stopping");
	}
	files_free(api->files);
	server_free(api->server);
	free(api);
}
