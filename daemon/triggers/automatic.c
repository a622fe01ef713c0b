#include "daemon/triggers/automatic.h"

#include "common/base/text.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/triggers/watch.h"

#define ARMING_WAIT (10 * NSEC_PER_SEC)
#define ENDING_WAIT (10 * NSEC_PER_SEC)

struct automatic_triggers {
	struct trigger_queue *queue;
	const struct trace_stop *stop;
	struct watch *watches[TRIGGERS_MAX];
	size_t count;
	struct watch **ending; /* stopped, but their threads may still be in the kernel */
	size_t ending_count, ending_capacity;
};

int automatic_triggers_new(struct trigger_queue *queue, const struct trace_stop *stop,
			   struct automatic_triggers **triggers)
{
	struct automatic_triggers *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->queue = queue;
	made->stop = stop;
	*triggers = made;
	return 0;
}

static void retire_all(struct automatic_triggers *triggers)
{
	while (triggers->count) {
		struct watch *watch = triggers->watches[--triggers->count];

		if (!watch)
			continue;
		watch_stop(watch);
		if (ARRAY_RESERVE(triggers->ending, triggers->ending_capacity, triggers->ending_count + 1) ==
		    0)
			triggers->ending[triggers->ending_count++] = watch;
	}
}

static void free_ended(struct automatic_triggers *triggers, uint64_t deadline)
{
	for (size_t i = triggers->ending_count; i-- > 0;)
		if (watch_free(triggers->ending[i], deadline))
			triggers->ending[i] = triggers->ending[--triggers->ending_count];
}

void automatic_triggers_free(struct automatic_triggers *triggers)
{
	if (!triggers)
		return;
	retire_all(triggers);
	free_ended(triggers, perf_clock_now() + ENDING_WAIT);
	free(triggers->ending);
	free(triggers);
}

static struct watch *take_unchanged(struct automatic_triggers *triggers, const struct trigger_config *config)
{
	for (size_t i = 0; i < triggers->count; i++)
		if (triggers->watches[i] && trigger_config_equal(watch_config(triggers->watches[i]), config))
			return TAKE_PTR(triggers->watches[i]);
	return NULL;
}

void automatic_triggers_configure(struct automatic_triggers *triggers, const struct config *config)
{
	struct watch *kept[TRIGGERS_MAX];
	uint64_t deadline = perf_clock_now() + ARMING_WAIT;

	for (size_t i = 0; i < config->trigger_count; i++)
		kept[i] = take_unchanged(triggers, &config->triggers[i]);
	retire_all(triggers);
	free_ended(triggers, 0);
	for (size_t i = 0; i < config->trigger_count; i++) {
		int r = kept[i] ? 0
				: watch_new(&config->triggers[i], triggers->queue, triggers->stop, &kept[i]);

		if (r < 0)
			log_error("cannot start the trigger %s: %s", config->triggers[i].name, strerror(-r));
		else
			triggers->watches[triggers->count++] = kept[i];
	}
	for (size_t i = 0; i < triggers->count; i++)
		watch_await_arming(triggers->watches[i], deadline);
}

void automatic_triggers_follow_cpus(struct automatic_triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		watch_follow_cpus(triggers->watches[i]);
}

void automatic_triggers_note_saved(struct automatic_triggers *triggers, const char *name)
{
	for (size_t i = 0; i < triggers->count; i++)
		if (streq(watch_config(triggers->watches[i])->name, name))
			watch_note_saved(triggers->watches[i]);
}

static bool stops_trace(const struct automatic_triggers *triggers, const struct watch_report *report)
{
	for (int kind = 0; kind < STOP_KINDS; kind++)
		if (report->has_gate[kind] && trace_stop_works(triggers->stop, kind))
			return true;
	return false;
}

void automatic_triggers_describe(struct automatic_triggers *triggers, json_t *status)
{
	static const char *const states[] = {[WATCH_OFF] = "off",
					     [WATCH_ARMING] = "arming",
					     [WATCH_ARMED] = "armed",
					     [WATCH_RESTING] = "resting",
					     [WATCH_FAILED] = "failed"};
	json_t *list = json_array();
	uint64_t suppressed = 0;

	for (size_t i = 0; i < triggers->count; i++) {
		const struct trigger_config *config = watch_config(triggers->watches[i]);
		struct watch_report report = watch_report(triggers->watches[i]);

		suppressed += report.suppressed;
		json_array_append_new(
			list, json_pack("{ss ss ss so sI sI sI sb}", "name", config->name, "type",
					trigger_type_name(config->type), "state", states[report.state], "why",
					text_json(*report.why.text ? report.why.text : NULL), "fired",
					(json_int_t)report.fired, "suppressed", (json_int_t)report.suppressed,
					"saved", (json_int_t)report.saved, "stops_trace",
					stops_trace(triggers, &report)));
	}
	json_object_set_new(status, "triggers", list);
	json_object_set_new(json_object_get(status, "snapshots"), "suppressed",
			    json_integer((json_int_t)suppressed));
}
