#include "client/commands/json.h"

#include <assert.h>
#include <inttypes.h>

#include "common/base/text.h"

json_t *array_with(json_t *array, json_t *element)
{
	if (json_array_append_new(array, element) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *object_with(json_t *object, json_t *fields)
{
	if (json_object_update_new(object, fields) == 0)
		return object;
	json_decref(object);
	return NULL;
}

json_t *address_json(uint64_t address)
{
	return address ? json_sprintf("0x%" PRIx64, address) : json_null();
}

json_t *time_json(const struct reading *reading, uint64_t time)
{
	return time ? json_integer(recording_time(reading->recording, time)) : json_null();
}

json_t *span_json(const struct reading *reading, struct time_span span)
{
	if (!span.from || span.from > span.until)
		return json_null();
	return json_pack("{s:o, s:o}", "from", time_json(reading, span.from), "until",
			 time_json(reading, span.until));
}

json_t *task_json(const struct task_name *name)
{
	if (name->task.tid == TASK_OUTSIDE)
		return json_pack("{s:n, s:n, s:s}", "pid", "tid", "comm", name->comm);
	if (name->task.tid < 0)
		return json_null();
	return json_pack("{s:i, s:i, s:o, s:o*}", "pid", name->task.pid, "tid", name->task.tid, "comm",
			 text_json(name->comm), "recorder", name->is_recorder ? json_true() : NULL);
}

static json_t *id_json(int32_t id)
{
	return id > 0 ? json_integer(id) : json_null();
}

json_t *task_details_json(const struct task_name *name)
{
	const struct membership *member = &name->membership;
	char unit[OWNER_NAME_MAX], container[OWNER_NAME_MAX];

	if (name->task.tid < 0 && name->task.tid != TASK_OUTSIDE)
		return json_null();
	// clang-format off
	return object_with(task_json(name), json_pack("{s:o, s:o, s:o, s:o, s:o}",
		"cgroup", text_json(member->cgroup),
		"unit", text_json(cgroup_owner(member->cgroup, OWNER_UNIT, unit)),
		"container", text_json(cgroup_owner(member->cgroup, OWNER_CONTAINER, container)),
		"ns_pid", id_json(member->ns_pid),
		"ns_tid", id_json(member->ns_tid)));
	// clang-format on
}

static json_t *object_json(const struct mapping *mapping)
{
	return text_json(mapping ? mapping->map->name : NULL);
}

json_t *place_json(uint64_t address, const struct place *place)
{
	if (!address)
		return json_null();
	return json_pack("{s:o, s:o, s:o, s:o, s:o}", "address", address_json(address), "object",
			 object_json(place->mapping), "symbol", text_json(place->symbol), "demangled",
			 text_json(place->label->signature), "offset",
			 place->mapping ? json_integer((json_int_t)place->offset) : json_null());
}

json_t *source_json(struct source_line line)
{
	return line.file ? json_pack("{s:o, s:i}", "file", text_json(line.file->path), "line", line.number)
			 : json_null();
}

json_t *source_place_json(struct symbolizer *symbolizer, struct source_place place)
{
	json_t *inlined = json_array();

	for (; source_place_is_inlined(&place); place = source_place_outward(place)) {
		const struct label *label = symbolize_inlined(symbolizer, place.scope);

		inlined = array_with(inlined, json_pack("{s:s%, s:o, s:o}", "function", label->text,
							saturating_sub(label->length, strlen(INLINED_MARK)),
							"symbol", text_json(place.scope->symbol), "source",
							source_json(place.line)));
	}
	return json_pack("{s:o, s:o}", "source", source_json(place.line), "inlined", inlined);
}

json_t *frame_json(struct symbolizer *symbolizer, const struct perf_sample *sample,
		   const struct frame *frames, size_t count, size_t index)
{
	json_t *place = place_json(frames[index].address, &frames[index].place);

	if (json_is_null(place))
		return place;
	place = object_with(
		place, source_place_json(symbolizer, symbolize_frame(symbolizer, sample, &frames[index])));
	return object_with(place,
			   json_pack("{s:b}", "caller_missing", caller_is_missing(frames, count, index)));
}

json_t *stack_json(const struct reading *reading, const struct perf_sample *sample)
{
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample(reading->reader->symbolizer, sample, frames);
	json_t *stack = json_array();

	for (size_t i = 0; i < count; i++)
		if (!frames[i].is_mark)
			stack = array_with(stack,
					   frame_json(reading->reader->symbolizer, sample, frames, count, i));
	return stack;
}

json_t *gap_json(const struct reading *reading, int cpu, uint64_t time, const struct gap *gap)
{
	char detail[LABEL_MAX];

	return json_pack("{s:i, s:o, s:s, s:b, s:o, s:o, s:o}", "cpu", cpu, "time", time_json(reading, time),
			 "cause", gap_cause_name(gap->cause), "error", gap_is_error(gap->cause), "address",
			 address_json(gap->address), "object", object_json(gap->mapping), "detail",
			 text_json(gap_describe(gap, detail, sizeof(detail))));
}

json_t *texts_json(char *const *texts, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++)
		array = array_with(array, text_json(texts[i]));
	return array;
}

int json_list_print(struct json_list *list, json_t *element)
{
	CLEANUP(freep) char *text = text_json_dumps(element, JSON_INDENT(2));
	char *rest = text;

	json_decref(element);
	if (!text)
		return -ENOMEM;
	if (list->begun)
		putchar(',');
	else
		printf("{\n  \"%s\": [", list->key);
	list->begun = true;
	while (rest) {
		fputs("\n    ", stdout);
		fputs(strsep(&rest, "\n"), stdout);
	}
	return 0;
}

int json_list_finish(struct json_list *list, const json_t *others)
{
	CLEANUP(freep) char *text = text_json_dumps(others, JSON_INDENT(2));

	assert(json_object_size(others) > 0);
	if (!text)
		return -ENOMEM;
	if (list->begun)
		printf("\n  ],%s\n", text + 1);
	else
		printf("{\n  \"%s\": [],%s\n", list->key, text + 1);
	return 0;
}
