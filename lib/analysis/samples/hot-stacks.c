#include "lib/analysis/samples/hot-stacks.h"

#include <assert.h>

#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"

enum { DEPTH_MAX = 8 };

size_t hot_stack_depth(const struct frame *frames, size_t count)
{
	size_t depth = 0, length = sizeof("... > ");

	for (size_t real = 0; depth < count && real < DEPTH_MAX; real += !frames[depth++].is_inlined) {
		length += frames[depth].place.label->length + strlen(" > ");
		if (length >= STACK_TEXT_MAX)
			break;
	}
	return depth;
}

const char *hot_stack_text(const struct frame *frames, size_t count, size_t shown,
			   char out[static STACK_TEXT_MAX])
{
	char *at = stpcpy(out, shown < count ? "... > " : "");

	assert(shown <= hot_stack_depth(frames, count));
	while (shown--)
		at = stpcpy(stpcpy(at, frames[shown].place.label->text), shown ? " > " : "");
	return out;
}

size_t hot_stack_frames(struct reader *reader, const struct perf_sample *sample,
			struct frame frames[static FRAMES_MAX])
{
	size_t count = symbolize_sample(reader->symbolizer, sample, frames),
	       shown = MIN(count, (size_t)DEPTH_MAX);
	const struct frame caller = frames[MIN(shown, count - 1)];
	size_t all = symbolize_add_inlined(reader->symbolizer, sample, frames, shown);

	/* It only says that there are more, and so needs no debug file. */
	if (shown < count && all < FRAMES_MAX)
		frames[all++] = caller;
	return all;
}

struct counting {
	struct reader *reader;
	struct profile *profile;
};

static int count_sample(void *context, const struct busy_sample *busy)
{
	const struct counting *counting = context;
	struct profile *profile = counting->profile;
	struct frame frames[FRAMES_MAX];
	size_t count = hot_stack_frames(counting->reader, busy->sample, frames),
	       depth = hot_stack_depth(frames, count);
	struct profile_node *node = profile_tagged_thread(profile, &busy->task);

	if (depth < count)
		node = profile_child(profile, node, names_text(&profile->names, NAME_NOTE, "..."));
	node = profile_add_stack(profile, node, counting->reader->recording, frames, depth, busy->weight);
	if (!node)
		return -ENOMEM;
	return node->example ? 0 : profile_set_example(node, busy->sample, busy->weight);
}

int hot_stacks_add_cpu(struct reader *reader, const struct query *query, const struct recording_cpu *cpu,
		       struct hot_stacks *hot)
{
	return busy_samples_visit(reader, query, cpu, count_sample,
				  &(struct counting){reader, &hot->profile});
}

static int add_stack(struct reader *reader, struct hot_stacks *hot, const struct profile_node *node)
{
	struct hot_stack stack = {node->example, node->self_samples, node->self, NULL};
	struct frame frames[FRAMES_MAX];
	char text[STACK_TEXT_MAX];
	size_t count = hot_stack_frames(reader, stack.sample, frames);
	struct task_name task;

	task_name_of_sample(reader->recording, stack.sample, &task);
	if (ARRAY_RESERVE(hot->stacks, hot->capacity, hot->count + 1) < 0 ||
	    asprintf(&stack.text, "%s%s  %s", TEXT(task.comm ?: "?"), TASK_TAG(&task),
		     hot_stack_text(frames, count, hot_stack_depth(frames, count), text)) < 0)
		return -ENOMEM;
	hot->stacks[hot->count++] = stack;
	return 0;
}

static int compare_heat(const void *a, const void *b)
{
	const struct hot_stack *x = a, *y = b;

	return COMPARE(y->weight, x->weight) ?: strcmp(x->text, y->text);
}

int hot_stacks_finish(struct reader *reader, struct hot_stacks *hot)
{
	int r = profile_finish(&hot->profile);

	for (const struct profile_node *node = hot->profile.root.child; node && r >= 0;
	     node = profile_next(node, true))
		if (node->example)
			r = add_stack(reader, hot, node);
	if (hot->count)
		qsort(hot->stacks, hot->count, sizeof(*hot->stacks), compare_heat);
	return r;
}

void hot_stacks_done(struct hot_stacks *hot)
{
	for (size_t i = 0; i < hot->count; i++)
		free(hot->stacks[i].text);
	free(hot->stacks);
	profile_done(&hot->profile);
}
