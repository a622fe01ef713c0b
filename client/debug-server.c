#include "client/debug-server.h"

#include <elfutils/debuginfod.h>
#include <time.h>

#include "client/library.h"
#include "common/parse.h"
#include "common/text.h"

#define ANNOUNCE_AFTER NSEC_PER_SEC
/* libdebuginfod would wait 90 s for this much, three times over, and for each object anew. */
#define PROGRESS_SIZE (100 * KIB)
#define DEFAULT_PATIENCE (5 * NSEC_PER_SEC)

// clang-format off
#define FUNCTIONS(F) \
	F(debuginfod_, begin) F(debuginfod_, find_debuginfo) F(debuginfod_, end) \
	F(debuginfod_, set_progressfn) F(debuginfod_, set_user_data) F(debuginfod_, get_user_data)
// clang-format on

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} debuginfod;

struct fetch {
	struct debug_server *server;
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
	uint64_t patience, started_at, progress_at;
	long received; /* at progress_at */
	bool stalled;
};

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

/* To libdebuginfod, a timeout of 0 or less is none. */
static uint64_t choose_patience(void)
{
	const char *text = getenv(DEBUGINFOD_TIMEOUT_ENV_VAR);
	uint64_t seconds;

	if (!text || !*text)
		return DEFAULT_PATIENCE;
	return parse_u64(text, &seconds) < 0 || !seconds || seconds > INT32_MAX ? TIME_NEVER
										: seconds * NSEC_PER_SEC;
}

/* Called at least once a second. Until a server answers, `received` only counts the calls. */
static int on_progress(debuginfod_client *client, long received, long total UNUSED)
{
	struct fetch *fetch = debuginfod.get_user_data(client);
	struct debug_server *server = fetch->server;
	uint64_t time = now();

	if (!server->announced && server->waited + (time - fetch->started_at) >= ANNOUNCE_AFTER) {
		server->announced = true;
		fetch->warn("waiting for debug files from debuginfod; an empty " DEBUGINFOD_URLS_ENV_VAR
			    " does without");
	}
	if (received - fetch->received >= (long)PROGRESS_SIZE) {
		fetch->received = received;
		fetch->progress_at = time;
	}
	fetch->stalled |= time - fetch->progress_at >= fetch->patience;
	return fetch->stalled;
}

static int start_client(struct debug_server *server, struct error *error)
{
	static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
	int r = library_load("libdebuginfod", 1, names, &debuginfod, error);

	if (r < 0)
		return r;
	server->client = debuginfod.begin();
	if (!server->client)
		return error_set(error, -ENOMEM, "%m");
	debuginfod.set_progressfn(server->client, on_progress);
	return 0;
}

int debug_server_fetch(struct debug_server *server, const struct object_info *info,
		       void (*warn)(const char *format, ...), char **path, struct error *error)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!urls || !*urls || server->given_up)
		return -ENOENT;

	int r = server->client ? 0 : start_client(server, error);

	if (r < 0) {
		server->given_up = true;
		return r;
	}

	struct fetch fetch = {server, warn, choose_patience(), now(), now(), 0, false};

	debuginfod.set_user_data(server->client, &fetch);
	r = debuginfod.find_debuginfo(server->client, info->build_id, info->build_id_size, path);
	server->waited += now() - fetch.started_at;
	if (r >= 0) {
		close(r);
		return 0;
	}
	server->wasted += now() - fetch.started_at;
	/* Slow refusals add up, since a snapshot has hundreds of objects. */
	if (fetch.stalled || server->wasted / 2 >= fetch.patience) {
		server->given_up = true;
		return error_set(error, -ETIME, "it is too slow; %s=SECONDS waits longer than %s",
				 DEBUGINFOD_TIMEOUT_ENV_VAR, TEXT_DURATION(fetch.patience));
	}
	server->given_up = r != -ENOENT;
	return error_set(error, r, "%m");
}

void debug_server_done(struct debug_server *server)
{
	if (server->client)
		debuginfod.end(server->client);
	*server = (struct debug_server){0};
}
