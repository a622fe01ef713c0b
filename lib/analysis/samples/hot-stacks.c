#include "lib/analysis/samples/hot-stacks.h"

#include <xxhash.h>

#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/export/other-tasks.h"
#include "lib/model/sample-weight.h"
#include "lib/model/samples.h"

enum { FRAMES_SHOWN = 8 };

/* Code without frame pointers leads the kernel's walk astray. An address in no mapping shows where. */
size_t sound_frames(const struct reading *reading, const struct perf_sample *sample,
		    struct frame frames[static FRAMES_MAX])
{
	size_t count = symbolize_sample(reading->reader->symbolizer, sample, frames), sound = 1;

	while (sound < count && (frames[sound].place.mapping || frames[sound].is_cut))
		sound++;
	return sound;
}

const char *stack_text_within(const struct reading *reading, const struct perf_sample *sample, size_t columns,
			      char out[static STACK_TEXT_MAX])
{
	struct frame frames[FRAMES_MAX];
	size_t count = sound_frames(reading, sample, frames);
	size_t shown = 0, length = sizeof("... > "), used = strlen("...");

	for (; shown < MIN(count, (size_t)FRAMES_SHOWN); shown++) {
		const struct label *label = frames[shown].place.label;

		length += label->length + strlen(" > ");
		used += columns == TERMINAL_UNLIMITED ? 0 : terminal_columns(label->text) + strlen(" > ");
		if (length >= STACK_TEXT_MAX || (shown && used > columns))
			break;
	}

	char *at = put_text(out, shown < count ? "... > " : "");

	while (shown--)
		at = put_text(put_text(at, frames[shown].place.label->text), shown ? " > " : "");
	*at = '\0';
	return out;
}

const char *stack_text(const struct reading *reading, const struct perf_sample *sample,
		       char out[static STACK_TEXT_MAX])
{
	return stack_text_within(reading, sample, TERMINAL_UNLIMITED, out);
}

static struct hot_stack *stack_new(const struct perf_sample *sample, const char *text, size_t size)
{
	size_t chain_size = sample->chain_count * sizeof(*sample->chain);
	struct hot_stack *stack = malloc(sizeof(*stack) + chain_size + size);

	if (!stack)
		return NULL;
	*stack = (struct hot_stack){
		.sample = sample_with_chain(sample, stack->chain),
		.text = memcpy(stack->chain + sample->chain_count, text, size),
	};
	if (chain_size)
		memcpy(stack->chain, sample->chain, chain_size);
	return stack;
}

static struct hot_stack *find_stack(struct hot_stacks *hot, const struct perf_sample *sample,
				    const char *text)
{
	size_t size = strlen(text) + 1;
	uint64_t key = XXH3_64bits(text, size);
	struct hot_stack *stack;

	while ((stack = hashmap_get(&hot->index, key)) && !streq(stack->text, text))
		key++;
	if (stack)
		return stack;
	if (ARRAY_RESERVE(hot->stacks, hot->capacity, hot->count + 1) < 0 ||
	    !(stack = stack_new(sample, text, size)))
		return NULL;
	hot->stacks[hot->count++] = stack;
	return hashmap_put(&hot->index, key, stack) < 0 ? NULL : stack;
}

uint64_t shares_since(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	uint64_t since = reading->query.from;

	if (since || reading->query.until != TIME_NEVER || query_chooses_tasks(&reading->query))
		return since;
	for (size_t i = 0; i < manifest->cpu_count; i++)
		if (query_has_cpu_index(&reading->query, i))
			since = MAX(since, manifest->cpus[i].sampled_from);
	return since;
}

const char *shares_since_text(char out[static 48], const struct reading *reading)
{
	uint64_t since = shares_since(reading);

	*out = '\0';
	if (since > reading->query.from)
		snprintf(out, 48, " since %s", TEXT_DURATION(recording_time(reading->recording, since)));
	return out;
}

uint64_t busy_weight(const struct reading *reading, uint64_t since, const struct recording_cpu *cpu,
		     const struct perf_sample *sample, struct task_name *name)
{
	if (sample->origin.time < since || !query_has_sample(&reading->query, sample, name) ||
	    name->task.tid == 0)
		return 0;
	return sample_weight(reading->recording, cpu, sample);
}

int hot_stacks_count(const struct reading *reading, const struct recording_cpu *cpu, struct hot_stacks *hot)
{
	struct task_name name;
	char text[sizeof(name.text) + STACK_TEXT_MAX];
	uint64_t since = shares_since(reading);

	for (size_t i = 0; i < cpu->sample_count; i++) {
		const struct perf_sample *sample = &cpu->samples[i];
		uint64_t weight = busy_weight(reading, since, cpu, sample, &name);

		if (!weight)
			continue;
		hot->busy++;
		hot->weight += weight;

		size_t length = text_escape(text, 4 * (size_t)COMM_SIZE, name.comm ? name.comm : "?");

		stack_text(reading, sample, put_text(text + length, "  "));

		struct hot_stack *stack = find_stack(hot, sample, text);

		if (!stack)
			return -ENOMEM;
		stack->count++;
		stack->weight += weight;
	}
	return 0;
}

static int compare_heat(const void *a, const void *b)
{
	const struct hot_stack *x = *(struct hot_stack *const *)a, *y = *(struct hot_stack *const *)b;

	return x->weight != y->weight ? COMPARE(y->weight, x->weight) : strcmp(x->text, y->text);
}

void hot_stacks_sort(struct hot_stacks *hot)
{
	if (hot->count)
		qsort(hot->stacks, hot->count, sizeof(*hot->stacks), compare_heat);
}

void hot_stacks_done(struct hot_stacks *hot)
{
	for (size_t i = 0; i < hot->count; i++)
		free(hot->stacks[i]);
	free(hot->stacks);
	hashmap_done(&hot->index);
}
