/* What the recorder says about itself, in the log and to `status`. */
#include "common/base/text.h"
#include "daemon/recorder.h"
#include "daemon/snapshot/health.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

/* The manifest has the fields already, and a snapshot then says the same as `status`. */
static int describe(const struct recorder *recorder, struct manifest *manifest)
{
	const struct config *config = &recorder->config;
	size_t recorded = capture_cpu_count(&recorder->capture);
	int r = capture_describe(&recorder->capture, manifest);

	if (r < 0)
		return r;
	if (config->trace == TRACE_BOTH && !manifest->recorder.kernel)
		manifest_warn(manifest, "only user code is recorded: the kernel needs root, or "
					"kernel.perf_event_paranoid at most 1");
	if (config->given.cpus && cpu_mask_size(&config->cpus) > recorded)
		manifest_warn(manifest, "offline and not recorded: %zu of the CPUs that CPUs= names",
			      cpu_mask_size(&config->cpus) - recorded);
	if (*config->address_filter && !recorder->capture.sets[ROLE_TRACE])
		manifest_warn(manifest, "AddressFilter= has no effect without hardware trace");
	if (recorder->tracker_settings.journal_size < config->journal_size)
		manifest_warn(manifest, "journal shrunk from %s to %s: MemoryMax allows no more",
			      TEXT_SIZE(config->journal_size),
			      TEXT_SIZE(recorder->tracker_settings.journal_size));
	if (*recorder->reload_error.text)
		manifest_warn(manifest, "the last reload failed: %s", recorder->reload_error.text);
	return 0;
}

static const char *trace_word(const struct manifest *manifest)
{
	return trace_choice_name(!manifest->recorder.kernel ? TRACE_USER
				 : manifest->recorder.user  ? TRACE_BOTH
							    : TRACE_KERNEL);
}

/* Why some events must wait for a thread to stop their CPU's trace; NULL if none must. */
static const char *why_stops_are_late(const struct recorder *recorder)
{
	const struct source *trace = &recorder->capture.sets[ROLE_TRACE]->source;

	if (!recorder->stop)
		return recorder->no_stop.text;
	if (trace->stop_kinds == STOP_KINDS)
		return NULL;
	if (!trace->settings.kernel)
		return "the kernel is not traced";
	return *trace->settings.address_filter ? "AddressFilter= has taken the CPU's address ranges"
					       : "the CPU or its driver has too few address ranges";
}

/* Null without a trace. */
static json_t *stop_status(const struct recorder *recorder)
{
	const struct ring_set *trace = recorder->capture.sets[ROLE_TRACE];

	if (!trace)
		return json_null();
	return json_pack("{ss so}", "means", trace->source.stop_kinds ? "trace-stop" : "thread", "why",
			 text_json(why_stops_are_late(recorder)));
}

void recorder_announce(const struct recorder *recorder)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};
	size_t cpus = capture_cpu_count(&recorder->capture);

	if (describe(recorder, &manifest) < 0)
		return;
	log_info("recording %zu CPU%s with %s (%s samples at %u Hz), in %s", cpus, cpus == 1 ? "" : "s",
		 manifest.recorder.source, manifest.recorder.sampler, manifest.recorder.sample_frequency,
		 TEXT_SIZE(recorder->capture.memory));
	if (manifest.recorder.why)
		log_info("no hardware trace: %s", manifest.recorder.why);
	else if (!recorder->command.pid && why_stops_are_late(recorder))
		log_info("the trace runs on for a moment after an event: %s", why_stops_are_late(recorder));
	for (size_t i = 0; i < manifest.warning_count; i++)
		log_warning("%s", manifest.warnings[i]);
}

/* Of the trace, or else of the samples. */
static json_int_t main_ring_size(const struct capture *capture)
{
	return (json_int_t)capture->sets[capture->sets[ROLE_TRACE] ? ROLE_TRACE : ROLE_SAMPLES]->ring_size;
}

/* Null for another scope. */
static json_t *cgroup_status(const struct recorder *recorder)
{
	const char *path = recorder->request.settings.cgroup;
	uint64_t id = 0;

	if (!*path)
		return json_null();

	CLEANUP(closep) int fd UNUSED = cgroup_path_open(path, &id);
	bool recorded = capture_has_cgroup(&recorder->capture, id) && !recorder->capture.blind_records.from;

	return json_pack("{so ss so}", "path", text_json(path), "state",
			 !id        ? "absent"
			 : recorded ? "recorded"
				    : "pending",
			 "id", id ? json_integer((json_int_t)id) : json_null());
}

static const char *cpu_state(const struct recorder *recorder, size_t index)
{
	const struct capture *capture = &recorder->capture;
	int cpu = capture->sets[ROLE_SAMPLES]->cpus[index].cpu;
	enum cpu_state state = freezer_cpu_state(capture->freezer, cpu);

	if (!cpu_mask_has(&recorder->online, cpu))
		return "offline";
	if (state != CPU_RECORDING)
		return state == CPU_STOPPED ? "stopped" : "unresponsive";
	return health_is_stalled(capture, index) ? "stalled" : "recording";
}

static json_t *cpus_status(const struct recorder *recorder, struct manifest *manifest)
{
	const struct capture *capture = &recorder->capture;
	const struct ring_set *samples = capture->sets[ROLE_SAMPLES];
	json_t *list = json_array();
	bool warned = false;

	for (size_t i = 0; i < samples->cpu_count; i++) {
		uint64_t interruptions = health_interruptions(capture, i);

		if (interruptions && !warned)
			warned = manifest_warn(manifest, KVM_WARNING, samples->cpus[i].cpu) == 0;
		json_array_append_new(list, json_pack("{si ss sI sI sI sI}", "cpu", samples->cpus[i].cpu,
						      "state", cpu_state(recorder, i), "ring_size",
						      main_ring_size(capture), "sample_ring_size",
						      (json_int_t)samples->ring_size, "switch_ring_size",
						      (json_int_t)capture->sets[ROLE_SWITCHES]->ring_size,
						      "trace_interruptions", (json_int_t)interruptions));
	}
	return list;
}

json_t *recorder_status(const struct recorder *recorder)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};
	const struct capture *capture = &recorder->capture;
	json_t *status, *warnings;

	if (!capture->freezer || describe(recorder, &manifest) < 0)
		return json_pack("{sb}", "recording", capture->freezer != NULL);
	status = json_pack("{sb ss so ss so ss si sI}", "recording", true, "source", manifest.recorder.source,
			   "why", text_json(manifest.recorder.why), "trace", trace_word(&manifest), "scope",
			   text_json(recorder->context.scope), "sampler", manifest.recorder.sampler,
			   "sample_frequency", (int)manifest.recorder.sample_frequency, "ring_size",
			   main_ring_size(capture));
	json_object_set_new(status, "event_stop", stop_status(recorder));
	json_object_set_new(status, "cgroup", cgroup_status(recorder));
	json_object_set_new(status, "pid_namespace", json_boolean(manifest.recorder.pid_namespace));
	json_object_set_new(status, "cpus", cpus_status(recorder, &manifest));
	json_object_set_new(status, "waiting_for_pmu", json_boolean(capture->awaited));
	json_object_set_new(status, "memory",
			    json_pack("{sI sI}", "used", (json_int_t)capture->memory, "max",
				      (json_int_t)recorder->config.memory_max));
	json_object_set_new(status, "code", tracker_status(recorder->context.tracker));
	json_object_set_new(status, "crash_loses", crash_marks_losses(recorder));
	warnings = json_array();
	for (size_t i = 0; i < manifest.warning_count; i++)
		json_array_append_new(warnings, text_json(manifest.warnings[i]));
	json_object_set_new(status, "warnings", warnings);
	return status;
}

void recorder_describe_snapshots(const struct recorder *recorder, json_t *status)
{
	json_object_set_new(status, "snapshots",
			    json_pack("{sI sI so}", "taken", (json_int_t)recorder->taken, "failed",
				      (json_int_t)recorder->failed, "last_error",
				      text_json(recorder->failed ? recorder->last_error.text : NULL)));
}
