#include "daemon/snapshot/unnoticed.h"

#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

/* The last time at which a CPU's events are known to have seen its tasks. */
static uint64_t last_switch(const struct source_cpu *cpu, const struct freeze_result *result)
{
	const struct ring_copy *copy = &result->copies[STREAM_SWITCHES];
	const struct perf_event_header *record;
	uint64_t last = cpu->opened_at;
	struct perf_origin origin;

	for (size_t offset = 0; perf_record_next(copy->data, copy->size, &offset, &record) > 0;)
		if (perf_parse_origin(&copy->layout, record, &origin) >= 0)
			last = MAX(last, origin.time);
	return last;
}

static int add_hole(struct manifest *manifest, uint64_t since, int cpu, unsigned kinds, enum hole_cause cause)
{
	return manifest_add_hole(manifest, (struct recorded_hole){since + 1, TIME_NEVER, cpu, kinds, cause});
}

static int describe_new_cgroup(const struct capture *capture, const struct freeze_result *results,
			       uint64_t made_at, struct manifest *manifest)
{
	static const enum knowledge kind_of[ROLES] = {[ROLE_TRACE] = KNOWLEDGE_TRACE,
						      [ROLE_SAMPLES] = KNOWLEDGE_SAMPLES,
						      [ROLE_SWITCHES] = KNOWLEDGE_SWITCHES,
						      [ROLE_WAITS] = KNOWLEDGE_WAITS};
	const struct ring_set *switches = capture->sets[ROLE_SWITCHES];
	uint64_t id = 0, since = made_at;
	CLEANUP(closep) int fd UNUSED = cgroup_path_open(switches->source.settings.cgroup, &id);
	unsigned kinds = 0;

	/* One may have come and gone. */
	for (int role = 0; role < ROLES; role++)
		if (capture->sets[role] && (id ? capture->sets[role]->cgroup_id != id : made_at != 0))
			kinds |= KNOWLEDGE_BIT(kind_of[role]);
	/* The loop has a hole for a trace that alone is left to be reopened. */
	if (!(kinds & ~KNOWLEDGE_BIT(KNOWLEDGE_TRACE)))
		return 0;
	/* The old cgroup was empty before the new one was made. */
	for (size_t i = 0; !made_at && i < switches->cpu_count; i++)
		since = MAX(since, last_switch(&switches->cpus[i], &results[i]));
	return add_hole(manifest, since, HOLE_ALL_CPUS, kinds, HOLE_CGROUP);
}

/* A trace from before a suspend is dropped whole, and a command's events outlast one. */
static int describe_suspend(const struct capture *capture, const struct freeze_result *results,
			    struct manifest *manifest)
{
	const struct ring_set *switches = capture->sets[ROLE_SWITCHES];
	bool slept = false;
	int r = 0;

	for (int role = ROLE_SAMPLES; role < ROLES && !switches->source.settings.command; role++)
		slept |= capture->sets[role] && capture->sets[role]->clock_epoch != perf_clock_epoch();
	for (size_t i = 0; slept && i < switches->cpu_count && r >= 0; i++)
		r = add_hole(manifest, last_switch(&switches->cpus[i], &results[i]), switches->cpus[i].cpu,
			     KNOWLEDGE_OF_RINGS & ~KNOWLEDGE_BIT(KNOWLEDGE_TRACE), HOLE_SUSPEND);
	return r;
}

/* Nothing tells since when it has run. A command's events cannot follow it, which the journal says. */
static int describe_new_cpu(const struct capture *capture, struct manifest *manifest)
{
	const struct source_settings *settings = &capture->sets[ROLE_SWITCHES]->source.settings;
	const struct recorded_hole hole = {0, perf_clock_now(), HOLE_OTHER_CPU, KNOWLEDGE_OF_RINGS,
					   HOLE_HOTPLUG};
	struct cpu_mask online = {0};

	machine_cpus("online", &online);
	for (size_t i = 0; !settings->command && i < ARRAY_SIZE(online.words); i++)
		if (online.words[i] & capture->wanted_cpus.words[i] & ~settings->cpus.words[i])
			return manifest_add_hole(manifest, hole);
	return 0;
}

int unnoticed_holes_describe(const struct capture *capture, const struct freeze_result *results,
			     uint64_t cgroup_made_at, struct manifest *manifest)
{
	int r = describe_suspend(capture, results, manifest);

	if (r >= 0)
		r = describe_new_cpu(capture, manifest);
	if (r < 0 || !*capture->sets[ROLE_SWITCHES]->source.settings.cgroup)
		return r;
	return describe_new_cgroup(capture, results, cgroup_made_at, manifest);
}
