#include "daemon/rings/ring-set.h"

#include "common/base/text.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

static int find_cgroup(struct ring_set *set, struct error *error)
{
	const char *path = set->source.settings.cgroup;
	struct scope *scope = &set->source.scope;
	uint64_t id = 0;
	int fd = *path ? cgroup_path_open(path, &id) : -ENOENT;

	if (fd < 0 && fd != -ENOENT)
		return error_set(error, fd, "cannot open the cgroup %s: %m", path);
	set->cgroup_id = id;
	closep(&scope->cgroup_fd);
	scope->cgroup_fd = MAX(fd, -1);
	scope->vacant = *path && fd < 0;
	return 0;
}

int ring_set_new(const struct source_ops *ops, const struct source_settings *settings, struct ring_set **set,
		 struct error *error)
{
	CLEANUP(ring_set_freep) struct ring_set *new = calloc(1, sizeof(*new));
	int r;

	if (!new)
		return error_set(error, -ENOMEM, "%m");
	new->ops = ops;
	new->cpu_count = cpu_mask_size(&settings->cpus);
	new->source.settings = *settings;
	new->source.scope = (struct scope){.command = settings->command, .cgroup_fd = -1};
	r = find_cgroup(new, error);
	if (r >= 0)
		r = ops->probe(&new->source, error);
	if (r < 0)
		return r;
	*set = TAKE_PTR(new);
	return 0;
}

static int open_cpu(struct ring_set *set, struct source_cpu *cpu, struct error *error)
{
	uint64_t sizes[STREAM_KINDS] = {0};
	int node = machine_node_of(cpu->cpu);

	set->ops->layout(set->ring_size, sizes);
	for (int kind = 0; kind < STREAM_KINDS; kind++) {
		int r = sizes[kind] ? ring_copy_init(&cpu->copies[kind], sizes[kind], node) : 0;

		if (r < 0)
			return error_set(error, r, "cannot allocate %s for CPU %d: %m",
					 TEXT_SIZE(sizes[kind]), cpu->cpu);
	}
	cpu->started_at = perf_clock_now();

	int r = set->ops->open(&set->source, cpu, set->ring_size, error);

	cpu->opened_at = perf_clock_now();
	return r;
}

static int start_monitor(struct ring_set *set, struct error *error)
{
	int r = ring_monitor_start(&set->monitor, set->ops, &set->source, set->cpus, set->cpu_count);

	return r < 0 ? error_set(error, r, "cannot start a thread: %m") : 0;
}

int ring_set_open(struct ring_set *set, struct error *error)
{
	size_t count = 0;
	int r = 0;

	set->clock_epoch = perf_clock_epoch();
	set->cpus = calloc(set->cpu_count, sizeof(*set->cpus));
	if (!set->cpus)
		return error_set(error, -ENOMEM, "%m");
	for (int cpu = 0; cpu < CPUS_MAX && r == 0; cpu++) {
		if (!cpu_mask_has(&set->source.settings.cpus, cpu))
			continue;
		set->cpus[count].cpu = cpu;
		r = open_cpu(set, &set->cpus[count++], error);
	}
	if (r == 0)
		r = start_monitor(set, error);
	if (r < 0)
		ring_set_close(set);
	return r;
}

static void close_cpu(const struct ring_set *set, struct source_cpu *cpu)
{
	set->ops->close(cpu);
	for (int kind = 0; kind < STREAM_KINDS; kind++)
		ring_copy_done(&cpu->copies[kind]);
}

int ring_set_change_cpus(struct ring_set *set, const struct cpu_mask *cpus, const struct cpu_mask *stale)
{
	struct source_cpu *changed = calloc(cpu_mask_size(cpus), sizeof(*changed));
	CLEANUP(freep) struct source_cpu *before = changed ? set->cpus : NULL;
	size_t count = 0, next = 0;
	int r = 0;

	if (!changed)
		return -ENOMEM;
	ring_monitor_stop(&set->monitor);
	for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
		struct source_cpu *old =
			next < set->cpu_count && before[next].cpu == cpu ? &before[next++] : NULL;
		bool wanted = cpu_mask_has(cpus, cpu);

		if (old && wanted && !cpu_mask_has(stale, cpu)) {
			changed[count++] = *old;
			continue;
		}
		if (old)
			close_cpu(set, old);
		if (wanted && r == 0) {
			changed[count].cpu = cpu;
			r = open_cpu(set, &changed[count++], NULL);
		}
	}
	set->cpus = changed;
	set->cpu_count = count;
	set->source.settings.cpus = *cpus;
	return r == 0 ? start_monitor(set, NULL) : r;
}

static int reopen_records(struct ring_set *set, struct source_cpu *cpu, struct error *error)
{
	cpu->ring.attr.sample_period = cpu->pace.period ?: cpu->ring.attr.sample_period;

	int r = perf_ring_reopen(&cpu->ring, &set->source.scope, cpu->cpu, error);

	/* A CPU that has gone is about to be dropped. */
	if (r < 0 || cpu_mask_has(&set->source.settings.tickless, cpu->cpu))
		return r == -ENODEV ? 0 : r;
	return source_start(&set->source, cpu, error);
}

static int keep_copies(struct ring_set *set, struct source_cpu *cpu)
{
	int r = set->ops->freeze(cpu);

	if (r >= 0)
		set->ops->copy(&set->source, cpu, true);
	for (struct ring_copy *copy = cpu->copies; r >= 0 && copy < cpu->copies + STREAM_KINDS; copy++)
		if (copy->memory && (r = ring_copy_settle(copy)) >= 0)
			r = ring_copy_keep(copy);
	return r;
}

static int replace_trace(struct ring_set *set, struct source_cpu *cpu, enum hole_cause cause,
			 struct error *error)
{
	if (ring_set_is_stale(set) || keep_copies(set, cpu) < 0) {
		close_cpu(set, cpu);
		*cpu = (struct source_cpu){.cpu = cpu->cpu};
		return open_cpu(set, cpu, error);
	}
	set->ops->close(cpu);
	cpu->enabled_at = perf_clock_now();

	int r = set->ops->open(&set->source, cpu, set->ring_size, error);

	cpu->replaced_at = perf_clock_now();
	cpu->replaced_for = cause;
	return r;
}

int ring_set_reopen(struct ring_set *set, enum hole_cause cause, struct error *error)
{
	uint64_t epoch = perf_clock_epoch();

	ring_monitor_stop(&set->monitor);

	int r = find_cgroup(set, error);

	for (struct source_cpu *cpu = set->cpus; r >= 0 && cpu < set->cpus + set->cpu_count; cpu++)
		r = set->ops->freeze ? replace_trace(set, cpu, cause, error)
				     : reopen_records(set, cpu, error);
	set->clock_epoch = epoch;

	int started = start_monitor(set, r < 0 ? NULL : error);

	return r < 0 ? r : started;
}

int ring_set_copy(struct ring_set *set, size_t index, bool frozen, bool spare,
		  struct ring_copy taken[STREAM_KINDS])
{
	struct source_cpu *cpu = &set->cpus[index];
	struct ring_copy own[STREAM_KINDS];
	int r = 0;

	memcpy(own, cpu->copies, sizeof(own));
	for (int kind = 0; spare && kind < STREAM_KINDS && r == 0; kind++)
		if (own[kind].memory && (r = ring_copy_init_spare(&taken[kind], &own[kind])) == 0)
			cpu->copies[kind] = taken[kind];
	if (r == 0)
		set->ops->copy(&set->source, cpu, frozen);
	for (int kind = 0; kind < STREAM_KINDS && r == 0; kind++)
		if (own[kind].memory)
			taken[kind] = cpu->copies[kind];
	if (spare)
		memcpy(cpu->copies, own, sizeof(own));
	return r;
}

bool ring_set_is_stale(const struct ring_set *set)
{
	return set->ops->freeze && set->clock_epoch != perf_clock_epoch();
}

bool ring_set_is_taken(const struct ring_set *set)
{
	for (int cpu = 0; cpu < CPUS_MAX; cpu++)
		if (cpu_mask_has(&set->source.settings.cpus, cpu) &&
		    perf_event_try(set->source.attr, &set->source.scope, cpu) == -EBUSY)
			return true;
	return false;
}

void ring_set_close(struct ring_set *set)
{
	ring_monitor_stop(&set->monitor);
	for (size_t i = 0; set->cpus && i < set->cpu_count; i++)
		close_cpu(set, &set->cpus[i]);
	free(TAKE_PTR(set->cpus));
}

void ring_set_free(struct ring_set *set)
{
	if (!set)
		return;
	ring_set_close(set);
	closep(&set->source.scope.cgroup_fd);
	free(set->source.private);
	free(set);
}

bool ring_set_equal(const struct ring_set *a, const struct ring_set *b)
{
	const struct source_settings *x = &a->source.settings, *y = &b->source.settings;

	return a->ops == b->ops && a->planned_size == b->planned_size &&
	       memcmp(x->cpus.words, y->cpus.words, sizeof(x->cpus.words)) == 0 && x->command == y->command &&
	       memcmp(x->tickless.words, y->tickless.words, sizeof(x->tickless.words)) == 0 &&
	       streq(x->cgroup, y->cgroup) && x->kernel == y->kernel && x->user == y->user &&
	       x->sample_frequency == y->sample_frequency && x->wait_frequency == y->wait_frequency &&
	       x->stack_size == y->stack_size && x->precise == y->precise &&
	       x->return_compression == y->return_compression && x->cycle_accurate == y->cycle_accurate &&
	       streq(x->address_filter, y->address_filter) && streq(x->sink, y->sink);
}

uint64_t ring_set_copy_size(const struct ring_set *set)
{
	uint64_t sizes[STREAM_KINDS] = {0}, total = 0;

	set->ops->layout(set->ring_size, sizes);
	for (int kind = 0; kind < STREAM_KINDS; kind++)
		total += sizes[kind];
	return total * set->cpu_count;
}

uint64_t ring_set_memory(const struct ring_set *set)
{
	return 2 * ring_set_copy_size(set) + (uint64_t)getpagesize() * set->cpu_count;
}
