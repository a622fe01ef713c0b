#include "lib/symbols/debug-server.h"

#include <elfutils/debuginfod.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "common/base/library.h"
#include "common/base/parallel.h"
#include "common/base/parse.h"
#include "common/base/text.h"

#define ANNOUNCE_AFTER NSEC_PER_SEC
#define CHECK_INTERVAL (100 * NSEC_PER_MSEC)
/* libdebuginfod would wait 90 s for this much, three times over, and for each object anew. */
#define PROGRESS_SIZE (100 * KIB)
#define DEFAULT_PATIENCE (5 * NSEC_PER_SEC)

// clang-format off
#define FUNCTIONS(F) \
	F(debuginfod_, begin) F(debuginfod_, find_debuginfo) F(debuginfod_, find_source) F(debuginfod_, end) \
	F(debuginfod_, set_progressfn) F(debuginfod_, set_user_data) F(debuginfod_, get_user_data)
// clang-format on

static struct {
	FUNCTIONS(LIBRARY_POINTER)
} debuginfod;

/* Has its own thread, because libdebuginfod 0.192 cannot be stopped until a server answers. */
struct fetch {
	debuginfod_client *client;
	uint8_t build_id[BUILD_ID_MAX];
	int build_id_size, result;
	char *path;
	long received; /* at progress_at */
	_Atomic uint64_t progress_at;
	atomic_bool over; /* set by the thread when it is done, and by its starter on giving up */
	char source[];    /* "" for the debug file itself */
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

static int on_progress(debuginfod_client *client, long received, long total UNUSED)
{
	struct fetch *fetch = debuginfod.get_user_data(client);

	if (received - fetch->received >= (long)PROGRESS_SIZE) {
		fetch->received = received;
		fetch->progress_at = now();
	}
	return fetch->over;
}

static void *run_fetch(void *data)
{
	struct fetch *fetch = data;

	debuginfod.set_user_data(fetch->client, fetch);
	fetch->result = fetch->source[0]
				? debuginfod.find_source(fetch->client, fetch->build_id, fetch->build_id_size,
							 fetch->source, &fetch->path)
				: debuginfod.find_debuginfo(fetch->client, fetch->build_id,
							    fetch->build_id_size, &fetch->path);
	if (fetch->result >= 0)
		close(fetch->result);
	if (atomic_exchange(&fetch->over, true)) {
		debuginfod.end(fetch->client);
		free(fetch->path);
		free(fetch);
	}
	return NULL;
}

/* With -ETIME, the thread may have been left to itself, and the client to it. */
static int fetch_patiently(struct debug_server *server, const struct object_info *info, const char *source,
			   uint64_t patience, void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2),
			   char **path)
{
	CLEANUP(freep) struct fetch *fetch = malloc(sizeof(*fetch) + strlen(source) + 1);
	uint64_t start = now();
	pthread_t thread;

	if (!fetch)
		return -ENOMEM;
	*fetch = (struct fetch){
		.client = server->client, .build_id_size = info->build_id_size, .progress_at = start};
	memcpy(fetch->build_id, info->build_id, info->build_id_size);
	memcpy(fetch->source, source, strlen(source) + 1);

	int r = -pthread_create(&thread, NULL, run_fetch, fetch);

	if (r < 0)
		return r;
	for (bool joined = false; !joined;) {
		joined = thread_joins_within(thread, CHECK_INTERVAL);
		if (!server->announced && server->waited + (now() - start) >= ANNOUNCE_AFTER) {
			server->announced = true;
			warn("waiting for debug files from debuginfod; an empty " DEBUGINFOD_URLS_ENV_VAR
			     " does without");
		}
		if (saturating_sub(now(), fetch->progress_at) >= patience &&
		    !atomic_exchange(&fetch->over, true)) {
			pthread_detach(thread);
			fetch = NULL;
			server->client = NULL;
			return -ETIME;
		}
	}
	if (fetch->result < 0)
		return fetch->result;
	*path = fetch->path;
	return 0;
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

int debug_server_fetch(struct debug_server *server, const struct object_info *info, const char *source,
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

	uint64_t patience = choose_patience(), start = now();

	r = fetch_patiently(server, info, source ?: "", patience, warn, path);
	server->waited += now() - start;
	if (r == 0)
		return 0;
	server->wasted += now() - start;
	/* Slow refusals add up, since a snapshot has hundreds of objects. */
	if (r == -ETIME || server->wasted / 2 >= patience) {
		server->given_up = true;
		return error_set(error, -ETIME, "it is too slow; %s=SECONDS waits longer than %s",
				 DEBUGINFOD_TIMEOUT_ENV_VAR, TEXT_DURATION(patience));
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
