#include "common/format/manifest.h"

#include <inttypes.h>
#include <stdarg.h>

#include "common/base/parse.h"
#include "common/base/text.h"
#include "common/format/snapshot-name.h"

#define FORMAT_NAME "lookback"

enum { SHARED_HOLES_MAX = 64 };

enum field_type {
	FIELD_TEXT,
	FIELD_BOOL,
	FIELD_NUMBER,  /* unsigned, and below 2^53 */
	FIELD_INT,     /* an int that is never negative */
	FIELD_DECIMAL, /* a 64-bit value in a string */
	FIELD_HEX,
	FIELD_CAUSE, /* an enum hole_cause, by name */
};

/* Tables of these, which end in an empty one, drive both writing and parsing. */
struct field {
	const char *key;
	enum field_type type;
	size_t offset, size;
};

#define FIELD(parent, member, key, type)                                                                     \
	{                                                                                                    \
		key, FIELD_##type, offsetof(parent, member), sizeof(((parent *)0)->member)                   \
	}
#define TOP(member, type) FIELD(struct manifest, member, #member, type)
#define TRIGGER(member, type) FIELD(struct manifest, trigger.member, #member, type)
#define RECORDER(member, type) FIELD(struct manifest, recorder.member, #member, type)
#define PT(member, type) FIELD(struct manifest, pt.member, #member, type)
#define TSC(member, type) FIELD(struct manifest, tsc.member, #member, type)
#define CRASH(member, type) FIELD(struct manifest, crash.member, #member, type)
#define CAUSE(member, type) FIELD(struct manifest, cause.member, #member, type)
#define VICTIM(member, type) FIELD(struct manifest, victim.member, #member, type)
// NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name takes none
#define TASK(of, member, type) FIELD(struct manifest, of.task.member, #member, type)
#define NAMED_TASK(of)                                                                                       \
	TASK(of, pid, INT), TASK(of, tid, INT), TASK(of, comm, TEXT), TASK(of, cgroup, TEXT),                \
		TASK(of, unit, TEXT)
#define TRIMMED(member, type) FIELD(struct manifest, trimmed.member, #member, type)
#define LAYOUT(member, type) FIELD(struct perf_layout, member, #member, type)
#define CPU(member, type) FIELD(struct cpu_info, member, #member, type)
#define UNIT(member, type) FIELD(struct trace_unit, member, #member, type)
#define HOLE(member, type) FIELD(struct recorded_hole, member, #member, type)
#define STREAM(member, type) FIELD(struct stream_info, member, #member, type)

static const struct field top_fields[] = {
	TOP(writer, TEXT),
	TOP(host, TEXT),
	TOP(kernel_release, TEXT),
	TOP(architecture, TEXT),
	TOP(boot_id, TEXT),
	TOP(kernel_start, HEX),
	{0},
};

static const struct field trigger_fields[] = {
	TRIGGER(kind, TEXT),         TRIGGER(reason, TEXT), TRIGGER(detail, TEXT), TRIGGER(time, DECIMAL),
	TRIGGER(wall_time, DECIMAL), TRIGGER(name, TEXT),   TRIGGER(log, TEXT),    {0},
};

static const struct field cause_fields[] = {
	CAUSE(has_task, BOOL),    CAUSE(pid, INT),       CAUSE(tid, INT),
	CAUSE(cpu, INT),          CAUSE(since, DECIMAL), CAUSE(link, HEX),
	CAUSE(has_address, BOOL), CAUSE(address, HEX),   {0},
};

static const struct field victim_fields[] = {
	NAMED_TASK(victim), VICTIM(signal, INT), VICTIM(exit_status, INT), VICTIM(result, TEXT), {0},
};

static const struct field sender_fields[] = {
	NAMED_TASK(sender), FIELD(struct manifest, sender.is_kernel, "kernel", BOOL), {0}};

static const struct field address_field = {"chain", FIELD_HEX, 0, sizeof(uint64_t)};

static const struct field recorder_fields[] = {
	RECORDER(source, TEXT),
	RECORDER(why, TEXT),
	RECORDER(scope, TEXT),
	RECORDER(filter, TEXT),
	RECORDER(sampler, TEXT),
	RECORDER(sample_frequency, NUMBER),
	RECORDER(wait_frequency, NUMBER),
	RECORDER(fixed_period, BOOL),
	RECORDER(guests_left_out, BOOL),
	RECORDER(precise, BOOL),
	RECORDER(kernel, BOOL),
	RECORDER(user, BOOL),
	RECORDER(pid, INT),
	RECORDER(cpus_left_out, BOOL),
	RECORDER(pid_namespace, BOOL),
	RECORDER(isolated_left_out, BOOL),
	{0},
};

static const struct field pt_fields[] = {
	PT(family, NUMBER),
	PT(model, NUMBER),
	PT(stepping, NUMBER),
	PT(config, HEX),
	PT(tsc, BOOL),
	PT(mtc, BOOL),
	PT(cyc, BOOL),
	PT(return_compression, BOOL),
	PT(mtc_period, NUMBER),
	PT(tsc_ctc_numerator, NUMBER),
	PT(tsc_ctc_denominator, NUMBER),
	PT(nonturbo_ratio, NUMBER),
	{0},
};

static const struct field unit_fields[] = {
	UNIT(cpu, INT),
	UNIT(ete, BOOL),
	UNIT(counts_cpu_time, BOOL),
	UNIT(trace_id, NUMBER),
	UNIT(sink, HEX),
	UNIT(trcconfigr, HEX),
	UNIT(trcidr0, HEX),
	UNIT(trcidr1, HEX),
	UNIT(trcidr2, HEX),
	UNIT(trcidr8, HEX),
	UNIT(trcauthstatus, HEX),
	UNIT(trcdevarch, HEX),
	{0},
};

static const struct field range_fields[] = {
	FIELD(struct pt_range, start, "start", HEX), FIELD(struct pt_range, end, "end", HEX), {0}};

static const struct field suspend_fields[] = {FIELD(struct suspend, time, "time", DECIMAL),
					      FIELD(struct suspend, duration, "duration", DECIMAL),
					      {0}};

static const struct field tsc_fields[] = {
	TSC(zero, DECIMAL), TSC(mult, NUMBER), TSC(shift, NUMBER), TSC(reference, DECIMAL), {0},
};

static const struct field crash_fields[] = {
	CRASH(message, TEXT), CRASH(cpu_known, BOOL), CRASH(cpu, INT), {0}};

static const struct field trimmed_fields[] = {
	TRIMMED(code, BOOL),    TRIMMED(cpus, BOOL),     TRIMMED(tasks, BOOL),
	TRIMMED(from, DECIMAL), TRIMMED(until, DECIMAL), {0},
};

static const struct field layout_fields[] = {
	LAYOUT(sample_type, HEX),
	LAYOUT(read_format, HEX),
	LAYOUT(branch_sample_type, HEX),
	LAYOUT(regs_user, HEX),
	LAYOUT(regs_intr, HEX),
	LAYOUT(sample_id_all, BOOL),
	{0},
};

static const struct field cpu_fields[] = {
	CPU(cpu, INT),
	CPU(unfrozen, BOOL),
	CPU(started_at, DECIMAL),
	CPU(frozen_at, DECIMAL),
	CPU(resumed_at, DECIMAL),
	CPU(kvm_from, DECIMAL),
	CPU(kvm_until, DECIMAL),
	CPU(trace_head, DECIMAL),
	CPU(cycle_rate, DECIMAL),
	{0},
};

static const struct field stream_fields[] = {
	STREAM(size, NUMBER),   STREAM(wrapped, BOOL), STREAM(from, DECIMAL),
	STREAM(until, DECIMAL), STREAM(before, CAUSE), {0},
};

static const struct field hole_fields[] = {
	HOLE(from, DECIMAL), HOLE(until, DECIMAL), HOLE(cause, CAUSE), {0}};

static const struct section {
	const char *key;
	const struct field *fields;
} sections[] = {{"trigger", trigger_fields}, {"recorder", recorder_fields}, {"tsc", tsc_fields},
		{"crash", crash_fields},     {"trimmed", trimmed_fields},   {"intel_pt", pt_fields},
		{"cause", cause_fields},     {"victim", victim_fields},     {"sender", sender_fields}};

static const char *const stream_names[STREAM_KINDS] = {"trace", "events", "samples", "switches", "waits"};
static const char *const trace_format_names[] = {
	[TRACE_NONE] = "none", [TRACE_INTEL_PT] = "intel_pt", [TRACE_CORESIGHT] = "coresight"};

const char *trace_format_name(enum trace_format format)
{
	return trace_format_names[format];
}

const char *stream_member(char out[static 32], int cpu, enum stream_kind kind)
{
	snprintf(out, 32, "cpu%d/%s", cpu, stream_names[kind]);
	return out;
}

int manifest_add_hole(struct manifest *manifest, struct recorded_hole hole)
{
	if (ARRAY_RESERVE(manifest->holes, manifest->hole_capacity, manifest->hole_count + 1) < 0)
		return -ENOMEM;
	manifest->holes[manifest->hole_count++] = hole;
	return 0;
}

int manifest_warn(struct manifest *manifest, const char *format, ...)
{
	char **grown = reallocarray(manifest->warnings, manifest->warning_count + 1, sizeof(*grown));
	va_list arguments;
	int r;

	if (!grown)
		return -ENOMEM;
	manifest->warnings = grown;
	va_start(arguments, format);
	r = vasprintf(&grown[manifest->warning_count], format, arguments);
	va_end(arguments);
	if (r < 0)
		return -ENOMEM;
	manifest->warning_count++;
	return 0;
}

/* Each takes over both values and returns the first, or NULL if either is NULL or memory runs out. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static json_t *with_item(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) == 0)
		return array;
	json_decref(array);
	return NULL;
}

static json_t *field_to_json(const struct field *field, const void *place)
{
	uint64_t value = 0;

	memcpy(&value, place, field->size);
	switch (field->type) {
	case FIELD_TEXT:
		return text_json(*(char *const *)place);
	case FIELD_BOOL:
		return json_boolean(value);
	case FIELD_INT:
		return json_integer(*(const int *)place);
	case FIELD_DECIMAL:
		return json_sprintf("%" PRIu64, value);
	case FIELD_HEX:
		return json_sprintf("0x%" PRIx64, value);
	case FIELD_CAUSE:
		return json_string(hole_cause_name((enum hole_cause)value));
	default:
		return json_integer((json_int_t)value);
	}
}

static json_t *with_fields(json_t *object, const struct field *fields, const void *base)
{
	for (const struct field *field = fields; field->key; field++)
		object = with(object, field->key, field_to_json(field, (const char *)base + field->offset));
	return object;
}

static json_t *cpu_to_json(const struct cpu_info *cpu)
{
	json_t *streams = json_object();

	for (int kind = 0; kind < STREAM_KINDS; kind++)
		if (cpu->streams[kind].present)
			streams = with(streams, stream_names[kind],
				       with_fields(json_object(), stream_fields, &cpu->streams[kind]));
	return with(with_fields(json_object(), cpu_fields, cpu), "streams", streams);
}

static json_t *hole_to_json(const struct recorded_hole *hole)
{
	json_t *kinds = json_array();

	for (enum knowledge kind = 0; kind < KNOWLEDGE_KINDS; kind++)
		if (hole->kinds & KNOWLEDGE_BIT(kind))
			kinds = with_item(kinds, json_string(knowledge_name(kind)));
	return with_fields(json_pack("{s:o, s:i}", "kinds", kinds, "cpu", hole->cpu), hole_fields, hole);
}

static json_t *suspends_to_json(const struct manifest *manifest)
{
	json_t *list = json_array();

	for (size_t i = 0; i < manifest->suspend_count; i++)
		list = with_item(list, with_fields(json_object(), suspend_fields, &manifest->suspends[i]));
	return list;
}

static json_t *ranges_to_json(const struct pt_info *pt)
{
	json_t *ranges = json_array();

	for (size_t i = 0; i < pt->range_count; i++)
		ranges = with_item(ranges, with_fields(json_object(), range_fields, &pt->ranges[i]));
	return ranges;
}

static json_t *units_to_json(const struct manifest *manifest)
{
	json_t *units = json_array();

	for (size_t i = 0; i < manifest->unit_count; i++)
		units = with_item(units, with_fields(json_object(), unit_fields, &manifest->units[i]));
	return units;
}

static json_t *with_words(json_t *root, const char *name, const uint64_t *words, size_t count)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++)
		list = with_item(list, field_to_json(&address_field, &words[i]));
	return with(root, "cause", with(json_incref(json_object_get(root, "cause")), name, list));
}

struct perf_sample manifest_cause_sample(const struct manifest *manifest)
{
	const struct trigger_cause *cause = &manifest->cause;
	bool has_ids = cause->tid || !manifest->recorder.pid_namespace;
	struct perf_sample sample = {
		.origin = {.time = manifest->trigger.time,
			   .pid = has_ids ? cause->pid : -1,
			   .tid = has_ids ? cause->tid : -1,
			   .cpu = cause->cpu},
		.chain = cause->chain,
		.chain_count = cause->chain_count,
		.regs_abi = PERF_SAMPLE_REGS_ABI_64,
		.regs_mask = REGS_LINK,
		.regs = &cause->link,
	};

	for (size_t i = 0; i < cause->chain_count && !sample.ip; i++)
		if (cause->chain[i] < (uint64_t)PERF_CONTEXT_MAX)
			sample.ip = cause->chain[i];
	return sample;
}

bool manifest_is_of_crash(const struct manifest *manifest)
{
	return manifest->trigger.kind && streq(manifest->trigger.kind, KERNEL_CRASH);
}

int manifest_event_cpu(const struct manifest *manifest)
{
	if (manifest->crash.cpu_known)
		return manifest->crash.cpu;
	return manifest->cause.has_task ? manifest->cause.cpu : -1;
}

bool manifest_is_of_process_crash(const struct manifest *manifest)
{
	return manifest->cause.has_task && manifest->trigger.kind &&
	       (streq(manifest->trigger.kind, "process-crash") || streq(manifest->trigger.kind, "crash"));
}

int manifest_reporting_cpu(const struct manifest *manifest)
{
	bool logged = manifest->trigger.kind && streq(manifest->trigger.kind, "kernel-log");

	return logged || manifest_is_of_crash(manifest) ? manifest_event_cpu(manifest) : -1;
}

static bool has_section(const struct manifest *manifest, const struct section *section)
{
	if (section->fields == crash_fields)
		return manifest_is_of_crash(manifest);
	if (section->fields == cause_fields)
		return manifest->cause.has_task;
	if (section->fields == victim_fields)
		return task_is_named(&manifest->victim.task);
	if (section->fields == sender_fields)
		return task_is_named(&manifest->sender.task) || manifest->sender.is_kernel;
	if (section->fields == trimmed_fields)
		return manifest->trimmed.code;
	return section->fields != pt_fields || manifest->trace_format == TRACE_INTEL_PT;
}

json_t *manifest_to_json(const struct manifest *manifest)
{
	json_t *root = json_pack("{s:s, s:i}", "format", FORMAT_NAME, "version", FORMAT_VERSION);
	json_t *layouts = json_object(), *cpus = json_array(), *holes = json_array(),
	       *warnings = json_array();

	root = with_fields(root, top_fields, manifest);
	root = with(root, "trace_format", json_string(trace_format_names[manifest->trace_format]));
	for (const struct section *section = sections; section < sections + ARRAY_SIZE(sections); section++)
		if (has_section(manifest, section))
			root = with(root, section->key,
				    with_fields(json_object(), section->fields, manifest));
	if (manifest->trace_format == TRACE_CORESIGHT)
		root = with(root, "coresight", units_to_json(manifest));
	if (manifest->cause.has_task)
		root = with_words(root, "chain", manifest->cause.chain, manifest->cause.chain_count);
	if (manifest->cause.has_task && manifest->cause.register_count)
		root = with_words(root, "registers", manifest->cause.registers,
				  manifest->cause.register_count);
	if (manifest->suspend_count)
		root = with(root, "suspends", suspends_to_json(manifest));
	if (manifest->pt.range_count)
		root = with(root, "ranges", ranges_to_json(&manifest->pt));
	for (int kind = STREAM_EVENTS; kind < STREAM_KINDS; kind++)
		layouts = with(layouts, stream_names[kind],
			       with_fields(json_object(), layout_fields, &manifest->layouts[kind]));
	for (size_t i = 0; i < manifest->cpu_count; i++)
		cpus = with_item(cpus, cpu_to_json(&manifest->cpus[i]));
	for (size_t i = 0; i < manifest->hole_count; i++)
		holes = with_item(holes, hole_to_json(&manifest->holes[i]));
	for (size_t i = 0; i < manifest->warning_count; i++)
		warnings = with_item(warnings, text_json(manifest->warnings[i]));
	root = with(with(root, "layouts", layouts), "cpus", cpus);
	return with(with(root, "holes", holes), "warnings", warnings);
}

static int parse_field(const struct field *field, const json_t *json, void *place)
{
	uint64_t value = 0,
		 largest = field->type == FIELD_INT ? INT32_MAX : UINT64_MAX >> (64 - 8 * field->size);
	bool valid;

	switch (field->type) {
	case FIELD_TEXT:
		if (!json_is_string(json))
			return -EBADMSG;
		return (*(char **)place = strdup(json_string_value(json))) ? 0 : -ENOMEM;
	case FIELD_BOOL:
		valid = json_is_boolean(json);
		value = json_is_true(json);
		break;
	case FIELD_DECIMAL:
	case FIELD_HEX:
		valid = json_is_string(json) && parse_u64(json_string_value(json), &value) == 0;
		break;
	case FIELD_CAUSE:
		valid = json_is_string(json);
		value = valid ? hole_cause_of(json_string_value(json)) : 0;
		break;
	default:
		valid = json_is_integer(json) && json_integer_value(json) >= 0;
		value = json_integer_value(json);
	}
	if (!valid || value > largest)
		return -EBADMSG;
	memcpy(place, &value, field->size);
	return 0;
}

/* What is absent or null stays zero, and unknown keys are ignored. */
static int parse_fields(const json_t *object, const char *where, const struct field *fields, void *base,
			struct error *error)
{
	if (object && !json_is_object(object))
		return error_set(error, -EBADMSG, "\"%s\" is not an object", where);
	for (const struct field *field = fields; field->key; field++) {
		const json_t *json = json_object_get(object, field->key);
		int r = json && !json_is_null(json) ? parse_field(field, json, (char *)base + field->offset)
						    : 0;

		if (r == -EBADMSG)
			return error_set(error, r, "\"%s%s%s\" has a bad value", where, *where ? "." : "",
					 field->key);
		if (r < 0)
			return error_set(error, r, "%m");
	}
	return 0;
}

static int parse_cpu(const json_t *json, struct cpu_info *cpu, struct error *error)
{
	const json_t *streams = json_object_get(json, "streams");
	int r = parse_fields(json, "cpus", cpu_fields, cpu, error);

	if (r == 0 && streams && !json_is_object(streams))
		return error_set(error, -EBADMSG, "\"streams\" is not an object");
	for (int kind = 0; r == 0 && kind < STREAM_KINDS; kind++) {
		const json_t *stream = json_object_get(streams, stream_names[kind]);

		cpu->streams[kind].present = stream != NULL;
		r = parse_fields(stream, stream_names[kind], stream_fields, &cpu->streams[kind], error);
	}
	return r;
}

static int parse_cpus(const json_t *list, struct manifest *manifest, struct error *error)
{
	size_t count = json_array_size(list);

	if (!json_is_array(list) || count > CPUS_MAX)
		return error_set(error, -EBADMSG, "\"cpus\" is not a list of at most %d CPUs", CPUS_MAX);
	if (!(manifest->cpus = calloc(count + 1, sizeof(*manifest->cpus))))
		return error_set(error, -ENOMEM, "%m");
	for (size_t i = 0; i < count; i++) {
		struct cpu_info *cpu = &manifest->cpus[manifest->cpu_count++];
		int r = parse_cpu(json_array_get(list, i), cpu, error);

		if (r < 0)
			return r;
		if (cpu->cpu >= CPUS_MAX || (i && cpu->cpu <= cpu[-1].cpu))
			return error_set(error, -EBADMSG, "CPU %d is out of order or of range", cpu->cpu);
	}
	return 0;
}

static int parse_ranges(const json_t *list, struct pt_info *pt, struct error *error)
{
	int r = 0;

	if (list && (!json_is_array(list) || json_array_size(list) > ARRAY_SIZE(pt->ranges)))
		return error_set(error, -EBADMSG, "\"ranges\" is not a list of at most %zu",
				 ARRAY_SIZE(pt->ranges));
	for (; r == 0 && pt->range_count < json_array_size(list); pt->range_count++)
		r = parse_fields(json_array_get(list, pt->range_count), "ranges", range_fields,
				 &pt->ranges[pt->range_count], error);
	return r;
}

static int parse_suspends(const json_t *list, struct manifest *manifest, struct error *error)
{
	int r = 0;

	if (list && (!json_is_array(list) || json_array_size(list) > SUSPENDS_MAX))
		return error_set(error, -EBADMSG, "\"suspends\" is not a list of at most %d", SUSPENDS_MAX);
	for (; r == 0 && manifest->suspend_count < json_array_size(list); manifest->suspend_count++)
		r = parse_fields(json_array_get(list, manifest->suspend_count), "suspends", suspend_fields,
				 &manifest->suspends[manifest->suspend_count], error);
	return r;
}

static int parse_words(const json_t *cause, const char *name, uint64_t *words, size_t capacity,
		       struct error *error)
{
	const json_t *list = json_object_get(cause, name);

	if (list && (!json_is_array(list) || json_array_size(list) > capacity))
		return error_set(error, -EBADMSG, "\"cause.%s\" is not a list of at most %zu", name,
				 capacity);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (parse_field(&address_field, json_array_get(list, i), &words[i]) < 0)
			return error_set(error, -EBADMSG, "\"cause.%s\" has a bad value", name);
	return (int)json_array_size(list);
}

static int parse_cause_lists(const json_t *json, struct trigger_cause *cause, struct error *error)
{
	int chain = parse_words(json, "chain", cause->chain, ARRAY_SIZE(cause->chain), error);
	int registers = chain < 0 ? chain
				  : parse_words(json, "registers", cause->registers,
						ARRAY_SIZE(cause->registers), error);

	if (registers < 0)
		return registers;
	if (registers && registers != X86_REGISTERS && registers != ARM64_REGISTERS)
		return error_set(error, -EBADMSG, "\"cause.registers\" are those of no machine");
	cause->chain_count = (size_t)chain;
	cause->register_count = (size_t)registers;
	return 0;
}

static int parse_units(const json_t *list, struct manifest *manifest, struct error *error)
{
	size_t count = json_array_size(list);
	int r = 0;

	if (!list)
		return 0;
	if (!count || count > CPUS_MAX)
		return error_set(error, -EBADMSG, "\"coresight\" is not a list of 1 to %d trace units",
				 CPUS_MAX);
	if (!(manifest->units = calloc(count, sizeof(*manifest->units))))
		return error_set(error, -ENOMEM, "%m");
	for (; r == 0 && manifest->unit_count < count; manifest->unit_count++)
		r = parse_fields(json_array_get(list, manifest->unit_count), "coresight", unit_fields,
				 &manifest->units[manifest->unit_count], error);
	return r;
}

static int parse_hole(const json_t *json, struct recorded_hole *hole, struct error *error)
{
	const json_t *kinds = json_object_get(json, "kinds"), *cpu = json_object_get(json, "cpu");

	if (!json_is_array(kinds) || !json_is_integer(cpu) || json_integer_value(cpu) < HOLE_OTHER_CPU ||
	    json_integer_value(cpu) >= CPUS_MAX)
		return error_set(error, -EBADMSG, "a hole has no valid \"kinds\" or \"cpu\"");
	hole->cpu = (int)json_integer_value(cpu);
	for (size_t i = 0; i < json_array_size(kinds); i++)
		for (enum knowledge kind = 0; kind < KNOWLEDGE_KINDS; kind++)
			if (streq(json_string_value(json_array_get(kinds, i)) ?: "", knowledge_name(kind)))
				hole->kinds |= KNOWLEDGE_BIT(kind);
	return parse_fields(json, "holes", hole_fields, hole, error);
}

static int parse_holes(const json_t *list, struct manifest *manifest, struct error *error)
{
	size_t shared = 0;

	if (list && (!json_is_array(list) || json_array_size(list) > MANIFEST_HOLES_MAX))
		return error_set(error, -EBADMSG, "\"holes\" is not a list of at most %d",
				 MANIFEST_HOLES_MAX);
	for (size_t i = 0; i < json_array_size(list); i++) {
		struct recorded_hole hole = {0};
		int r = parse_hole(json_array_get(list, i), &hole, error);

		if (r < 0)
			return r;
		/* A reader keeps these once for each CPU. */
		if (hole.cpu == HOLE_ALL_CPUS && ++shared > SHARED_HOLES_MAX)
			return error_set(error, -EBADMSG, "more than %d holes are of all CPUs",
					 SHARED_HOLES_MAX);
		if (manifest_add_hole(manifest, hole) < 0)
			return error_set(error, -ENOMEM, "%m");
	}
	return 0;
}

static int parse_warnings(const json_t *list, struct manifest *manifest, struct error *error)
{
	if (list && !json_is_array(list))
		return error_set(error, -EBADMSG, "\"warnings\" is not a list");
	if (!(manifest->warnings = calloc(json_array_size(list) + 1, sizeof(*manifest->warnings))))
		return error_set(error, -ENOMEM, "%m");
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *text = json_string_value(json_array_get(list, i));

		if (!text)
			return error_set(error, -EBADMSG, "a warning is not a string");
		if (!(manifest->warnings[manifest->warning_count++] = strdup(text)))
			return error_set(error, -ENOMEM, "%m");
	}
	return 0;
}

static int parse_trace_format(const json_t *root, struct manifest *manifest, struct error *error)
{
	const char *name = json_string_value(json_object_get(root, "trace_format"));

	for (size_t i = 0; name && i < ARRAY_SIZE(trace_format_names); i++) {
		if (!streq(name, trace_format_names[i]))
			continue;
		if (i != TRACE_NONE && !json_object_get(root, name))
			return error_set(error, -EBADMSG, "\"%s\" is missing", name);
		manifest->trace_format = i;
		return 0;
	}
	return error_set(error, -EBADMSG, "\"trace_format\" has a bad value");
}

static int parse_body(const json_t *root, struct manifest *manifest, struct error *error)
{
	const json_t *layouts = json_object_get(root, "layouts");
	int r = parse_fields(root, "", top_fields, manifest, error);

	for (const struct section *s = sections; r == 0 && s < sections + ARRAY_SIZE(sections); s++)
		r = parse_fields(json_object_get(root, s->key), s->key, s->fields, manifest, error);
	for (int kind = STREAM_EVENTS; r == 0 && kind < STREAM_KINDS; kind++)
		r = parse_fields(json_object_get(layouts, stream_names[kind]), stream_names[kind],
				 layout_fields, &manifest->layouts[kind], error);
	if (r < 0 || (r = parse_trace_format(root, manifest, error)) < 0 ||
	    (r = parse_ranges(json_object_get(root, "ranges"), &manifest->pt, error)) < 0 ||
	    (r = parse_cause_lists(json_object_get(root, "cause"), &manifest->cause, error)) < 0 ||
	    (r = parse_units(json_object_get(root, "coresight"), manifest, error)) < 0 ||
	    (r = parse_suspends(json_object_get(root, "suspends"), manifest, error)) < 0 ||
	    (r = parse_holes(json_object_get(root, "holes"), manifest, error)) < 0 ||
	    (r = parse_cpus(json_object_get(root, "cpus"), manifest, error)) < 0)
		return r;
	/* Decoders shift by these. */
	if (manifest->tsc.shift > 63 || manifest->pt.mtc_period > 15)
		return error_set(error, -EBADMSG, "\"tsc.shift\" or \"intel_pt.mtc_period\" is out of range");
	return parse_warnings(json_object_get(root, "warnings"), manifest, error);
}

/* Returns it. */
static int check_version(const json_t *root, struct error *error)
{
	const char *format = json_string_value(json_object_get(root, "format"));
	json_int_t version = json_integer_value(json_object_get(root, "version"));

	if (!format || !streq(format, FORMAT_NAME) || version < 1)
		return error_set(error, -EBADMSG, MANIFEST_MEMBER " is not that of a Lookback snapshot");
	if (version > FORMAT_VERSION)
		return error_set(error, -EPROTONOSUPPORT,
				 "the snapshot has format version %lld, which is newer than version %d that "
				 "this program reads: upgrade Lookback",
				 version, FORMAT_VERSION);
	return (int)version;
}

int manifest_parse(const char *text, size_t size, struct manifest *manifest, struct error *error)
{
	CLEANUP(manifest_done) struct manifest parsed = {0};
	json_auto_t *root = NULL;
	json_error_t syntax;
	int r;

	if (size > MANIFEST_SIZE_MAX)
		return error_set(error, -EFBIG, MANIFEST_MEMBER " is larger than %s",
				 TEXT_SIZE(MANIFEST_SIZE_MAX));
	if (!(root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &syntax)))
		return error_set(error, -EBADMSG, MANIFEST_MEMBER ", line %d: %s", syntax.line,
				 TEXT(syntax.text));
	if ((r = check_version(root, error)) < 0)
		return r;
	parsed.version = r;
	if ((r = parse_body(root, &parsed, error)) < 0)
		return error_wrap(error, r, MANIFEST_MEMBER);
	*manifest = parsed;
	parsed = (struct manifest){0};
	return 0;
}

static void free_texts(const struct field *fields, struct manifest *manifest)
{
	for (const struct field *field = fields; field->key; field++)
		if (field->type == FIELD_TEXT)
			freep((char *)manifest + field->offset);
}

void manifest_drop_victim(struct manifest *manifest)
{
	free_texts(victim_fields, manifest);
	free_texts(sender_fields, manifest);
	memset(&manifest->victim, 0, sizeof(manifest->victim));
	memset(&manifest->sender, 0, sizeof(manifest->sender));
}

void manifest_done(struct manifest *manifest)
{
	free_texts(top_fields, manifest);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		free_texts(sections[i].fields, manifest);
	for (size_t i = 0; i < manifest->warning_count; i++)
		free(manifest->warnings[i]);
	free(manifest->warnings);
	free(manifest->holes);
	free(manifest->units);
	free(manifest->cpus);
	*manifest = (struct manifest){0};
}
