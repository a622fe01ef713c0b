/* A flame graph that hangs down from its threads, so that it starts next to the timeline. */
#include <inttypes.h>

#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"
#include "lib/export/svg-canvas.h"

enum { ROW_HEIGHT = 16, ROWS_MAX = 64 };

struct flame {
	struct canvas *canvas;
	uint64_t total;
	bool samples;
	int rows;
};

/* A node whose children are being drawn. */
struct level {
	const struct profile_node *next;
	double x;
	uint64_t small; /* the weight of the children under a pixel */
	uint64_t small_samples;
	size_t small_count;
};

static const char *weight_text(const struct flame *flame, uint64_t weight, uint64_t samples,
			       char out[static 32])
{
	if (!flame->samples)
		return text_duration(out, (int64_t)weight);
	snprintf(out, 32, "%" PRIu64 " sample%s", samples, plural(samples));
	return out;
}

static double width_of(const struct flame *flame, uint64_t weight)
{
	return (double)weight * CONTENT_WIDTH / (double)flame->total;
}

static void draw_frame(struct flame *flame, int row, double x, uint64_t weight, uint64_t samples,
		       const char *style, const char *label)
{
	double width = width_of(flame, weight);
	struct box box = {x, width - MIN(width / 4, 1.0), flame->canvas->y + row * ROW_HEIGHT,
			  ROW_HEIGHT - 1};
	char text[32];

	canvas_box(flame->canvas, box, style, "%s: %s, %.1f%%", label,
		   weight_text(flame, weight, samples, text), 100.0 * (double)weight / (double)flame->total);
	canvas_label(flame->canvas, box, label);
	flame->rows = MAX(flame->rows, row + 1);
}

static void draw_merged(struct flame *flame, int row, const struct level *level)
{
	char label[48];

	snprintf(label, sizeof(label), "[%zu %s]", level->small_count, row < ROWS_MAX ? "smaller" : "deeper");
	if (width_of(flame, level->small) >= 1)
		draw_frame(flame, row, level->x, level->small, level->small_samples, "n", label);
}

static void draw_frames(struct flame *flame, const struct profile_node *root)
{
	struct level levels[ROWS_MAX + 1] = {{.next = root->child, .x = MARGIN}};

	for (int row = 0; row >= 0;) {
		struct level *level = &levels[row];
		const struct profile_node *node = level->next;

		if (!node) {
			draw_merged(flame, row--, level);
			continue;
		}
		level->next = node->sibling;
		if (row == ROWS_MAX || width_of(flame, node->total) < 1) {
			level->small += node->total;
			level->small_samples += node->samples;
			level->small_count += node->total > 0;
			continue;
		}
		draw_frame(flame, row, level->x, node->total, node->samples,
			   canvas_style(flame->canvas, node->name), node->name->text);
		levels[++row] = (struct level){.next = node->child, .x = level->x};
		level->x += width_of(flame, node->total);
	}
}

void svg_flame_graph(struct canvas *canvas, const struct profile *profile, const struct export_job *job)
{
	static const struct legend_entry legend[] = {
		{"i", "interrupt or fault"}, {"k", "kernel"}, {"u", "user"}, {0}};
	bool samples = export_is_sampled(job);
	struct flame flame = {.canvas = canvas, .total = profile->root.total, .samples = samples};
	char remark[160], total[32];

	snprintf(remark, sizeof(remark),
		 "%s%s%s by thread name and stack, without idle time; callees hang below",
		 weight_text(&flame, flame.total, profile->root.samples, total),
		 samples ? ", " : " of CPU time", samples ? SHARES_SPAN(job->query) : "");
	canvas_heading(canvas, "Flame graph", remark, legend + samples);
	if (!flame.total) {
		canvas_line(canvas, "dim", "Nothing ran that passes the filters.");
		return;
	}
	draw_frames(&flame, &profile->root);
	canvas->y += flame.rows * ROW_HEIGHT;
}
