/* One picture without scripts: the trigger and the trust, a timeline, and a flame graph. */
#include "common/base/text.h"
#include "lib/analysis/headline.h"
#include "lib/export/export.h"
#include "lib/export/svg-canvas.h"

enum { FINDINGS_MAX = 4 };

static void choose_colours(struct canvas *canvas, const struct profile *profile)
{
	const struct profile_node *busiest[TASK_COLOURS] = {0};

	for (const struct profile_node *thread = profile->root.child; thread; thread = thread->sibling) {
		const struct profile_node *moving = streq(thread->name->text, "idle") ? NULL : thread;

		for (size_t i = 0; i < TASK_COLOURS && moving; i++) {
			const struct profile_node *held = busiest[i];

			if (held && held->total >= moving->total)
				continue;
			busiest[i] = moving;
			canvas->busiest[i] = moving->name;
			moving = held;
		}
	}
}

static void draw_remark(struct canvas *canvas, const char *style, const char *what, const char *text)
{
	char line[LABEL_MAX];

	snprintf(line, sizeof(line), "%s: %s", what, text);
	canvas_line(canvas, style, TEXT(line));
}

static void draw_findings(struct canvas *canvas, const char *what, char *const *texts, size_t count)
{
	for (size_t i = 0; i < MIN(count, (size_t)FINDINGS_MAX); i++)
		draw_remark(canvas, "bad", what, texts[i]);
	if (count > FINDINGS_MAX)
		draw_remark(canvas, "bad", what, "more, which `lookback check` lists");
}

/* The picture travels without its command line. */
static void draw_query(struct canvas *canvas, const struct query *query)
{
	char text[LABEL_MAX / 2];

	if (!query_is_all(query))
		draw_remark(canvas, "dim", "shown only", query_describe(query, text, sizeof(text)));
}

static void draw_header(struct canvas *canvas, const struct activity *activity)
{
	const struct summary *summary = &activity->timeline.summary;
	const struct recording *recording = summary->query->recording;
	const struct manifest *manifest = &activity->manifest;
	char text[HEADLINE_MAX];

	canvas_line(canvas, "title", headline_trigger(manifest, text));
	canvas_line(canvas, summary_is_complete(summary) ? "good" : "bad", headline_trust(summary, text));
	for (enum scope_line line = 0; line < SCOPE_LINES; line++)
		if (headline_scope(manifest, line, text))
			canvas_line(canvas, "dim", text);
	draw_query(canvas, summary->query);
	for (size_t next = 0; next < summary->coverage.hole_count;)
		canvas_line(canvas, "bad", headline_holes(recording, &summary->coverage, &next, text));
	/* The notes name files, and the verdict above has said that there is damage. */
	if (!query_chooses_tasks(summary->query))
		draw_findings(canvas, "damage", recording->damage, recording->damage_count);
	draw_findings(canvas, "warning", manifest->warnings, manifest->warning_count);
}

/* The height comes first in the file and is known last, so the picture is drawn in memory. */
static int draw(const struct activity *activity, const struct profile *profile, FILE *out)
{
	CLEANUP(freep) char *body = NULL;
	size_t size = 0;
	struct canvas canvas = {.out = open_memstream(&body, &size), .y = MARGIN - 4};

	if (!canvas.out)
		return -ENOMEM;
	choose_colours(&canvas, profile);
	canvas_style_sheet(canvas.out);
	draw_header(&canvas, activity);

	bool failed = svg_timeline(&canvas, activity) < 0;

	svg_flame_graph(&canvas, profile, activity->job);
	fputs("</svg>\n", canvas.out);
	failed |= ferror(canvas.out);

	int height = canvas.y + MARGIN;

	if (fclose(canvas.out) != 0 || failed || !body)
		return -ENOMEM;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d "
		"%d\">\n"
		"<path d=\"M0 0H%dV%dH0Z\" fill=\"#fff\"/>\n",
		PAGE_WIDTH, height, PAGE_WIDTH, height, PAGE_WIDTH, height);
	return fwrite(body, 1, size, out) < size ? negative_errno() : 0;
}

int export_svg(const struct export_job *job, FILE *out)
{
	CLEANUP(profile_done) struct profile profile = {0};
	CLEANUP(activity_done) struct activity activity = {0};
	int r = activity_collect(job, &profile.names, &activity);

	if (r >= 0 && export_is_sampled(job))
		r = profile_of_samples(job->reader, job->query, &profile);
	else if (r >= 0)
		r = profile_of_trace(job->reader, job->query, &profile, job->error);
	return r < 0 ? r : draw(&activity, &profile, out);
}
