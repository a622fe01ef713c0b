#include "client/views/sampled.h"

#include <inttypes.h>

#include "client/output.h"
#include "client/terminal.h"
#include "client/views/call-view.h"
#include "common/text.h"

int sampled_profile(const struct view *view, struct profile *profile)
{
	int r = profile_add_samples(profile, view);

	return r < 0 ? r : profile_finish(profile);
}

static int64_t estimate(const struct view *view, uint64_t samples)
{
	uint32_t frequency = view->recording->manifest.recorder.sample_frequency;

	return frequency ? (int64_t)(samples * NSEC_PER_SEC / frequency) : -1;
}

const char *sampled_time_text(char out[static 40], const struct view *view, uint64_t samples)
{
	int64_t time = estimate(view, samples);

	if (time > 0)
		snprintf(out, 40, "~%s", TEXT_DURATION(time));
	else
		snprintf(out, 40, "%s", samples ? "?" : "-");
	return out;
}

json_t *sampled_time_json(const struct view *view, uint64_t samples)
{
	return estimate(view, samples) < 0 ? json_null() : json_integer(estimate(view, samples));
}

void sampled_print_heading(const struct view *view, const struct profile *profile)
{
	uint32_t frequency = view->recording->manifest.recorder.sample_frequency;
	uint64_t count = profile->root.total;
	char rate[32] = "";

	if (frequency)
		snprintf(rate, sizeof(rate), " at %" PRIu32 " Hz", frequency);
	if (count)
		terminal_line("%sestimates from %" PRIu64
			      " busy sample%s%s: CPU time only, and no single calls%s",
			      terminal_style(STYLE_WARNING), count, plural(count), rate,
			      terminal_style(STYLE_PLAIN));
	else
		terminal_line("no busy samples%s", call_view_filter_note(view));
}
