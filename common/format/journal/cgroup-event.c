#include "common/format/journal/cgroup-event.h"

static int append_path(const struct cgroup_event *event, const char *names, uint64_t time,
		       struct buffer *journal)
{
	const struct journal_cgroup cgroup = {{.type = JOURNAL_CGROUP, .time = time}, event->cgroup_id};
	char path[CGROUP_PATH_MAX + 1] = "/";
	size_t size = event->names_size;

	if (size > CGROUP_PATH_MAX || (size && names[size - 1]))
		return -EBADMSG;
	/* Each name gives its terminator for a slash, so the path is as long as they are. */
	for (size_t at = 0, length; at < size; at += length + 1) {
		length = strlen(names + at);
		path[size - at - length - 1] = '/';
		memcpy(path + size - at - length, names + at, length);
	}
	return journal_append(journal, &cgroup, sizeof(cgroup), path, strlen(path) + 1);
}

int cgroup_event_append(const struct cgroup_event *event, const char *names, uint64_t time,
			struct buffer *journal)
{
	const struct journal_membership membership = {
		.header = {.type = JOURNAL_MEMBERSHIP, .time = time},
		.pid = event->pid,
		.tid = event->tid,
		.ns_pid = event->ns_pid,
		.ns_tid = event->ns_tid,
		.cgroup_id = event->cgroup_id,
		.change = event->change,
	};
	int r = event->names_size == CGROUP_UNNAMED ? 0 : append_path(event, names, time, journal);

	return r < 0 ? r : journal_append(journal, &membership, sizeof(membership), NULL, 0);
}

int cgroup_event_to_journal(const struct perf_event_header *sample, struct buffer *journal)
{
	static const struct perf_layout layout = {.sample_type = MODULE_SAMPLE_TYPE, .sample_id_all = true};
	struct perf_sample parsed;
	struct cgroup_event event;

	if (perf_parse_sample(&layout, sample, &parsed) < 0 || parsed.raw_size < sizeof(event))
		return 0;
	memcpy(&event, parsed.raw, sizeof(event));
	if (event.tracepoint || event.type != JOURNAL_MEMBERSHIP)
		return 0;
	if (event.names_size > (int64_t)(parsed.raw_size - sizeof(event)))
		return -EBADMSG;

	int r = cgroup_event_append(&event, (const char *)parsed.raw + sizeof(event), parsed.origin.time,
				    journal);

	return r < 0 ? r : 1;
}
