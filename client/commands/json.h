/* The JSON forms that commands share. Each returns a new reference, or NULL without memory. */
#pragma once

#include "client/commands/reading.h"

/* "0xffffffff81000000", since a number this large would not survive most readers. null for 0. */
json_t *address_json(uint64_t address);
/* Nanoseconds after the trigger; null for 0, which is no time. */
json_t *time_json(const struct reading *reading, uint64_t time);
/* {from, until}, or null if it is empty. */
json_t *span_json(const struct reading *reading, struct time_span span);
/* Its ids and its name: for a listing that repeats it on every line. */
json_t *task_json(const struct task_name *name);
/* With its cgroup, unit and container, and its ids in its own namespace. */
json_t *task_details_json(const struct task_name *name);
json_t *place_json(uint64_t address, const struct place *place);
json_t *source_json(struct source_line line);
/* Two fields: the real function's line as "source", and those "inlined" there, innermost first. */
json_t *source_place_json(struct symbolizer *symbolizer, struct source_place place);
/* A place in a stack. */
json_t *frame_json(struct symbolizer *symbolizer, const struct perf_sample *sample,
		   const struct frame *frames, size_t count, size_t index);
/* The call chain, innermost first. */
json_t *stack_json(const struct reading *reading, const struct perf_sample *sample);
json_t *gap_json(const struct reading *reading, int cpu, uint64_t time, const struct gap *gap);
json_t *texts_json(char *const *texts, size_t count);

/* Takes over both, and returns the array, or NULL if either is NULL. */
json_t *array_with(json_t *array, json_t *element);
/* Likewise: the object, with the other's fields after its own. */
json_t *object_with(json_t *object, json_t *fields);

/* An indented object whose first member is a list too long to keep, and so is printed as it is made. */
struct json_list {
	const char *key;
	bool begun;
};

/* Takes over the element. Both return 0 or -ENOMEM. */
int json_list_print(struct json_list *list, json_t *element);
/* Prints the other members, of which there is at least one. */
int json_list_finish(struct json_list *list, const json_t *others);
