#include "client/control/fleet.h"

#include <pthread.h>
#include <time.h>

#include "client/control/download.h"
#include "client/control/exchange.h"
#include "client/control/request.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define DEFAULT_TIMEOUT (300 * NSEC_PER_SEC)

enum { POLL_MAX_MS = 60000 };

enum stage { ASKING, FETCHING, VERIFYING, ENDED };

/* One host's part. */
struct visit {
	struct fleet *fleet;
	const struct host *host;
	enum stage stage;
	struct exchange exchange;
	char route[sizeof("/v1/snapshots/") + SNAPSHOT_NAME_SIZE];
	struct download download;
	pthread_t verifier; /* owns download, result and error until it sets verified */
	_Atomic bool verified;

	int result;
	struct error error;
	json_t *answer;
	int64_t retry_after;
};

struct fleet {
	const struct cli *cli;
	const struct fleet_task *task;
	struct host_list list;
	struct credentials credentials;
	char *body;
	CURLM *multi;
	struct visit *visits;
	size_t ended, failed;
};

static void report(const struct visit *visit)
{
	const struct fleet_task *task = visit->fleet->task;

	if (!task->download && visit->answer)
		task->print(visit->host->name, visit->answer);
	else if (visit->result >= 0 && !is_stdout(visit->download.path))
		print_path(visit->download.path);
	fflush(stdout);
	if (visit->result < 0)
		cli_warn("%s: %s", visit->host->name, visit->error.text);
}

static void drop_exchange(struct visit *visit)
{
	if (visit->exchange.curl)
		libcurl.multi_remove_handle(visit->fleet->multi, visit->exchange.curl);
	exchange_done(&visit->exchange);
}

static void end_visit(struct visit *visit, int result)
{
	struct fleet *fleet = visit->fleet;

	/* The snapshot is still there for another try. */
	if (result < 0 && visit->stage != ASKING && fleet->task->route)
		error_format(&visit->error, result, true, "saved %s, but cannot fetch it",
			     member_text(visit->answer, "name", ""));
	if (visit->stage != ASKING && visit->answer)
		json_object_set_new(visit->answer, "path",
				    text_json(result < 0 ? NULL : visit->download.path));
	drop_exchange(visit);
	download_done(&visit->download);
	visit->stage = ENDED;
	visit->result = result;
	fleet->ended++;
	fleet->failed += result < 0;
	if (!fleet->cli->json)
		report(visit);
}

static int start_exchange(struct visit *visit, struct exchange exchange)
{
	drop_exchange(visit);
	exchange.host = visit->host;
	exchange.credentials = &visit->fleet->credentials;
	visit->exchange = exchange;

	int r = exchange_prepare(&visit->exchange, &visit->error);

	if (r < 0)
		return r;
	if (libcurl.easy_setopt(visit->exchange.curl, CURLOPT_PRIVATE, visit) ||
	    libcurl.multi_add_handle(visit->fleet->multi, visit->exchange.curl))
		return error_set(&visit->error, -ENOMEM, "%m");
	return 0;
}

/* size is that of a new snapshot, or 0 for one that the user named. */
static int start_fetch(struct visit *visit, const char *name, uint64_t size)
{
	int r = download_open(&visit->download, visit->fleet->cli->output, name, visit->host->label, size > 0,
			      &visit->error);

	visit->stage = FETCHING;
	if (r < 0)
		return r;
	snprintf(visit->route, sizeof(visit->route), "/v1/snapshots/%s", name);
	return start_exchange(
		visit, (struct exchange){.route = visit->route, .fd = visit->download.fd, .size = size});
}

static int fetch_new_snapshot(struct visit *visit)
{
	const char *name = member_text(visit->answer, "name", "");
	json_int_t size = json_integer_value(json_object_get(visit->answer, "size"));

	if (download_check_name(name, NULL) >= 0 && size > 0)
		return start_fetch(visit, name, size);
	error_format(&visit->error, -EBADMSG, false,
		     "its answer lacks a snapshot's name and size: \"%.160s\"", name);
	/* Its "path" must not pass for that of a copy. */
	json_decref(TAKE_PTR(visit->answer));
	return -EBADMSG;
}

/* Checking and syncing a large file takes long enough to starve the other hosts. */
static void *verify(void *context)
{
	struct visit *visit = context;

	visit->result = download_commit(&visit->download, &visit->error);
	visit->verified = true;
	libcurl.multi_wakeup(visit->fleet->multi);
	return NULL;
}

static int start_verifying(struct visit *visit)
{
	int r = -pthread_create(&visit->verifier, NULL, verify, visit);

	drop_exchange(visit);
	visit->stage = VERIFYING;
	return r < 0 ? error_set(&visit->error, r, "cannot start a thread: %m") : 0;
}

static void on_transfer_ended(struct visit *visit, CURLcode code)
{
	const struct fleet_task *task = visit->fleet->task;
	int r = exchange_finish(&visit->exchange, code, visit->stage == ASKING ? &visit->answer : NULL,
				&visit->error);

	visit->retry_after = exchange_retry_after(&visit->exchange);
	if (r >= 0 && task->download)
		r = visit->stage == ASKING ? fetch_new_snapshot(visit) : start_verifying(visit);
	else if (r >= 0 && task->judge && task->judge(visit->answer))
		r = error_set(&visit->error, -EREMOTEIO, "%s", task->judge(visit->answer));
	if (r < 0 || !task->download)
		end_visit(visit, r);
}

static void start_visit(struct fleet *fleet, size_t index)
{
	struct visit *visit = &fleet->visits[index];
	const struct fleet_task *task = fleet->task;

	visit->fleet = fleet;
	visit->host = &fleet->list.hosts[index];

	int r = task->route ? start_exchange(
				      visit,
				      (struct exchange){.route = task->route, .body = fleet->body, .fd = -1})
			    : start_fetch(visit, task->name, 0);

	if (r < 0)
		end_visit(visit, r);
}

static void collect_transfers(struct fleet *fleet)
{
	const CURLMsg *message;
	int count;

	while ((message = libcurl.multi_info_read(fleet->multi, &count))) {
		char *visit = NULL;

		libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &visit);
		if (message->msg == CURLMSG_DONE)
			on_transfer_ended((struct visit *)visit, message->data.result);
	}
}

/* Ends the visits that were verified and, if there is a cause, those that still wait for their host. */
static void sweep(struct fleet *fleet, const char *cause)
{
	for (struct visit *visit = fleet->visits; visit < fleet->visits + fleet->list.count; visit++) {
		if (visit->stage == VERIFYING && visit->verified) {
			pthread_join(visit->verifier, NULL);
			end_visit(visit, visit->result);
		} else if (cause && visit->stage < VERIFYING) {
			end_visit(visit, error_set(&visit->error, -ECANCELED, "%s", cause));
		}
	}
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

static void visit_all(struct fleet *fleet)
{
	uint64_t timeout = fleet->cli->remote.timeout ? fleet->cli->remote.timeout : DEFAULT_TIMEOUT;
	uint64_t deadline = saturating_add(now(), timeout);
	char late[64];

	snprintf(late, sizeof(late), "timed out after %s", TEXT_DURATION(MIN(timeout, (uint64_t)INT64_MAX)));
	for (size_t i = 0; i < fleet->list.count; i++)
		start_visit(fleet, i);
	for (CURLMcode code = CURLM_OK;;) {
		if (!code)
			code = libcurl.multi_perform(fleet->multi, &(int){0});
		collect_transfers(fleet);

		uint64_t left = saturating_sub(deadline, now());

		sweep(fleet, code ? libcurl.multi_strerror(code) : left ? NULL : late);
		if (fleet->ended == fleet->list.count)
			return;
		code = libcurl.multi_poll(
			fleet->multi, NULL, 0,
			left ? (int)MIN(left / NSEC_PER_MSEC + 1, POLL_MAX_MS) : POLL_MAX_MS, NULL);
	}
}

static void print_json(const struct fleet *fleet)
{
	json_auto_t *all = json_pack("{s:[]}", "hosts");

	for (const struct visit *visit = fleet->visits; visit < fleet->visits + fleet->list.count; visit++)
		json_array_append_new(
			json_object_get(all, "hosts"),
			json_pack("{s:s, s:b, s:o, s:o, s:O?}", "host", visit->host->name, "ok",
				  visit->result >= 0, "error",
				  text_json(visit->result < 0 ? visit->error.text : NULL), "retry_after",
				  visit->retry_after ? json_integer(visit->retry_after) : json_null(),
				  "answer", visit->answer));
	print_answer(all);
}

static int prepare(struct fleet *fleet, struct error *error)
{
	int r = credentials_find(&fleet->cli->remote, &fleet->credentials, error);

	if (r >= 0 && fleet->task->download)
		r = download_prepare_output(fleet->cli->output, fleet->list.count, error);
	if (r >= 0)
		r = libcurl_load(error);
	if (r < 0)
		return r;
	/* A host takes a socket and a file. */
	raise_file_limit();
	fleet->visits = calloc(fleet->list.count, sizeof(*fleet->visits));
	fleet->multi = libcurl.global_init(CURL_GLOBAL_DEFAULT) ? NULL : libcurl.multi_init();
	if (!fleet->visits || !fleet->multi ||
	    (fleet->task->post && !(fleet->body = request_body(fleet->task->body))))
		return error_set(error, -ENOMEM, "%m");
	return 0;
}

static void fleet_done(struct fleet *fleet)
{
	for (size_t i = 0; fleet->visits && i < fleet->list.count; i++)
		json_decref(fleet->visits[i].answer);
	if (fleet->multi)
		libcurl.multi_cleanup(fleet->multi);
	free(fleet->visits);
	free(fleet->body);
	host_list_done(&fleet->list);
}

int fleet_run(const struct cli *cli, const struct fleet_task *task)
{
	CLEANUP(fleet_done) struct fleet fleet = {.cli = cli, .task = task};
	struct error error;

	if (host_list_parse(cli->remote.hosts, &fleet.list, &error) < 0)
		return cli_usage_error(cli, "--host: %s", error.text);
	if (is_stdout(cli->output) && fleet.list.count > 1)
		return cli_usage_error(cli, "-o - takes one host's snapshot; name a folder");
	if (prepare(&fleet, &error) < 0)
		return cli_fail("%s", error.text);
	visit_all(&fleet);
	if (cli->json)
		print_json(&fleet);
	else if (fleet.failed && fleet.list.count > 1)
		cli_warn("%zu of %zu hosts failed", fleet.failed, fleet.list.count);
	return fleet.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
