#include "lib/input/perf/contents.h"

#include "common/base/parse.h"
#include "lib/model/local-file.h"

static int find_queue(struct perf_contents *contents, const struct perf_origin *origin,
		      struct perf_queue **queue)
{
	bool per_thread = perf_trace_is_per_thread(&contents->setup);

	return perf_queues_get(&contents->queues, per_thread ? -1 : origin->cpu,
			       per_thread ? origin->tid : -1, queue);
}

static void choose_registers(struct perf_contents *contents)
{
	const struct perf_header *header = &contents->file.header;

	for (size_t i = 0; i < header->event_count && !contents->queues.user_registers; i++)
		if (header->events[i].layout.sample_type & PERF_SAMPLE_STACK_USER)
			contents->queues.user_registers = header->events[i].layout.regs_user;
}

static int add_sample(struct perf_contents *contents, const struct perf_event *event,
		      const struct perf_event_header *record, const struct perf_origin *origin)
{
	struct perf_sample sample;
	struct perf_queue *queue;
	int r = perf_parse_sample(&event->layout, record, &sample);

	if (r < 0 || (r = find_queue(contents, origin, &queue)) < 0)
		return r;
	sample.origin = *origin;
	queue->sampled_at = origin->time;
	/* The kernel does not flag what is precise to within one instruction, but its stack is as late. */
	if (event->attr.precise_ip)
		sample.misc |= PERF_RECORD_MISC_EXACT_IP;
	if (!contents->sampler.chosen)
		choose_registers(contents);
	sample.period = perf_sampler_period(&contents->sampler, &contents->file.header, event, &sample);
	return perf_queue_add_sample(&contents->queues, queue, &sample);
}

/* It is dated by the first record after the loss. */
static int add_loss(struct perf_contents *contents, const struct perf_event_header *record,
		    const struct perf_origin *origin)
{
	const struct perf_queue *queue = perf_queues_find(&contents->queues, origin->cpu, -1);
	uint64_t since = 0;

	/* Without a CPU, the record before may be another ring's. */
	if (queue && origin->cpu >= 0) {
		since = queue->sampled_at < origin->time ? queue->sampled_at : 0;
		since = queue->switched_at < origin->time ? MAX(since, queue->switched_at) : since;
	}

	struct perf_loss loss = {{since + 1, origin->time ?: TIME_NEVER}, origin->cpu};

	span_widen(&contents->lost, loss.span);
	/* That is the time of all undated records. */
	if (!origin->time)
		loss.span.from = 0;
	return perf_losses_add(&contents->losses, loss,
			       record->size >= 3 * sizeof(uint64_t) ? ((const uint64_t *)record)[2] : 0);
}

/* Those with a time are the kernel's own, and tell of samples that the hardware dropped. */
static int add_lost_count(struct perf_contents *contents, const struct perf_event *event,
			  const struct perf_event_header *record, const struct perf_origin *origin,
			  int32_t cpu)
{
	if (origin->time || !(event->layout.sample_type & PERF_SAMPLE_TIME) || record->misc ||
	    record->size < 2 * sizeof(uint64_t))
		return 0;
	return perf_losses_add_count(&contents->losses, &event->attr, cpu, ((const uint64_t *)record)[1]);
}

static int add_switch(struct perf_contents *contents, const struct perf_event_header *record,
		      const struct perf_origin *origin)
{
	struct perf_queue *queue;

	if (origin->cpu < 0 || !origin->time || perf_trace_is_per_thread(&contents->setup))
		return 0;
	contents->has_switches |= record->type != PERF_RECORD_LOST;

	int r = find_queue(contents, origin, &queue);

	if (r < 0)
		return r;
	queue->switched_at = origin->time;
	return perf_queue_add_switch(queue, record, origin);
}

static int add_trace_event(struct perf_contents *contents, const struct perf_event_header *record,
			   const struct perf_origin *origin)
{
	struct perf_queue *queue;

	if (contents->setup.type == PERF_TRACE_CORESIGHT && record->type != PERF_RECORD_ITRACE_START)
		return perf_coresight_add_event(&contents->coresight, record, origin);
	if (contents->setup.type != PERF_TRACE_INTEL_PT || (origin->cpu < 0 && origin->tid < 0))
		return 0;

	int r = find_queue(contents, origin, &queue);

	if (r >= 0 && record->type == PERF_RECORD_AUX)
		r = perf_ring_add_record(&queue->ring, record);
	return r < 0 ? r : perf_events_add_sighting(&queue->events, origin);
}

static int add_trace_info(struct perf_contents *contents, const struct perf_event_header *record)
{
	int r = perf_trace_setup_parse(record, &contents->setup);

	if (r < 0 || contents->setup.type != PERF_TRACE_CORESIGHT)
		return r;
	return perf_coresight_add_info(&contents->coresight, record);
}

static int add_record(void *context, const struct perf_event_header *record)
{
	struct perf_contents *contents = context;
	struct perf_origin origin;
	int32_t cpu;

	if (record->type == TOOL_RECORD_AUXTRACE_INFO)
		return add_trace_info(contents, record);
	if (record->type == TOOL_RECORD_TIME_CONV)
		return perf_coresight_add_clock(&contents->coresight, record);
	/* Nothing is known of a newer record, not even that it has a trailer. */
	if (!record->type || record->type > PERF_RECORD_AUX_OUTPUT_HW_ID)
		return 0;

	const struct perf_event *event = perf_header_find_event(&contents->file.header, record, &cpu);

	if (!event || perf_parse_origin(&event->layout, record, &origin) < 0)
		return -EBADMSG;
	if (origin.cpu < 0)
		origin.cpu = cpu;
	if (origin.time != TIME_NEVER)
		contents->end_time = MAX(contents->end_time, origin.time);

	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return add_sample(contents, event, record, &origin);
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		return add_switch(contents, record, &origin);
	case PERF_RECORD_LOST:
		return add_loss(contents, record, &origin) ?: add_switch(contents, record, &origin);
	case PERF_RECORD_LOST_SAMPLES:
		return add_lost_count(contents, event, record, &origin, cpu);
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		if (origin.tid != 0)
			span_widen(&contents->throttled, (struct time_span){origin.time, origin.time + 1});
		return 0;
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_AUX:
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		return add_trace_event(contents, record, &origin);
	default:
		return perf_journal_add(&contents->journal, &event->layout, record);
	}
}

static int add_aux(void *context, const struct perf_aux_piece *piece)
{
	struct perf_contents *contents = context;
	struct perf_queue *queue;

	contents->aux_bytes += piece->size;
	if (contents->setup.type != PERF_TRACE_INTEL_PT && contents->setup.type != PERF_TRACE_CORESIGHT)
		return 0;
	contents->aux_tsc = piece->tsc;
	contents->file.header.follows_tasks |= piece->tid > 0;
	contents->coresight.per_thread = piece->cpu < 0;

	int r = contents->setup.type == PERF_TRACE_CORESIGHT
			? perf_queues_get(&contents->queues, piece->cpu, piece->tid, &queue)
			: find_queue(contents, &(struct perf_origin){.cpu = piece->cpu, .tid = piece->tid},
				     &queue);

	return r < 0 ? r : perf_ring_add_piece(&queue->ring, piece);
}

/* perf does not record a trace with several threads, so there is none in their files. */
static int refuse_aux(void *context UNUSED, const struct perf_aux_piece *piece UNUSED)
{
	return -EBADMSG;
}

static int read_threads_files(struct perf_contents *contents, int folder, struct error *error)
{
	const struct perf_visitor visitor = {contents, add_record, refuse_aux};

	for (int number = 0; number < CPUS_MAX; number++) {
		struct stat status;
		char name[32];

		snprintf(name, sizeof(name), "data.%d", number);

		CLEANUP(closep) int fd = local_file_open(folder, name, &status, error);

		if (fd == -ENOENT)
			break;

		int r = fd < 0 ? fd : perf_file_read_more(&contents->file, fd, &visitor, error);

		if (r < 0)
			return error_wrap(error, r, "%s", name);
	}
	return 0;
}

int perf_contents_read(struct perf_contents *contents, int fd, int folder, struct error *error)
{
	int r = perf_file_read(&contents->file, fd, &(struct perf_visitor){contents, add_record, add_aux},
			       error);

	if (r >= 0 && folder >= 0)
		r = read_threads_files(contents, folder, error);
	perf_queues_sort(&contents->queues);
	perf_losses_finish(&contents->losses);
	return r;
}

void perf_contents_done(struct perf_contents *contents)
{
	perf_header_done(&contents->file.header);
	perf_coresight_done(&contents->coresight);
	perf_journal_done(&contents->journal);
	perf_losses_done(&contents->losses);
	perf_queues_done(&contents->queues);
}
