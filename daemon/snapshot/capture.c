#include "daemon/snapshot/capture.h"

#include "common/base/pid-namespace.h"
#include "common/base/text.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

#define SWITCH_RING_SIZE (1 * MIB)

/* Sets that are probed and sized. One that is open already is borrowed from the capture. */
struct plan {
	struct ring_set *sets[ROLES];
	bool borrowed[ROLES];
	uint64_t wanted[ROLES];
	struct ring_set *awaited;
	struct error why;
};

static void plan_done(struct plan *plan)
{
	for (int role = 0; role < ROLES; role++)
		if (!plan->borrowed[role])
			ring_set_free(plan->sets[role]);
	ring_set_free(plan->awaited);
}

/* A command cannot wait, since its rings cannot change. */
static bool await_trace(struct plan *plan, const struct capture_request *request)
{
	if (request->settings.command)
		return false;
	plan->awaited = TAKE_PTR(plan->sets[ROLE_TRACE]);
	error_set(&plan->why, -EBUSY,
		  "another program is using the %s PMU, and tracing starts when it has finished",
		  plan->awaited->ops->name);
	return true;
}

/* Leaves out what does not concern the role, so that changing it does not cost the role its history. */
static struct source_settings settings_for(enum ring_role role, struct source_settings settings)
{
	if (role != ROLE_SAMPLES) {
		settings.tickless = (struct cpu_mask){0};
		settings.sample_frequency = 0;
		settings.precise = false;
	}
	if (role != ROLE_WAITS)
		settings.wait_frequency = 0;
	if (role != ROLE_SAMPLES && role != ROLE_WAITS)
		settings.stack_size = 0;
	if (role != ROLE_TRACE) {
		settings.return_compression = settings.cycle_accurate = false;
		*settings.address_filter = *settings.sink = '\0';
	}
	if (role == ROLE_SWITCHES)
		settings.kernel = settings.user = false;
	return settings;
}

static int probe_source(struct plan *plan, const struct capture_request *request, enum ring_role role,
			struct error *error)
{
	struct source_settings settings = settings_for(role, request->settings);

	return ring_set_new(request->sources[role], &settings, &plan->sets[role], error);
}

/* The trace comes last: where nothing at all can be recorded, the sampler says best why. */
static int probe_sources(struct plan *plan, const struct capture_request *request, struct error *error)
{
	const struct source_ops *trace = request->sources[ROLE_TRACE];
	int r = probe_source(plan, request, ROLE_SAMPLES, error);

	if (r == 0)
		r = probe_source(plan, request, ROLE_SWITCHES, error);
	if (r != 0 || !trace)
		return r;
	r = probe_source(plan, request, ROLE_TRACE, error);
	if (r < 0 && (request->trace_required || r == -EINVAL))
		return error_wrap(error, r, "cannot use %s", trace->name);
	if (r < 0)
		plan->why = *error;
	return 0;
}

/* Taking a stack at each switch is itself traced, and would crowd out what the trace is for. */
static int probe_waits(struct plan *plan, const struct capture_request *request, struct error *error)
{
	if (!request->sources[ROLE_WAITS] ||
	    (plan->sets[ROLE_TRACE] && !request->waits_required && !request->waits_wanted))
		return 0;

	int r = probe_source(plan, request, ROLE_WAITS, error);

	return r < 0 && request->waits_required ? error_wrap(error, r, "cannot take the stacks of waits") : 0;
}

static uint64_t memory_of(struct ring_set *const sets[ROLES], const struct capture_request *request)
{
	uint64_t total = request->memory_taken, largest_records = 0;

	for (int role = 0; role < ROLES; role++) {
		if (!sets[role])
			continue;
		total += ring_set_memory(sets[role]);
		if (role != ROLE_TRACE)
			largest_records = MAX(largest_records, sets[role]->ring_size);
	}
	/* Records are put in order one ring at a time, in a buffer that grows by doubling. */
	return total + 2 * largest_records;
}

static uint64_t smallest_ring(const struct ring_set *set)
{
	uint64_t size = MAX(set->ops->smallest_ring, (uint64_t)getpagesize());

	/* Several records may be in the making while it is copied. */
	while (size < 4 * WRITERS_IN_FLIGHT * set->source.record_max)
		size *= 2;
	return size;
}

/* Halves the largest rings among those that are not open yet. Returns their set, or NULL if none can shrink.
 */
static struct ring_set *shrink(struct plan *plan)
{
	struct ring_set *largest = NULL;
	uint64_t largest_weight = 0;

	for (int role = ROLES - 1; role >= 0; role--) {
		struct ring_set *set = plan->sets[role];
		uint64_t weight;

		if (!set || plan->borrowed[role] || set->ring_size <= smallest_ring(set))
			continue;
		weight = set->ring_size * (role == ROLE_SWITCHES ? 2 : role == ROLE_WAITS ? 4 : 1);
		if (weight > largest_weight) {
			largest = set;
			largest_weight = weight;
		}
	}
	if (largest)
		largest->ring_size /= 2;
	return largest;
}

static int size_rings(struct plan *plan, const struct capture_request *request, struct error *error)
{
	plan->wanted[ROLE_TRACE] = request->ring_size;
	plan->wanted[ROLE_SAMPLES] = plan->sets[ROLE_SAMPLES]->source.wanted_size;
	plan->wanted[ROLE_WAITS] = plan->sets[ROLE_WAITS] ? plan->sets[ROLE_WAITS]->source.wanted_size : 0;
	/* Trace that is older than the oldest switch belongs to no known task. */
	plan->wanted[ROLE_SWITCHES] =
		MAX(SWITCH_RING_SIZE, plan->sets[ROLE_TRACE] ? request->ring_size / 4 : 0);
	for (int role = 0; role < ROLES; role++)
		if (plan->sets[role])
			plan->sets[role]->ring_size =
				MAX(plan->wanted[role], smallest_ring(plan->sets[role]));

	while (memory_of(plan->sets, request) > request->memory_max)
		if (!shrink(plan))
			return error_set(error, -ENOMEM,
					 "MemoryMax=%s is too little for %zu CPUs: at least %s is needed",
					 TEXT_SIZE(request->memory_max),
					 cpu_mask_size(&request->settings.cpus),
					 TEXT_SIZE(align_up(memory_of(plan->sets, request), MIB)));
	for (int role = 0; role < ROLES; role++)
		if (plan->sets[role])
			plan->sets[role]->planned_size = plan->sets[role]->ring_size;
	return 0;
}

/* The trace will be back, and other sizes meanwhile would cost the other rings their history twice. */
static void keep_sizes(struct plan *plan, const struct capture *capture,
		       const struct capture_request *request)
{
	for (int role = ROLE_SAMPLES; role < ROLES; role++) {
		struct ring_set *set = plan->sets[role];

		if (!set || !capture->sets[role])
			continue;

		uint64_t planned = set->planned_size;

		set->ring_size = set->planned_size = capture->sets[role]->planned_size;
		if (!ring_set_equal(capture->sets[role], set) ||
		    memory_of(plan->sets, request) > request->memory_max)
			set->ring_size = set->planned_size = planned;
	}
}

/* Returns whether that is all of them. */
static bool borrow_unchanged(struct plan *plan, const struct capture *capture)
{
	bool all = true;

	for (int role = 0; role < ROLES; role++) {
		struct ring_set *old = capture->sets[role];

		if (old && plan->sets[role] && ring_set_equal(old, plan->sets[role])) {
			ring_set_free(plan->sets[role]);
			plan->sets[role] = old;
			plan->borrowed[role] = true;
		}
		all = all && plan->sets[role] == old;
	}
	return all;
}

/* The old rings must go first: a PMU takes one user at a time, and both would not fit the budget. */
static int close_changed(struct capture *capture, const struct plan *plan, struct error *error)
{
	if (capture->freezer && capture->sets[ROLE_SAMPLES]->source.settings.command)
		return error_set(error, -EINVAL, "the rings cannot change while a command runs");
	if (capture->freezer && freezer_destroy(capture->freezer) < 0)
		return error_set(error, -EBUSY, "the rings cannot change while a CPU does not answer");
	capture->freezer = NULL;
	for (int role = 0; role < ROLES; role++)
		if (!plan->borrowed[role])
			ring_set_free(TAKE_PTR(capture->sets[role]));
	return 0;
}

/* Opens all new sets or none. The trace comes last, so that its switches are known from its start. */
static int try_open(struct plan *plan, int *failed_role, struct error *error)
{
	int r = 0;

	for (int role = ROLES - 1; role >= 0 && r == 0; role--)
		if (plan->sets[role] && !plan->borrowed[role])
			r = ring_set_open(plan->sets[ *failed_role = role], error);
	for (int role = 0; role < ROLES && r < 0; role++)
		if (plan->sets[role] && !plan->borrowed[role])
			ring_set_close(plan->sets[role]);
	return r;
}

static int open_rings(struct plan *plan, const struct capture_request *request, struct error *error)
{
	int r, role = ROLE_SAMPLES;

	while ((r = try_open(plan, &role, error)) < 0) {
		struct ring_set *shrunk = r == -ENOBUFS || r == -ENOMEM ? shrink(plan) : NULL;

		if (shrunk) {
			shrunk->shortage = *error;
			continue;
		}
		if (role != ROLE_TRACE)
			return r;
		if (r == -EBUSY && await_trace(plan, request))
			continue;
		if (request->trace_required)
			return error_wrap(error, r, "cannot use %s", plan->sets[role]->ops->name);
		error_wrap(error, r, "%s", plan->sets[role]->ops->name);
		plan->why = *error;
		ring_set_free(TAKE_PTR(plan->sets[role]));
	}
	return 0;
}

static int replace_rings(struct capture *capture, struct plan *plan, const struct capture_request *request,
			 struct error *error)
{
	int r = close_changed(capture, plan, error);

	if (r == 0)
		r = open_rings(plan, request, error);
	if (r < 0)
		return r;
	for (int role = 0; role < ROLES; role++) {
		capture->sets[role] = plan->sets[role];
		plan->borrowed[role] = true;
	}
	r = freezer_new(capture->sets, request->answer_timeout, &capture->freezer);
	return r < 0 ? error_set(error, r, "cannot start the threads that freeze the rings: %m") : 0;
}

int capture_configure(struct capture *capture, const struct capture_request *request, struct error *error)
{
	CLEANUP(plan_done) struct plan plan = {0};
	bool had_trace = capture->sets[ROLE_TRACE] || capture->no_trace;

	error_set(&plan.why, -ENODEV, "%s", request->why ?: "none is asked for");

	int r = probe_sources(&plan, request, error);

	if (r == 0 && plan.sets[ROLE_TRACE] && !capture->sets[ROLE_TRACE] &&
	    ring_set_is_taken(plan.sets[ROLE_TRACE]))
		await_trace(&plan, request);
	if (r == 0)
		r = probe_waits(&plan, request, error);
	if (r == 0)
		r = size_rings(&plan, request, error);
	if (r == 0 && had_trace && (request->paused || (plan.awaited && capture->no_trace == HOLE_PAUSED)))
		keep_sizes(&plan, capture, request);
	if (r == 0 && (!borrow_unchanged(&plan, capture) || !capture->freezer))
		r = replace_rings(capture, &plan, request, error);
	if (r < 0)
		return r;
	memcpy(capture->wanted, plan.wanted, sizeof(plan.wanted));
	capture->memory = memory_of(capture->sets, request);
	capture->why = plan.why;
	ring_set_free(capture->awaited);
	capture->awaited = TAKE_PTR(plan.awaited);
	capture->no_trace = capture->awaited               ? HOLE_PMU_BUSY
			    : request->paused && had_trace ? HOLE_PAUSED
							   : HOLE_UNKNOWN;
	return 0;
}

int capture_follow_cpus(struct capture *capture, const struct capture_request *request,
			const struct cpu_mask *stale, struct error *error)
{
	const struct cpu_mask *cpus = &request->settings.cpus;
	bool whole = capture->freezer && !capture->awaited;
	uint64_t rings = capture->freezer ? memory_of(capture->sets, request) - request->memory_taken : 0;
	bool fits = !rings ||
		    request->memory_taken + rings / capture_cpu_count(capture) * cpu_mask_size(cpus) <=
			    request->memory_max ||
		    cpu_mask_size(cpus) <= capture_cpu_count(capture);

	if (capture->freezer && freezer_destroy(capture->freezer) < 0)
		return error_set(error, -EBUSY, "the rings cannot change while a CPU does not answer");
	capture->freezer = NULL;
	for (int role = 0; role < ROLES; role++) {
		struct ring_set *set = capture->sets[role];

		if (set && (!fits || set->ops->probes_cpus || ring_set_change_cpus(set, cpus, stale) < 0)) {
			ring_set_free(TAKE_PTR(capture->sets[role]));
			whole = false;
		}
	}
	/* Planning anew could choose another size, which would cost every CPU its history. */
	if (!whole || freezer_new(capture->sets, request->answer_timeout, &capture->freezer) < 0)
		return capture_configure(capture, request, error);
	capture->memory = memory_of(capture->sets, request);
	return 0;
}

static void begin_hole(struct capture *capture, struct recorded_hole *open, uint64_t since, unsigned kinds,
		       enum hole_cause cause)
{
	if (open->from)
		return;
	*open = (struct recorded_hole){MAX(since, 1), TIME_NEVER, HOLE_ALL_CPUS, kinds, cause};
	hole_log_add(&capture->holes, *open);
}

static void end_hole(struct capture *capture, struct recorded_hole *open)
{
	open->until = perf_clock_now();
	hole_log_add(&capture->holes, *open);
	*open = (struct recorded_hole){0};
}

void capture_note_blindness(struct capture *capture, uint64_t since, enum hole_cause cause)
{
	const unsigned trace = KNOWLEDGE_BIT(KNOWLEDGE_TRACE);

	begin_hole(capture, &capture->blind_records, since, KNOWLEDGE_OF_RINGS & ~trace, cause);
	if (capture->sets[ROLE_TRACE])
		begin_hole(capture, &capture->blind_trace, since, trace, cause);
}

int capture_reopen_records(struct capture *capture, struct error *error)
{
	/* The switches come first, so that they cover each wait's start. */
	static const enum ring_role roles[] = {ROLE_SWITCHES, ROLE_SAMPLES, ROLE_WAITS};
	int r = 0;

	if (!capture->blind_records.from)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(roles) && r >= 0; i++)
		if (capture->sets[roles[i]])
			r = ring_set_reopen(capture->sets[roles[i]], capture->blind_records.cause, error);
	if (r >= 0)
		end_hole(capture, &capture->blind_records);
	return r;
}

int capture_reopen_trace(struct capture *capture, const struct capture_request *request, struct error *error)
{
	struct ring_set *trace = capture->sets[ROLE_TRACE];

	if (!capture->blind_trace.from)
		return 0;
	if (capture->freezer && freezer_destroy(capture->freezer) < 0)
		return error_set(error, -EBUSY, "the rings cannot change while a CPU does not answer");

	bool whole = TAKE_PTR(capture->freezer);
	int r = 0;

	if (trace && (!trace->ops->appends || ring_set_reopen(trace, capture->blind_trace.cause, NULL) < 0)) {
		ring_set_free(TAKE_PTR(capture->sets[ROLE_TRACE]));
		whole = false;
	}
	if (!whole || freezer_new(capture->sets, request->answer_timeout, &capture->freezer) < 0)
		r = capture_configure(capture, request, error);
	if (r >= 0)
		end_hole(capture, &capture->blind_trace);
	return r;
}

bool capture_has_cgroup(const struct capture *capture, uint64_t id)
{
	for (int role = 0; role < ROLES; role++)
		if (capture->sets[role] && capture->sets[role]->cgroup_id != id)
			return false;
	return true;
}

static void date_set(struct ring_set *set, enum hole_cause cause)
{
	for (size_t i = 0; set && i < set->cpu_count; i++) {
		struct source_cpu *cpu = &set->cpus[i];

		if (cpu_mask_has(&set->source.settings.tickless, cpu->cpu))
			cpu->opened_by = HOLE_TICKLESS;
		cpu->opened_by = cpu->opened_by ?: cause;
	}
}

void capture_date_rings(struct capture *capture, enum hole_cause cause)
{
	const struct cpu_mask *cpus = &capture->sets[ROLE_SAMPLES]->source.settings.cpus;
	bool dropped = false;

	for (int role = 0; role < ROLES; role++)
		date_set(capture->sets[role], cause);
	for (size_t i = 0; i < ARRAY_SIZE(cpus->words); i++)
		dropped |= (capture->dated.words[i] & ~cpus->words[i]) != 0;
	capture->dated = *cpus;
	if (dropped)
		hole_log_add(&capture->holes, (struct recorded_hole){0, perf_clock_now(), HOLE_OTHER_CPU,
								     KNOWLEDGE_OF_RINGS, cause});
}

void capture_done(struct capture *capture)
{
	if (capture->freezer && freezer_destroy(capture->freezer) < 0)
		return;
	for (int role = 0; role < ROLES; role++)
		ring_set_free(capture->sets[role]);
	ring_set_free(capture->awaited);
	*capture = (struct capture){0};
}

static int warn_if_shrunk(const struct capture *capture, enum ring_role role, struct manifest *manifest)
{
	static const char *const names[ROLES] = {"trace", "sample", "switch", "wait"};
	const struct ring_set *set = capture->sets[role];
	char effect[96] = "";

	if (set->ring_size >= capture->wanted[role])
		return 0;
	if (role == ROLE_SAMPLES)
		snprintf(effect, sizeof(effect), " (%s of the deepest stacks)",
			 TEXT_DURATION((int64_t)sampling_coverage(&set->source, set->ring_size)));
	return manifest_warn(manifest, "%s rings shrunk from %s to %s%s: %s", names[role],
			     TEXT_SIZE(capture->wanted[role]), TEXT_SIZE(set->ring_size), effect,
			     *set->shortage.text ? set->shortage.text : "MemoryMax allows no more");
}

static int describe_scope(const struct source_settings *settings, struct manifest *manifest)
{
	if (*settings->cgroup && access(settings->cgroup, F_OK) < 0 &&
	    manifest_warn(manifest, "there is no cgroup %s at present: it is recorded once it is made",
			  settings->cgroup) < 0)
		return -ENOMEM;
	if (settings->command || !in_pid_namespace())
		return 0;
	manifest->recorder.pid_namespace = true;
	if (manifest_warn(manifest, PID_NAMESPACE_EFFECT ": " PID_NAMESPACE_REMEDY) < 0)
		return -ENOMEM;
	return manifest_add_hole(manifest,
				 (struct recorded_hole){0, TIME_NEVER, HOLE_ALL_CPUS,
							KNOWLEDGE_BIT(KNOWLEDGE_NAMES), HOLE_NAMESPACE});
}

int capture_describe(const struct capture *capture, struct manifest *manifest)
{
	const struct ring_set *trace = capture->sets[ROLE_TRACE], *samples = capture->sets[ROLE_SAMPLES];
	int r = 0;

	manifest->recorder.kernel = samples->source.settings.kernel;
	manifest->recorder.user = samples->source.settings.user;
	manifest->recorder.source = strdup((trace ? trace : samples)->ops->name);
	if (!manifest->recorder.source || (!trace && !(manifest->recorder.why = strdup(capture->why.text))))
		return -ENOMEM;
	for (int role = 0; role < ROLES && r >= 0; role++) {
		const struct ring_set *set = capture->sets[role];

		if (set && (r = set->ops->describe(&set->source, manifest)) >= 0)
			r = warn_if_shrunk(capture, role, manifest);
	}
	if (r >= 0)
		r = hole_log_describe(&capture->holes, manifest);
	if (r >= 0)
		r = describe_scope(&samples->source.settings, manifest);
	if (r >= 0 && trace && ring_set_is_stale(trace))
		r = manifest_add_hole(manifest,
				      (struct recorded_hole){0, TIME_NEVER, HOLE_ALL_CPUS,
							     KNOWLEDGE_BIT(KNOWLEDGE_TRACE), HOLE_SUSPEND});
	if (r >= 0 && capture->no_trace)
		r = manifest_add_hole(manifest, (struct recorded_hole){0, TIME_NEVER, HOLE_ALL_CPUS,
								       KNOWLEDGE_BIT(KNOWLEDGE_TRACE),
								       capture->no_trace});
	return r < 0 ? r : multiplexing_warn(&samples->source, samples->cpus, samples->cpu_count, manifest);
}

uint64_t capture_copy_size(const struct capture *capture)
{
	uint64_t total = 0;

	for (int role = 0; role < ROLES; role++)
		total += capture->sets[role] ? ring_set_copy_size(capture->sets[role]) : 0;
	return total;
}

struct stream_info capture_describe_stream(const struct capture *capture, size_t index, enum stream_kind kind,
					   const struct ring_copy *copy)
{
	static const enum ring_role role_of[STREAM_KINDS] = {[STREAM_TRACE] = ROLE_TRACE,
							     [STREAM_EVENTS] = ROLE_TRACE,
							     [STREAM_SAMPLES] = ROLE_SAMPLES,
							     [STREAM_SWITCHES] = ROLE_SWITCHES,
							     [STREAM_WAITS] = ROLE_WAITS};

	if (!copy->memory)
		return (struct stream_info){0};

	const struct source_cpu *cpu = &capture->sets[role_of[kind]]->cpus[index];

	return (struct stream_info){
		.present = true,
		.wrapped = copy->wrapped,
		.size = copy->size,
		.from = copy->wrapped ? 0 : cpu->opened_at,
		.until = copy->taken_at,
		.before = copy->trimmed   ? HOLE_SIZE
			  : copy->wrapped ? HOLE_LAPPED
					  : cpu->opened_by,
	};
}
