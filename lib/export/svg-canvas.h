/* What the parts of the SVG export share: measures, colours, and shapes whose text stays text. */
#pragma once

#include "lib/analysis/profile.h"
#include "lib/export/activity.h"

/* In pixels. */
enum { PAGE_WIDTH = 1200, MARGIN = 20, CONTENT_WIDTH = PAGE_WIDTH - 2 * MARGIN, LINE_HEIGHT = 18 };

enum { TASK_COLOURS = 9 };

/* Each part draws from `y` down, and moves it past itself. */
struct canvas {
	FILE *out;
	int y;
	const struct name *busiest[TASK_COLOURS]; /* the thread names with a colour of their own */
};

struct box {
	double x, width;
	int y, height;
};

/* A style is a class of the style sheet. All texts are safe to print. */
void canvas_style_sheet(FILE *out);
const char *canvas_style(const struct canvas *canvas, const struct name *name);

void canvas_box(struct canvas *canvas, struct box box, const char *style, const char *tooltip, ...)
	PRINTF_LIKE(4, 5);
/* As much of it as fits. */
void canvas_label(struct canvas *canvas, struct box box, const char *label);
void canvas_text(struct canvas *canvas, double x, int baseline, const char *style, const char *text);
void canvas_rule(struct canvas *canvas, double x, int top, int bottom, const char *style);
/* A line of its own, cut to the width of the page. */
void canvas_line(struct canvas *canvas, const char *style, const char *text);

struct legend_entry {
	const char *style, *text;
};

/* A line with a title, a remark, and to the right a legend that ends with a NULL style. */
void canvas_heading(struct canvas *canvas, const char *title, const char *remark,
		    const struct legend_entry *legend);

int svg_timeline(struct canvas *canvas, const struct activity *activity);
void svg_flame_graph(struct canvas *canvas, const struct profile *profile, const struct export_job *job);
