/* Type=tracepoint, and Type=process-crash, which is one tracepoint with a filter. */
#include <event-parse.h>
#include <pthread.h>
#include <signal.h>

#include "common/base/io.h"
#include "daemon/sys/log.h"
#include "daemon/sys/tracefs.h"
#include "daemon/triggers/crash-origin.h"
#include "daemon/triggers/event-rings.h"

struct tracepoint_watcher {
	struct watcher base;
	struct tep_handle *parser;
	struct tep_event *event;
	struct event_rings rings;
	int origins_fd; /* of process-crash */
};

static int parse_format(struct tracepoint_watcher *watcher, const struct buffer *format)
{
	/* libtraceevent's parser keeps its state in globals. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	watcher->parser = tep_alloc();
	if (!watcher->parser)
		return -ENOMEM;
	tep_set_long_size(watcher->parser, sizeof(long));
	pthread_mutex_lock(&lock);
	tep_set_loglevel(TEP_LOG_NONE);
	tep_parse_format(watcher->parser, &watcher->event, (const char *)format->data, format->size, "");
	pthread_mutex_unlock(&lock);
	return watcher->event ? 0 : -EBADMSG;
}

static int watch_event(struct watcher *base, const char *name, const char *filter, struct error *error)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	CLEANUP(buffer_done) struct buffer format = {0};
	CLEANUP(closep) int tracefs = tracefs_open(error);
	int group = (int)strcspn(name, ":");
	char path[PATH_MAX];

	if (tracefs < 0)
		return tracefs;
	snprintf(path, sizeof(path), "events/%.*s/%s/format", group, name, name + group + 1);

	int r = read_file_at(tracefs, path, MIB, &format);

	if (r == -ENOENT)
		return error_set(error, r, "the kernel has no tracepoint %s", name);
	if (r < 0 || (r = parse_format(watcher, &format)) < 0)
		return error_set(error, r, "cannot read the format of %s: %m", name);
	return event_rings_open(&watcher->rings, base,
				(struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
							 .config = (uint64_t)watcher->event->id},
				filter, error);
}

static void close_event(struct watcher *base)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;

	event_rings_close(&watcher->rings, base);
	tep_free(watcher->parser);
}

static int open_tracepoint(struct watcher *watcher, struct error *error)
{
	return watch_event(watcher, watcher->config->tracepoint, watcher->config->filter, error);
}

static int next_tracepoint(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	struct perf_sample sample;
	struct trace_seq fields;

	if (!event_rings_next(&watcher->rings, &sample, hit))
		return 0;
	trace_seq_init(&fields);
	tep_print_fields(&fields, (void *)sample.raw, (int)sample.raw_size, watcher->event);
	snprintf(hit->detail, sizeof(hit->detail), "%.96s in %s:%.*s", base->config->tracepoint,
		 CAUSE_TASK(&hit->cause), (int)fields.len, fields.buffer ?: "");
	trace_seq_destroy(&fields);
	return 1;
}

/* The event comes in the dying task, before its core is dumped. A handler of 0 is the default action. */
static int open_crash(struct watcher *base, struct error *error)
{
	static const int dumping[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
				      SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	const char *own = base->config->filter;
	char filter[2 * TRIGGER_TEXT_MAX], *end = stpcpy(filter, "sa_handler == 0 && (");

	for (size_t i = 0; i < ARRAY_SIZE(dumping); i++)
		end += sprintf(end, "%ssig == %d", i ? " || " : "", dumping[i]);
	sprintf(end, ")%s%s%s", *own ? " && (" : "", own, *own ? ")" : "");
	watcher->origins_fd = -1;

	int r = watch_event(base, "signal:signal_deliver", filter, error);

	if (r < 0)
		return r;
	watcher->origins_fd = crash_origin_attach(watcher->rings.rings[0].fd,
						  tep_find_field(watcher->event, "sa_handler")->offset);
	if (watcher->origins_fd < 0)
		log_debug("the trigger %s tells programs apart only by /proc: %s", base->config->name,
			  strerror(-watcher->origins_fd));
	return 0;
}

static void close_crash(struct watcher *base)
{
	closep(&((struct tracepoint_watcher *)base)->origins_fd);
	close_event(base);
}

static int next_crash(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	unsigned long long number = 0;
	struct perf_sample sample;

	if (!event_rings_next(&watcher->rings, &sample, hit))
		return 0;
	tep_read_number_field(tep_find_field(watcher->event, "sig"), sample.raw, &number);

	const char *signal_name = sigabbrev_np((int)number) ?: "?";
	struct event_origin *origin = &hit->origin;
	int tid = hit->cause.tid;

	if (crash_origin_find(watcher->origins_fd, tid, origin)) {
		snprintf(hit->detail, sizeof(hit->detail), "%s/%d died of SIG%s", origin->program, tid,
			 signal_name);
	} else {
		/* It may be any program, so it repeats no other. */
		origin->user = UINT32_MAX;
		snprintf(origin->program, sizeof(origin->program), "%d", tid);
		snprintf(hit->detail, sizeof(hit->detail), "%s died of SIG%s", CAUSE_TASK(&hit->cause),
			 signal_name);
	}
	return 1;
}

static void hold_back_crashes(struct watcher *base UNUSED, const struct event_origin *origin UNUSED,
			      const struct rate_verdict *verdict UNUSED)
{
}

const struct watcher_ops tracepoint_watcher = {
	.size = sizeof(struct tracepoint_watcher),
	.open = open_tracepoint,
	.close = close_event,
	.next = next_tracepoint,
	.per_cpu = true,
};

const struct watcher_ops process_crash_watcher = {
	.size = sizeof(struct tracepoint_watcher),
	.open = open_crash,
	.close = close_crash,
	.next = next_crash,
	.per_cpu = true,
	.hold_back = hold_back_crashes,
};
