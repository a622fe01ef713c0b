#include "daemon/api/files.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <time.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/api/worker.h"

enum { READINGS_MAX = 32, CHUNK_SIZE = 128 * 1024 };

/* One request. It is either with the worker, or waiting for its client to take a chunk. */
struct reading {
	struct job job;
	LIST_ENTRY(reading) link;
	struct files *files;
	struct evhttp_request *http;        /* NULL once it is ended */
	struct evhttp_connection *draining; /* set while it waits for the client */
	int result;
	json_t *listing;

	char name[SNAPSHOT_NAME_SIZE];
	int fd;
	bool is_peek;
	uint64_t size, offset;
	size_t chunk_size;
	uint8_t chunk[CHUNK_SIZE];
};

struct files {
	struct store *store;
	struct worker *worker;
	LIST_HEAD(, reading) readings;
	size_t reading_count;
};

static struct reading *reading_new(struct files *files, struct evhttp_request *http)
{
	struct reading *reading = files->reading_count < READINGS_MAX ? calloc(1, sizeof(*reading)) : NULL;

	if (!reading) {
		reply_error(http, HTTP_SERVUNAVAIL, "too many requests are reading the store");
		return NULL;
	}
	reading->files = files;
	reading->http = http;
	reading->fd = -1;
	LIST_INSERT_HEAD(&files->readings, reading, link);
	files->reading_count++;
	return reading;
}

static void reading_free(struct job *job)
{
	struct reading *reading = (struct reading *)job;

	LIST_REMOVE(reading, link);
	reading->files->reading_count--;
	json_decref(reading->listing);
	closep(&reading->fd);
	free(reading);
}

static void submit(struct reading *reading, void (*run)(struct job *), void (*done)(struct job *))
{
	reading->draining = NULL;
	reading->job = (struct job){.run = run, .done = done};
	worker_submit(reading->files->worker, &reading->job);
}

static json_t *entry_json(const char *folder, const struct snapshot_entry *entry)
{
	char path[PATH_MAX + SNAPSHOT_NAME_SIZE], stamp[32];
	time_t time = entry->name.time;
	struct tm fields;

	snprintf(path, sizeof(path), "%s/%s", folder, entry->file);
	strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&time, &fields));
	return json_pack("{s:s, s:o, s:I, s:s, s:s}", "name", entry->file, "path", text_json(path), "size",
			 (json_int_t)entry->size, "time", stamp, "reason", entry->name.reason);
}

static void read_listing(struct job *job)
{
	struct reading *reading = (struct reading *)job;
	struct store *store = reading->files->store;
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};

	reading->listing = json_array();
	reading->result = store_list(store, &list);
	for (size_t i = 0; i < list.count; i++)
		if (json_array_append_new(reading->listing, entry_json(store_path(store), &list.entries[i])) <
		    0)
			reading->result = -ENOMEM;
}

static void send_listing(struct job *job)
{
	struct reading *reading = (struct reading *)job;

	if (reading->result < 0)
		reply_error(reading->http, HTTP_INTERNAL, "cannot list the store: %s",
			    strerror(-reading->result));
	else
		reply_json(reading->http, HTTP_OK, json_pack("{s:O}", "snapshots", reading->listing));
	reading_free(job);
}

void files_list(struct files *files, struct evhttp_request *http)
{
	struct reading *reading = reading_new(files, http);

	if (reading)
		submit(reading, read_listing, send_listing);
}

/* The last close of a file that was rotated away frees its blocks, which takes the disk. */
static void close_file(struct job *job)
{
	closep(&((struct reading *)job)->fd);
}

/* If the file is not all sent, the client can tell by the length it was promised. */
static void end_file(struct reading *reading)
{
	evhttp_send_reply_end(TAKE_PTR(reading->http));
	submit(reading, close_file, reading_free);
}

static void read_chunk(struct job *job)
{
	struct reading *reading = (struct reading *)job;

	reading->chunk_size = MIN(reading->size - reading->offset, (uint64_t)CHUNK_SIZE);
	reading->result = pread_all(reading->fd, reading->chunk, reading->chunk_size, reading->offset);
	reading->offset += reading->chunk_size;
}

static void send_chunk(struct job *job);

static void on_drained(struct evhttp_connection *connection UNUSED, void *context)
{
	struct reading *reading = context;

	if (reading->draining)
		submit(reading, read_chunk, send_chunk);
}

static void send_chunk(struct job *job)
{
	struct reading *reading = (struct reading *)job;
	struct evhttp_connection *connection = evhttp_request_get_connection(reading->http);
	struct evbuffer *output = evhttp_request_get_output_buffer(reading->http);

	if (!connection || reading->result < 0 || !reading->chunk_size ||
	    evbuffer_add(output, reading->chunk, reading->chunk_size) < 0) {
		end_file(reading);
		return;
	}
	reading->draining = connection;
	evhttp_send_reply_chunk_with_cb(reading->http, output, on_drained, reading);
}

static void open_file(struct job *job)
{
	struct reading *reading = (struct reading *)job;

	reading->result = store_open_file(reading->files->store, reading->name, &reading->size);
	if (reading->result < 0)
		return;
	reading->fd = reading->result;
	read_chunk(job);
}

static void start_file(struct job *job)
{
	struct reading *reading = (struct reading *)job;
	struct evkeyvalq *headers = evhttp_request_get_output_headers(reading->http);
	char length[24];

	if (reading->result < 0) {
		if (reading->result == -ENOENT)
			reply_error(reading->http, HTTP_NOTFOUND, "the store has no snapshot named %s",
				    reading->name);
		else
			reply_error(reading->http, HTTP_INTERNAL, "cannot read %s: %s", reading->name,
				    strerror(-reading->result));
		reading->http = NULL;
		submit(reading, close_file, reading_free);
		return;
	}
	snprintf(length, sizeof(length), "%" PRIu64, reading->size);
	evhttp_add_header(headers, "Content-Type", "application/zstd");
	evhttp_add_header(headers, "Content-Length", length);
	if (evhttp_request_get_connection(reading->http))
		evhttp_send_reply_start(reading->http, HTTP_OK, NULL);
	send_chunk(job);
}

void files_send(struct files *files, struct evhttp_request *http, const char *name)
{
	struct reading *reading = reading_new(files, http);

	if (!reading)
		return;
	/* No snapshot's name fills the buffer, so one that is cut names none. */
	snprintf(reading->name, sizeof(reading->name), "%s", name);
	submit(reading, open_file, start_file);
}

void files_send_peek(struct files *files, struct evhttp_request *http, int *fd, uint64_t size)
{
	struct reading *reading = reading_new(files, http);

	if (!reading)
		return;
	snprintf(reading->name, sizeof(reading->name), "the peek");
	reading->is_peek = true;
	reading->fd = take_fd(fd);
	reading->size = size;
	submit(reading, read_chunk, start_file);
}

bool files_are_sending_peek(const struct files *files)
{
	for (const struct reading *reading = LIST_FIRST(&files->readings); reading;
	     reading = LIST_NEXT(reading, link))
		if (reading->is_peek && reading->http)
			return true;
	return false;
}

void files_connection_closed(struct files *files, struct evhttp_connection *connection)
{
	for (struct reading *reading = LIST_FIRST(&files->readings); reading;
	     reading = LIST_NEXT(reading, link))
		if (reading->draining == connection)
			end_file(reading);
}

int files_new(struct event_base *base, struct store *store, struct files **files)
{
	CLEANUP(freep) struct files *made = calloc(1, sizeof(*made));
	int r = made ? worker_new(base, &made->worker) : -ENOMEM;

	if (r < 0)
		return r;
	made->store = store_ref(store);
	*files = TAKE_PTR(made);
	return 0;
}

void files_free(struct files *files)
{
	if (!files || !worker_stop(files->worker))
		return;
	for (struct reading *reading = LIST_FIRST(&files->readings), *next; reading; reading = next) {
		next = LIST_NEXT(reading, link);
		/* The server frees only the requests that still have a client. */
		if (reading->http && !evhttp_request_get_connection(reading->http))
			evhttp_request_free(reading->http);
		reading_free(&reading->job);
	}
	store_free(files->store);
	free(files);
}
