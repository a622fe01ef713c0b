/* `lookback tree` from samples: their stacks merged for each thread name, the hottest branch first. */
#include <inttypes.h>

#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "client/commands/sampled.h"
#include "client/commands/tree/print.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"

enum { FIGURE_COLUMNS = 28 };

struct walk {
	const struct reading *reading;
	const struct profile *profile;
	const struct name *thread;
};

static int compare_heat(const void *a, const void *b)
{
	const struct profile_node *x = *(const struct profile_node *const *)a;
	const struct profile_node *y = *(const struct profile_node *const *)b;

	return x->total != y->total ? COMPARE(y->total, x->total) : strcmp(x->name->text, y->name->text);
}

static int print_function(const struct walk *walk, const struct profile_node *node, unsigned depth)
{
	char indent[256];

	if (walk->reading->cli->json) {
		json_t *line =
			object_with(json_pack("{s:s}", "type", "samples"), sampled_thread_json(walk->thread));

		// clang-format off
		return output_json(object_with(line, json_pack("{s:i, s:o, s:I, s:I, s:f, s:o}",
			"depth", depth,
			"function", text_json(node->name->text),
			"samples", (json_int_t)node->samples,
			"self_samples", (json_int_t)node->self_samples,
			"share", sampled_share(walk->profile, node->total),
			"estimate", sampled_time_json(walk->reading, node->total))), true);
		// clang-format on
	}
	*tree_put_indent(indent, depth, FIGURE_COLUMNS) = '\0';
	terminal_line("%9s %5.1f%% %9" PRIu64 "  %s%s", SAMPLED_TIME(walk->reading, node->total),
		      sampled_percent(walk->profile, node->total), node->samples, indent, node->name->text);
	return 0;
}

static void start_thread(struct walk *walk, const struct profile_node *node)
{
	walk->thread = node->name;
	if (walk->reading->cli->json)
		return;
	putchar('\n');
	terminal_line("%s%s%s", STYLED(STYLE_BOLD, walk->thread->text));
	terminal_line("    total          samples");
}

/* Threads are level 0. The recursion is bounded by FRAMES_MAX. */
static int print_children(struct walk *walk, const struct profile_node *parent, unsigned level)
{
	CLEANUP(freep) const struct profile_node **children = NULL;
	size_t count = 0, capacity = 0;
	int r = 0;

	if (!parent->child || (walk->reading->cli->depth && level > walk->reading->cli->depth))
		return 0;
	for (const struct profile_node *child = parent->child; child; child = child->sibling) {
		if (ARRAY_RESERVE(children, capacity, count + 1) < 0)
			return -ENOMEM;
		children[count++] = child;
	}
	qsort(children, count, sizeof(*children), compare_heat);
	for (size_t i = 0; i < count && r >= 0 && !output_failed(); i++) {
		if (level)
			r = print_function(walk, children[i], level - 1);
		else
			start_thread(walk, children[i]);
		if (r >= 0)
			r = print_children(walk, children[i], level + 1);
	}
	return r;
}

int sampled_tree(struct reading *reading)
{
	CLEANUP(profile_done) struct profile profile = {0};
	int r = profile_of_samples(reading->reader, &reading->query, &profile);

	if (r < 0)
		return r;
	if (reading->cli->json)
		coverage_view_note(reading, KNOWLEDGE_SAMPLES, true);
	else
		sampled_print_heading(reading, &profile);
	return print_children(&(struct walk){reading, &profile, NULL}, &profile.root, 0);
}
