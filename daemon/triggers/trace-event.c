#include "daemon/triggers/trace-event.h"

#include <pthread.h>
#include <sys/ioctl.h>

#include "common/base/io.h"
#include "daemon/sys/pmu.h"
#include "daemon/sys/tracefs.h"

static int parse_format(struct trace_event *event, const struct buffer *format)
{
	/* libtraceevent's parser keeps its state in globals. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	event->parser = tep_alloc();
	if (!event->parser)
		return -ENOMEM;
	tep_set_long_size(event->parser, sizeof(long));
	pthread_mutex_lock(&lock);
	tep_set_loglevel(TEP_LOG_NONE);
	tep_parse_format(event->parser, &event->format, (const char *)format->data, format->size, "");
	pthread_mutex_unlock(&lock);
	return event->format ? 0 : -EBADMSG;
}

int trace_event_read(struct trace_event *event, const char *name, struct error *error)
{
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
	if (r < 0 || (r = parse_format(event, &format)) < 0)
		return error_set(error, r, "cannot read the format of %s: %m", name);
	event->attr = (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
					       .size = sizeof(event->attr),
					       .config = (uint64_t)event->format->id};
	return 0;
}

void trace_event_done(struct trace_event *event)
{
	tep_free(event->parser);
	*event = (struct trace_event){0};
}

int trace_event_open(const struct trace_event *event, const char *filter, struct error *error)
{
	CLEANUP(closep) int fd = pmu_open_for_programs(event->attr);

	if (fd < 0)
		return error_set(error, fd, "cannot open the tracepoint %s: %m", event->format->name);
	if (*filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
		return error_set(error, negative_errno(), "the kernel refuses the filter %s: %m", filter);
	return take_fd(&fd);
}

int trace_event_set_program(int fd, int program, struct error *error)
{
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
		return error_set(error, negative_errno(), "the tracepoint takes no BPF program: %m");
	return 0;
}

int trace_event_attach(const char *name, int program, struct error *error)
{
	CLEANUP(trace_event_done) struct trace_event event = {0};
	int r = trace_event_read(&event, name, error);
	CLEANUP(closep) int fd = r < 0 ? r : trace_event_open(&event, "", error);

	r = fd < 0 ? fd : trace_event_set_program(fd, program, error);
	return r < 0 ? r : take_fd(&fd);
}
