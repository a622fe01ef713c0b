#include "daemon/recorder.h"

#include <sys/sysinfo.h>

#include "daemon/sideband/doorbell.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

/* A healthy CPU answers in microseconds, but a hypervisor may keep one waiting for far longer. */
#define ANSWER_TIMEOUT NSEC_PER_SEC

/* Whether online or not. */
static struct cpu_mask wanted_cpus(const struct recorder *recorder, const struct config *config)
{
	struct cpu_mask cpus = {0};

	if (config->given.cpus)
		return config->cpus;
	if (!recorder->command.pid)
		machine_cpus("isolated", &cpus);
	for (size_t i = 0; i < ARRAY_SIZE(cpus.words); i++)
		cpus.words[i] = ~cpus.words[i];
	return cpus;
}

static int choose_cpus(const struct recorder *recorder, const struct config *config, struct cpu_mask *cpus,
		       struct error *error)
{
	struct cpu_mask online = recorder->online, wanted = wanted_cpus(recorder, config);

	machine_cpus("online", &online);
	for (size_t i = 0; i < ARRAY_SIZE(cpus->words); i++)
		cpus->words[i] = recorder->online.words[i] & online.words[i] & wanted.words[i];
	return cpu_mask_size(cpus) ? 0
				   : error_set(error, -EINVAL, "none of the CPUs that CPUs= names is online");
}

static const struct source_ops *choose_trace(enum source_choice choice)
{
	if (choice == SOURCE_CORESIGHT || (choice == SOURCE_AUTO && coresight_is_likely()))
		return &coresight_source;
	return choice == SOURCE_SAMPLING ? NULL : &intel_pt_source;
}

/* The cause of such a stall is asleep, so no sample shows it. */
static bool watches_blocked_tasks(const struct config *config)
{
	for (const struct trigger_config *t = config->triggers; t < config->triggers + config->trigger_count;
	     t++)
		if (t->enabled && (t->resource == PRESSURE_MEMORY || t->resource == PRESSURE_IO))
			return true;
	return false;
}

static bool has_own_triggers(const struct config *config)
{
	for (const struct trigger_config *t = config->triggers; t < config->triggers + config->trigger_count;
	     t++)
		if (t->enabled && (!t->built_in || t->enabled_given))
			return true;
	return false;
}

static int make_request(const struct recorder *recorder, const struct config *config,
			struct capture_request *request, struct error *error)
{
	const struct tracker_settings *tracker = &recorder->tracker_settings;
	struct source_settings *settings = &request->settings;
	struct cgroup_path cgroup = {0};

	if (recorder->command.pid && *config->cgroup)
		return error_set(error, -EINVAL, "CGroup= and a command exclude each other");
	if (recorder->command.pid && has_own_triggers(config))
		return error_set(error, -EINVAL, "triggers and a command exclude each other");
	if (*config->cgroup && cgroup_path_find(config->cgroup, &cgroup, error) < 0)
		return -EINVAL;
	*request = (struct capture_request){
		.why = recorder->paused ? "paused, until `lookback resume`" : "Source=sampling asks for none",
		.paused = recorder->paused,
		.waits_wanted = watches_blocked_tasks(config),
		.sources = {recorder->paused ? NULL : choose_trace(config->source), &sampling_source,
			    &switches_source, config->wait_stacks == WAITS_NO ? NULL : &waits_source},
		.waits_required = config->wait_stacks == WAITS_YES,
		.trace_required = config->source != SOURCE_AUTO,
		.ring_size = config->ring_size,
		.memory_max = config->memory_max,
		.memory_taken = tracker->journal_size +
				(tracker->sideband_ring + (uint64_t)getpagesize() + doorbell_memory()) *
					cpu_mask_size(&recorder->online),
		.answer_timeout = ANSWER_TIMEOUT,
	};
	settings->command = recorder->command.pid;
	settings->user = config->trace != TRACE_KERNEL;
	settings->kernel =
		config->trace == TRACE_KERNEL || (config->trace == TRACE_BOTH && machine_may_record_kernel());
	settings->sample_frequency = config->sample_frequency;
	settings->wait_frequency = config->wait_frequency;
	settings->stack_size = config->unwind == UNWIND_DWARF ? config->stack_size : 0;
	settings->precise = config->precise;
	settings->return_compression = config->return_compression;
	settings->cycle_accurate = config->cycle_accurate;
	memcpy(settings->cgroup, cgroup.text, sizeof(settings->cgroup));
	memcpy(settings->address_filter, config->address_filter, sizeof(settings->address_filter));
	memcpy(settings->sink, config->sink, sizeof(settings->sink));
	for (int kind = 0; recorder->stop && kind < STOP_KINDS; kind++)
		settings->stops[kind] = trace_stop_range(recorder->stop, kind);
	if (!recorder->command.pid && !config->given.cpus)
		machine_cpus("nohz_full", &settings->tickless);
	return choose_cpus(recorder, config, &settings->cpus, error);
}

/* The tracker starts first, and must leave most of a small budget to the rings. */
static void size_tracker(struct recorder *recorder)
{
	struct tracker_settings *settings = &recorder->tracker_settings;
	size_t cpus = cpu_mask_size(&recorder->online);
	uint64_t share = MIN(recorder->config.memory_max / 16, machine_lockable(cpus) / 4) / cpus;

	settings->journal_size = recorder->config.journal_size;
	while (settings->journal_size > recorder->config.memory_max / 2 && settings->journal_size >= 2 * MIB)
		settings->journal_size /= 2;
	settings->sideband_ring = MIB;
	while (settings->sideband_ring > MAX(share, MAX(16 * KIB, (uint64_t)getpagesize())))
		settings->sideband_ring /= 2;
}

static int open_store(struct recorder *recorder, struct error *error)
{
	struct store_limits limits = config_store_limits(&recorder->config);
	struct store **store = &recorder->context.store;
	const char *path = recorder->config.store;
	char own[PATH_MAX];
	int r;

	if (recorder->command.pid && !recorder->config.given.store) {
		if (!command_default_store(own))
			return store_open(".", STORE_SHARED, &limits, store, error);
		path = own;
	}
	r = store_open(path, STORE_OWNED, &limits, store, error);
	if (r == -EBUSY && recorder->command.pid)
		r = store_open(path, STORE_SHARED, &limits, store, error);
	return r;
}

static void update_tracker_settings(struct recorder *recorder, bool traced)
{
	struct tracker_settings *settings = &recorder->tracker_settings;

	settings->cache_max = recorder->config.cache_max;
	settings->keep_free = recorder->config.keep_free;
	settings->object_max = recorder->config.max_object;
	settings->kernel = recorder->request.settings.kernel;
	settings->kernel_text = settings->kernel && traced;
}

/* An incident during a long scan must not be missed. A short one is waited for, so that no name is. */
static uint64_t scan_wait(void)
{
	enum { MANY_TASKS = 1000 };
	struct sysinfo machine = {0};

	sysinfo(&machine);
	return machine.procs < MANY_TASKS ? 10 * NSEC_PER_SEC : NSEC_PER_SEC / 2;
}

static int start_tracker(struct recorder *recorder, struct error *error)
{
	const struct source_ops *trace = recorder->request.sources[ROLE_TRACE];
	CLEANUP(ring_set_freep) struct ring_set *probed = NULL;
	int r = 0;

	memcpy(recorder->cache, recorder->config.cache, sizeof(recorder->cache));
	if (recorder->command.pid && !recorder->config.given.cache)
		r = command_default_cache(&recorder->command, recorder->cache, error);
	if (r < 0)
		return r;
	recorder->tracker_settings.cache = recorder->cache;
	recorder->tracker_settings.command = recorder->command.pid;
	recorder->tracker_settings.scan_wait = scan_wait();
	update_tracker_settings(
		recorder, trace && ring_set_new(trace, &recorder->request.settings, &probed, NULL) == 0);
	r = tracker_new(&recorder->tracker_settings, &recorder->context.tracker, error);
	if (r >= 0)
		store_set_reclaim(recorder->context.store, tracker_reclaim, recorder->context.tracker);
	return r;
}

/* Applies what needs no rings reopened. */
static void apply_config(struct recorder *recorder, enum hole_cause cause)
{
	struct store_limits limits = config_store_limits(&recorder->config);
	const char *scope = *recorder->command.line ? recorder->command.line : recorder->config.cgroup;
	const struct ring_set *trace = recorder->capture.sets[ROLE_TRACE];

	log_set_level(recorder->config.log_level);
	store_set_limits(recorder->context.store, &limits);
	update_tracker_settings(recorder, trace);
	tracker_update(recorder->context.tracker, &recorder->tracker_settings);
	recorder->context.capture = &recorder->capture;
	recorder->context.code_wait = recorder->config.code_wait;
	recorder->context.max_snapshot = recorder->config.max_snapshot;
	recorder->context.spare_memory =
		saturating_sub(recorder->config.memory_max, recorder->capture.memory);
	recorder->context.journal_size = recorder->tracker_settings.journal_size;
	recorder->context.scope = *scope ? scope : NULL;
	recorder->capture.wanted_cpus = wanted_cpus(recorder, &recorder->config);
	if (recorder->stop)
		trace_stop_set_kinds(recorder->stop, trace ? trace->source.stop_kinds : 0);
	capture_date_rings(&recorder->capture, cause);
	crash_marks_write(recorder);
}

/* Whatever Source= is now: a reload may ask for the trace, and the triggers outlast that. */
static void prepare_stop(struct recorder *recorder)
{
	if (recorder->command.pid)
		error_set(&recorder->no_stop, -EINVAL, "a command has no triggers");
	else if (!intel_pt_range_count())
		error_set(&recorder->no_stop, -EOPNOTSUPP, "this CPU has no TraceStop");
	else
		trace_stop_new(&recorder->stop, &recorder->no_stop);
}

int recorder_start(struct recorder *recorder, struct error *error)
{
	int r = machine_cpus("online", &recorder->online);

	if (r < 0)
		return error_set(error, r, "cannot read which CPUs are online from /sys: %m");
	size_tracker(recorder);
	prepare_stop(recorder);
	r = make_request(recorder, &recorder->config, &recorder->request, error);
	if (r >= 0)
		r = open_store(recorder, error);
	/* The journal must reach back as far as the rings do. */
	if (r >= 0)
		r = start_tracker(recorder, error);
	if (r >= 0)
		r = capture_configure(&recorder->capture, &recorder->request, error);
	if (r >= 0)
		apply_config(recorder, HOLE_START);
	return r;
}

static void adopt_config(struct config *current, const struct config *fresh)
{
	struct config merged = *fresh;

	if (!streq(fresh->store, current->store) || !streq(fresh->cache, current->cache) ||
	    !streq(fresh->socket, current->socket) || fresh->journal_size != current->journal_size)
		log_warning("Store, Cache, Socket and JournalSize change only at the next start");
	memcpy(merged.store, current->store, sizeof(merged.store));
	memcpy(merged.cache, current->cache, sizeof(merged.cache));
	memcpy(merged.socket, current->socket, sizeof(merged.socket));
	merged.journal_size = current->journal_size;
	*current = merged;
}

int recorder_reload(struct recorder *recorder, const struct config *config, struct error *error)
{
	struct capture_request request;
	struct error again;
	int r = make_request(recorder, config, &request, error);

	if (r >= 0)
		r = capture_configure(&recorder->capture, &request, error);
	if (r < 0) {
		if (!recorder->capture.freezer &&
		    capture_configure(&recorder->capture, &recorder->request, &again) < 0)
			log_error("cannot go back to the old settings: %s", again.text);
		else
			apply_config(recorder, HOLE_RELOAD);
		return r;
	}
	recorder->request = request;
	adopt_config(&recorder->config, config);
	apply_config(recorder, HOLE_RELOAD);
	return 0;
}

int recorder_adjust(struct recorder *recorder, const struct cpu_mask *stale, enum hole_cause cause,
		    struct error *error)
{
	struct capture_request request;
	int r = make_request(recorder, &recorder->config, &request, error);

	if (r < 0)
		return r;
	if (stale && recorder->capture.sets[ROLE_SAMPLES])
		r = capture_follow_cpus(&recorder->capture, &request, stale, error);
	/* Following keeps the sources that there are. */
	if (r >= 0 && (!stale || !recorder->capture.freezer ||
		       request.sources[ROLE_TRACE] != recorder->request.sources[ROLE_TRACE]))
		r = capture_configure(&recorder->capture, &request, error);
	if (r < 0)
		return r;
	recorder->request = request;
	apply_config(recorder, cause);
	return 0;
}

int recorder_reopen_trace(struct recorder *recorder, struct error *error)
{
	enum hole_cause cause = recorder->capture.blind_trace.cause;
	int r = capture_reopen_trace(&recorder->capture, &recorder->request, error);

	if (r >= 0)
		apply_config(recorder, cause);
	return r;
}

void recorder_done(struct recorder *recorder)
{
	capture_done(&recorder->capture);
	trace_stop_free(recorder->stop);
	if (recorder->context.tracker)
		tracker_free(recorder->context.tracker);
	store_free(recorder->context.store);
	command_done(&recorder->command);
}
