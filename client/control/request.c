#include "client/control/request.h"

#include "client/control/exchange.h"
#include "client/tty/output.h"
#include "common/base/text.h"

static int perform(struct exchange *exchange, json_t **answer, struct error *error)
{
	int r = exchange_prepare(exchange, error);

	if (r >= 0)
		r = exchange_finish(exchange, libcurl.easy_perform(exchange->curl), answer, error);
	exchange_done(exchange);
	return r;
}

int request_get(const char *socket, const char *route, json_t **answer, struct error *error)
{
	return perform(&(struct exchange){.socket = socket, .route = route, .fd = -1}, answer, error);
}

int request_post(const char *socket, const char *route, const json_t *body, json_t **answer,
		 struct error *error)
{
	CLEANUP(freep) char *text = request_body(body);

	if (!text)
		return error_set(error, -ENOMEM, "%m");
	return perform(&(struct exchange){.socket = socket, .route = route, .body = text, .fd = -1}, answer,
		       error);
}

int request_snapshot_file(const char *socket, const char *name, int fd, struct error *error)
{
	char route[256];

	snprintf(route, sizeof(route), "/v1/snapshots/%s", name);
	return perform(&(struct exchange){.socket = socket, .route = route, .fd = fd}, NULL, error);
}

int request_peek(const char *socket, const json_t *body, int fd, struct error *error)
{
	CLEANUP(freep) char *text = request_body(body);

	if (!text)
		return error_set(error, -ENOMEM, "%m");
	return perform(&(struct exchange){.socket = socket, .route = "/v1/peek", .body = text, .fd = fd},
		       NULL, error);
}

char *request_body(const json_t *body)
{
	return body ? json_dumps(body, JSON_COMPACT) : strdup("");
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
	if (output_json(json_incref((json_t *)answer), false) < 0)
		output_fail(-ENOMEM);
}

void print_path(const char *path)
{
	puts(isatty(STDOUT_FILENO) ? TEXT(path) : path);
}
