#include "daemon/snapshot/snapshot.h"

#include <sys/utsname.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"
#include "common/format/journal/call-chain.h"
#include "daemon/snapshot/failures.h"
#include "daemon/snapshot/health.h"
#include "daemon/snapshot/unnoticed.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/kernel-log.h"
#include "daemon/sys/machine.h"

/*
 * How well the rings and the journal compress is known only afterwards, so the first attempt is hopeful.
 * The shares are in eighths of MaxSnapshot; that of the rings is before compression.
 */
static const struct shares {
	unsigned rings, code, journal;
} attempts[] = {{24, 7, 6}, {4, 3, 4}, {1, 1, 3}};

/* The tracker and health.c serve one snapshot at a time. It comes before all of the tracker's locks. */
static pthread_mutex_t collecting = PTHREAD_MUTEX_INITIALIZER;

struct snapshot {
	const struct snapshot_context *context;
	struct trigger trigger;
	char *log;
	const char *warning;
	uint64_t copied_at;
	bool cut_to_fit;
	struct manifest manifest;
	struct code_set *code;
	size_t cpu_count;
	struct freeze_result results[];
};

static size_t stream_count(const struct snapshot *snapshot)
{
	return snapshot->cpu_count * STREAM_KINDS;
}

/* All CPUs' copies in one row. NULL where no source fills the stream. */
static struct ring_copy *stream_at(struct snapshot *snapshot, size_t position)
{
	struct ring_copy *copy = &snapshot->results[position / STREAM_KINDS].copies[position % STREAM_KINDS];

	return copy->memory ? copy : NULL;
}

static int settle_rings(struct snapshot *snapshot)
{
	const struct capture *capture = snapshot->context->capture;
	const struct trigger *trigger = &snapshot->trigger;
	bool all_cpus = !cpu_mask_size(&trigger->peek.cpus);

	for (size_t i = 0; i < stream_count(snapshot); i++) {
		int cpu = capture->sets[ROLE_SAMPLES]->cpus[i / STREAM_KINDS].cpu;
		struct ring_copy *copy = stream_at(snapshot, i);
		int r = snapshot->results[i / STREAM_KINDS].status ?: copy ? ring_copy_settle(copy) : 0;

		if (r < 0)
			return r;
		if (copy && !all_cpus && !cpu_mask_has(&trigger->peek.cpus, cpu))
			ring_copy_trim(copy, 0);
		else if (copy && trigger->size)
			ring_copy_trim(copy, trigger->size);
	}
	return 0;
}

static uint64_t rings_size(struct snapshot *snapshot, uint64_t limit_each)
{
	uint64_t total = 0;

	for (size_t i = 0; i < stream_count(snapshot); i++) {
		const struct ring_copy *copy = stream_at(snapshot, i);

		total += copy ? MIN(copy->size, limit_each) : 0;
	}
	return total;
}

/* The largest rings lose their oldest data first. Returns whether anything was cut. */
static bool fit_rings(struct snapshot *snapshot, uint64_t room)
{
	uint64_t limit = ARCHIVE_MEMBER_MAX;

	if (rings_size(snapshot, limit) <= room)
		return false;
	while (rings_size(snapshot, limit) > room)
		limit = limit * 3 / 4;
	for (size_t i = 0; i < stream_count(snapshot); i++)
		if (stream_at(snapshot, i))
			ring_copy_trim(stream_at(snapshot, i), limit);
	return true;
}

struct text_field {
	char **field;
	const char *text;
};

static int set_texts(const struct text_field *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (texts[i].text && *texts[i].text && !(*texts[i].field = strdup(texts[i].text)))
			return -ENOMEM;
	return 0;
}

static int describe_trigger(const struct snapshot *snapshot, struct manifest *manifest)
{
	const struct trigger *trigger = &snapshot->trigger;
	const struct text_field texts[] = {
		{&manifest->trigger.kind, trigger->kind},     {&manifest->trigger.reason, trigger->reason},
		{&manifest->trigger.detail, trigger->detail}, {&manifest->trigger.name, trigger->name},
		{&manifest->trigger.log, snapshot->log},
	};

	manifest->cause = trigger->cause;
	manifest->trigger.time = trigger->time;
	manifest->trigger.wall_time = trigger->wall_time;
	return set_texts(texts, ARRAY_SIZE(texts)) ?: victim_describe(&trigger->victim, manifest);
}

static int describe_missing_samples(const struct source_cpu *cpu, struct manifest *manifest)
{
	const struct time_span shared = multiplexing_span(cpu);
	struct recorded_hole hole = {0, TIME_NEVER, cpu->cpu, KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES),
				     HOLE_TICKLESS};

	if (cpu->opened_by == HOLE_TICKLESS)
		return manifest_add_hole(manifest, hole);
	hole = (struct recorded_hole){shared.from, shared.until, hole.cpu, hole.kinds, HOLE_MULTIPLEXED};
	return shared.from ? manifest_add_hole(manifest, hole) : 0;
}

static int describe_cpus(const struct snapshot *snapshot, struct manifest *manifest)
{
	const struct capture *capture = snapshot->context->capture;
	const struct ring_set *set = capture->sets[capture->sets[ROLE_TRACE] ? ROLE_TRACE : ROLE_SAMPLES];
	int r = 0;

	manifest->cpus = calloc(set->cpu_count, sizeof(*manifest->cpus));
	if (!manifest->cpus)
		return -ENOMEM;
	manifest->cpu_count = set->cpu_count;
	for (size_t i = 0; i < set->cpu_count && r >= 0; i++) {
		const struct ring_copy *copies = snapshot->results[i].copies;
		struct cpu_info *cpu = &manifest->cpus[i];

		*cpu = (struct cpu_info){
			.cpu = set->cpus[i].cpu,
			.unfrozen = snapshot->results[i].unfrozen,
			.started_at = set->cpus[i].started_at,
			.frozen_at = snapshot->results[i].frozen_at,
			.resumed_at = snapshot->results[i].resumed_at,
		};
		for (int kind = 0; kind < STREAM_KINDS; kind++)
			cpu->streams[kind] = capture_describe_stream(capture, i, kind, &copies[kind]);
		r = describe_missing_samples(&capture->sets[ROLE_SAMPLES]->cpus[i], manifest);
		if (manifest->trace_format == TRACE_CORESIGHT)
			cpu->trace_head = copies[STREAM_TRACE].head;
		if (r >= 0 && cpu->unfrozen)
			r = manifest_warn(manifest, "CPU %d did not answer, so its trace was saved unfrozen",
					  cpu->cpu);
		if (r >= 0)
			r = health_describe_cpu(capture, i, copies, cpu, manifest);
	}
	return r;
}

/* The scheduler moves no task to an isolated CPU by itself. */
static bool leaves_cpus_out(const struct ring_set *set, bool isolated)
{
	struct cpu_mask online = {0}, apart = {0}, covered = {0};

	machine_cpus("online", &online);
	machine_cpus("isolated", &apart);
	for (size_t i = 0; i < set->cpu_count; i++)
		cpu_mask_add(&covered, set->cpus[i].cpu);
	for (size_t i = 0; i < ARRAY_SIZE(online.words); i++)
		if (online.words[i] & ~covered.words[i] & (isolated ? apart.words[i] : ~apart.words[i]))
			return true;
	return false;
}

int snapshot_describe_recorder(const struct snapshot_context *context, struct manifest *manifest)
{
	struct utsname names = {0};
	char boot_id[64] = "";
	const struct text_field texts[] = {
		{&manifest->writer, "lookbackd " PACKAGE_VERSION},
		{&manifest->host, names.nodename},
		{&manifest->kernel_release, names.release},
		{&manifest->architecture, names.machine},
		{&manifest->boot_id, boot_id},
		{&manifest->recorder.scope, context->scope},
	};

	uname(&names);
	read_line(boot_id, sizeof(boot_id), "/proc/sys/kernel/random/boot_id");
	manifest->kernel_start = 1ULL << 63;
	manifest->recorder.pid = getpid();
	manifest->recorder.cpus_left_out = leaves_cpus_out(context->capture->sets[ROLE_SAMPLES], false);
	manifest->recorder.isolated_left_out = leaves_cpus_out(context->capture->sets[ROLE_SAMPLES], true);
	perf_clock_tsc(&manifest->tsc);
	manifest->suspend_count = perf_clock_suspends(manifest->suspends);

	int r = set_texts(texts, ARRAY_SIZE(texts));

	return r < 0 ? r : capture_describe(context->capture, manifest);
}

/* After the clock was described, which then fits any trace that stays. */
static void drop_stale_trace(struct snapshot *snapshot)
{
	const struct ring_set *trace = snapshot->context->capture->sets[ROLE_TRACE];

	for (size_t i = 0; trace && ring_set_is_stale(trace) && i < trace->cpu_count; i++) {
		ring_copy_trim(&snapshot->results[i].copies[STREAM_TRACE], 0);
		ring_copy_trim(&snapshot->results[i].copies[STREAM_EVENTS], 0);
	}
}

static int describe(struct snapshot *snapshot)
{
	struct manifest *manifest = &snapshot->manifest;
	const struct snapshot_context *context = snapshot->context;
	int r = unnoticed_holes_describe(context->capture, snapshot->results,
					 tracker_cgroup_made_at(context->tracker), manifest);

	if (r >= 0)
		r = snapshot_describe_recorder(context, manifest);
	drop_stale_trace(snapshot);
	if (r >= 0)
		r = describe_trigger(snapshot, manifest);
	if (r >= 0 && *snapshot->warning)
		r = manifest_warn(manifest, "%s", snapshot->warning);
	if (r >= 0)
		r = describe_cpus(snapshot, manifest);
	if (r >= 0 && snapshot->cut_to_fit)
		r = manifest_warn(manifest, "the oldest part of the rings was left out to fit MaxSnapshot=%s",
				  TEXT_SIZE(snapshot->context->max_snapshot));
	return r;
}

static int find_uses(const struct snapshot *snapshot, struct code_uses *uses)
{
	const struct capture *capture = snapshot->context->capture;
	const struct ring_set *traces = capture->sets[ROLE_TRACE];
	const struct manifest *manifest = &snapshot->manifest;
	int r = 0;

	uses->window =
		(struct time_span){MIN(manifest->trigger.time, snapshot->copied_at), snapshot->copied_at};
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++) {
		struct cpu_streams streams = {0};
		const struct stream_bytes *trace = &streams.of[STREAM_TRACE];

		for (int kind = 0; kind < STREAM_KINDS; kind++) {
			const struct ring_copy *copy = &snapshot->results[i].copies[kind];

			streams.of[kind] = (struct stream_bytes){copy->data, copy->size};
		}
		if (trace->size && traces->ops->trace_start && !manifest->cpus[i].unfrozen)
			streams.trace_start = traces->ops->trace_start(trace->data, trace->size);
		r = code_uses_add_cpu(uses, manifest, i, &streams);
	}
	return r < 0 ? r : code_uses_add_cause(uses, manifest);
}

/* A trigger takes whole stacks, whatever Trace= says. */
static void drop_kernel_frames(struct trigger_cause *cause)
{
	size_t user = 0;

	while (user < cause->chain_count && cause->chain[user] != (uint64_t)PERF_CONTEXT_USER)
		user++;
	cause->chain_count -= user;
	memmove(cause->chain, cause->chain + user, cause->chain_count * sizeof(*cause->chain));
}

static int sift_chains(struct snapshot *snapshot)
{
	const struct buffer *journal = code_set_journal(snapshot->code);
	struct manifest *manifest = &snapshot->manifest;
	CLEANUP(history_freep) struct history *history = NULL;
	int r = history_new(journal->data, journal->size, &history);
	struct chain_sieve sieve = {.history = history};

	if (r < 0)
		return r;
	if (!manifest->recorder.kernel)
		drop_kernel_frames(&manifest->cause);
	chain_sift_cause(&sieve, manifest);
	for (size_t i = 0; i < stream_count(snapshot); i++) {
		struct ring_copy *copy = stream_at(snapshot, i);
		enum stream_kind kind = i % STREAM_KINDS;

		if (!copy || !stream_has_samples(kind))
			continue;
		copy->size = chain_sift_records(&sieve, &manifest->layouts[kind], copy->data, copy->size);
		manifest->cpus[i / STREAM_KINDS].streams[kind].size = copy->size;
	}
	return 0;
}

static int write_rings(struct snapshot *snapshot, struct snapshot_writer *writer)
{
	int r = 0;

	for (size_t i = 0; i < stream_count(snapshot) && r >= 0; i++) {
		const struct ring_copy *copy = stream_at(snapshot, i);
		const struct cpu_info *cpu = &snapshot->manifest.cpus[i / STREAM_KINDS];

		if (copy)
			r = snapshot_writer_add_stream(writer, cpu, i % STREAM_KINDS, copy->data, copy->size);
	}
	return r;
}

static int write_file(void *argument, int fd, uint64_t *size, struct error *error)
{
	struct snapshot *snapshot = argument;
	const struct buffer *journal = code_set_journal(snapshot->code);
	uint64_t limit = snapshot->context->max_snapshot;
	CLEANUP(snapshot_writer_freep) struct snapshot_writer *writer = NULL;
	int r = snapshot_writer_new(fd, &snapshot->manifest, journal, &writer);

	if (r >= 0)
		r = write_rings(snapshot, writer);
	if (r >= 0)
		r = code_set_write_objects(snapshot->code, writer);
	if (r >= 0)
		r = snapshot_writer_finish(writer, size);
	if (r < 0)
		return error_set(error, r, "%m");
	if (limit && *size > limit)
		return error_set(error, -EMSGSIZE, "it would take %s, and MaxSnapshot is %s",
				 TEXT_SIZE(*size), TEXT_SIZE(limit));
	return 0;
}

static int write_peek(struct snapshot *snapshot, uint64_t *size, struct error *error)
{
	int fd = snapshot->trigger.peek.fd;

	/* An earlier attempt may have been too large. */
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return error_set(error, negative_errno(), "%m");
	return write_file(snapshot, fd, size, error);
}

static int write_out(struct snapshot *snapshot, struct stored_file *file, struct error *error)
{
	const struct trigger *trigger = &snapshot->trigger;

	if (trigger->peek.wanted)
		return write_peek(snapshot, &file->size, error);
	return store_write(snapshot->context->store,
			   &(struct store_request){
				   .host = snapshot->manifest.host ? snapshot->manifest.host : "",
				   .reason = trigger->reason,
				   .wall_time = trigger->wall_time,
				   .share = trigger->share,
				   .incident = {trigger->incident, trigger->origin.user},
				   .write = write_file,
				   .context = snapshot,
			   },
			   file, error);
}

static int collect_within(struct snapshot *snapshot, const struct shares *shares, struct error *error)
{
	const struct snapshot_context *context = snapshot->context;
	uint64_t eighth = MIN(context->max_snapshot / 8, UINT64_MAX / 24);
	/* Until the new one holds its code in the cache. */
	CLEANUP(code_set_freep) struct code_set *former UNUSED = TAKE_PTR(snapshot->code);
	CLEANUP(code_uses_done) struct code_uses uses = {0};
	LOCKED(&collecting);

	manifest_done(&snapshot->manifest);
	snapshot->manifest = (struct manifest){0};
	snapshot->cut_to_fit |= context->max_snapshot && fit_rings(snapshot, eighth * shares->rings);

	int r = describe(snapshot);

	if (r >= 0)
		r = find_uses(snapshot, &uses);
	if (r < 0)
		return error_set(error, r, "cannot describe the snapshot: %m");

	const struct code_request request = {
		.window = uses.window,
		.uses = uses.items,
		.use_count = uses.count,
		.deadline = perf_clock_now() + context->code_wait,
		.size_limit = context->max_snapshot ? eighth * shares->code : UINT64_MAX,
		.journal_limit = eighth * shares->journal,
	};

	r = tracker_collect(context->tracker, &request, &snapshot->manifest, &snapshot->code, error);
	if (r < 0)
		return r;
	r = sift_chains(snapshot);
	return r < 0 ? error_set(error, r, "cannot check the call chains: %m") : 0;
}

/* With what was said of its event only after the freeze. Returns the kernel's report, or NULL. */
static char *complete_trigger(struct trigger *trigger)
{
	/* The line may come just before the event, and is dated on another clock. */
	const uint64_t slack = 500 * NSEC_PER_MSEC;

	if (*trigger->log_pattern)
		trigger->logged = kernel_log_find(trigger->log_pattern, saturating_sub(trigger->time, slack),
						  &trigger->log_sequence);

	char *log = trigger->logged ? kernel_log_report(trigger->log_sequence) : NULL;

	if (log)
		victim_from_report(&trigger->victim, log);
	failure_complete(trigger);
	return log;
}

static void free_spares(const struct freeze_result *results, size_t count)
{
	for (size_t i = 0; i < count * STREAM_KINDS; i++) {
		struct ring_copy copy = results[i / STREAM_KINDS].copies[i % STREAM_KINDS];

		if (copy.spare)
			ring_copy_done(&copy);
	}
}

struct snapshot *snapshot_new(const struct snapshot_context *context, const struct freeze_result *results)
{
	size_t count = capture_cpu_count(context->capture);
	struct snapshot *snapshot = malloc(sizeof(*snapshot) + count * sizeof(*results));

	if (!snapshot) {
		free_spares(results, count);
		return NULL;
	}
	*snapshot = (struct snapshot){context, .copied_at = perf_clock_now(), .cpu_count = count};
	memcpy(snapshot->results, results, count * sizeof(*results));
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	free_spares(snapshot->results, snapshot->cpu_count);
	code_set_free(snapshot->code);
	manifest_done(&snapshot->manifest);
	free(snapshot->log);
	free(snapshot);
}

int snapshot_collect(struct snapshot *snapshot, const struct trigger *trigger, const char *warning,
		     struct error *error)
{
	snapshot->trigger = *trigger;
	snapshot->warning = warning;

	int r = settle_rings(snapshot);

	if (r < 0)
		return error_set(error, r, "cannot copy the rings: %m");
	snapshot->log = complete_trigger(&snapshot->trigger);
	return collect_within(snapshot, attempts, error);
}

int snapshot_write(struct snapshot *snapshot, struct stored_file *file, struct error *error)
{
	int r = write_out(snapshot, file, error);

	for (size_t i = 1; i < ARRAY_SIZE(attempts) && r == -EMSGSIZE; i++)
		r = collect_within(snapshot, &attempts[i], error) ?: write_out(snapshot, file, error);
	return r;
}
