/* Type=tracepoint. */
#include <bpf/bpf.h>
#include <inttypes.h>

#include "common/base/text.h"
#include "daemon/triggers/event-filter.h"
#include "daemon/triggers/event-rings.h"

#include <daemon/triggers/bpf/tracepoint.skel.h>

struct tracepoint_watcher {
	struct watcher base;
	struct trace_event event;
	int event_fd;
	struct tracepoint_bpf *object; /* NULL if perf events are used instead */
	struct event_rings rings;
};

/* A program's record of a system call lacks the strings that newer kernels append for perf events. */
static void measure_record(const struct tracepoint_watcher *watcher, struct tracepoint_bpf__rodata *settings)
{
	bool is_syscall = startswith(watcher->base.config->tracepoint, "syscalls:");

	for (const struct tep_format_field *field = watcher->event.format->format.fields; field;
	     field = field->next) {
		unsigned end = (unsigned)(field->offset + field->size);

		if (field->flags & TEP_FIELD_IS_DYNAMIC) {
			if (is_syscall)
				break;
			settings->last_array = (unsigned)field->offset;
			settings->last_array_base = field->flags & TEP_FIELD_IS_RELATIVE ? end : 0;
		}
		settings->fixed_size = MAX(settings->fixed_size, end);
	}
}

static int load(struct tracepoint_watcher *watcher, struct error *error)
{
	struct tracepoint_bpf *object = watcher->object = tracepoint_bpf__open();

	if (!object)
		return error_set(error, negative_errno(), "%m");
	measure_record(watcher, object->rodata);

	int r = event_filter_compile(watcher->base.config->filter, watcher->event.format,
				     object->rodata->fixed_size, &object->rodata->filter_tests,
				     object->bss->filter_patterns, error);

	if (r < 0)
		return r;
	r = tracepoint_bpf__load(object);
	if (r < 0)
		return error_set(error, r, "the kernel refuses its BPF program: %m");
	return trace_event_set_program(watcher->event_fd, bpf_program__fd(object->progs.lookback_event),
				       error);
}

static int open_tracepoint(struct watcher *base, struct error *error)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	int r = trace_event_read(&watcher->event, base->config->tracepoint, error);

	watcher->event_fd = r < 0 ? r : trace_event_open(&watcher->event, base->config->filter, error);
	if (watcher->event_fd < 0)
		return watcher->event_fd;
	r = load(watcher, &base->caveat);
	if (r < 0) {
		tracepoint_bpf__destroy(TAKE_PTR(watcher->object));
		error_wrap(&base->caveat, r, PERF_EVENT_CAVEAT);
		return event_rings_open(&watcher->rings, base, watcher->event.attr, base->config->filter,
					error);
	}
	if (base->may_stop)
		base->gates[STOP_AT_TRACEPOINT] = bpf_map__fd(watcher->object->maps.gate);
	return event_rings_open_reports(&watcher->rings, base, bpf_map__fd(watcher->object->maps.reports),
					error);
}

static void close_tracepoint(struct watcher *base)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;

	closep(&watcher->event_fd);
	tracepoint_bpf__destroy(watcher->object);
	event_rings_close(&watcher->rings, base);
	trace_event_done(&watcher->event);
}

/* Only those that the record has. */
static void print_fields(struct trace_seq *text, struct tep_event *format, const struct perf_sample *sample,
			 size_t size)
{
	struct tep_format_field **link = &format->format.fields;

	while (*link && (size_t)(*link)->offset < size)
		link = &(*link)->next;

	struct tep_format_field *rest = TAKE_PTR(*link);

	tep_print_fields(text, (void *)sample->raw, (int)sample->raw_size, format);
	*link = rest;
}

static int next_tracepoint(struct watcher *base, struct trigger *hit, struct error *error UNUSED)
{
	struct tracepoint_watcher *watcher = (struct tracepoint_watcher *)base;
	struct perf_sample sample;
	struct trace_seq fields;

	if (!event_rings_next(&watcher->rings, &sample, hit))
		return 0;
	trace_seq_init(&fields);
	print_fields(&fields, watcher->event.format, &sample,
		     watcher->object ? watcher->object->rodata->fixed_size : sample.raw_size);
	snprintf(hit->detail, sizeof(hit->detail), "%.96s in %s:%.*s", base->config->tracepoint,
		 CAUSE_TASK(&hit->cause), (int)fields.len, fields.buffer ?: "");
	trace_seq_destroy(&fields);
	return 1;
}

/* Linux counts these from 6.7 on. */
static bool count_misses(struct watcher *base)
{
	const struct tracepoint_bpf *object = ((struct tracepoint_watcher *)base)->object;
	struct bpf_prog_info info = {0};

	if (object)
		bpf_obj_get_info_by_fd(bpf_program__fd(object->progs.lookback_event), &info,
				       &(uint32_t){sizeof(info)});
	if (info.recursion_misses)
		error_format(&base->caveat, 0, false,
			     "it has not seen %" PRIu64 " hit%s that came while the CPU was in BPF",
			     (uint64_t)info.recursion_misses, plural(info.recursion_misses));
	return false;
}

const struct watcher_ops tracepoint_watcher = {
	.size = sizeof(struct tracepoint_watcher),
	.open = open_tracepoint,
	.close = close_tracepoint,
	.next = next_tracepoint,
	.is_stale = count_misses,
	.per_cpu = true,
};
