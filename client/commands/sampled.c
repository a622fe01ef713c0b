#include "client/commands/sampled.h"

#include <inttypes.h>

#include "client/commands/call-view.h"
#include "client/commands/coverage-view.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/busy.h"
#include "lib/model/sample-weight.h"

const char *sampled_time_text(char out[static 40], const struct reading *reading, uint64_t weight)
{
	if (weight && reading->recording->sample_unit == UNIT_NANOSECONDS)
		snprintf(out, 40, "%s%s", sample_times_are_lower_bounds(reading->recording) ? ">=" : "~",
			 TEXT_DURATION((int64_t)weight));
	else
		snprintf(out, 40, "%s", weight ? "?" : "-");
	return out;
}

json_t *sampled_thread_json(const struct name *thread)
{
	return json_pack("{s:s%, s:o*}", "comm", thread->text, names_comm_length(thread), "recorder",
			 thread->is_recorder ? json_true() : NULL);
}

json_t *sampled_time_json(const struct reading *reading, uint64_t weight)
{
	return reading->recording->sample_unit == UNIT_NANOSECONDS ? json_integer((json_int_t)weight)
								   : json_null();
}

void sampled_print_heading(const struct reading *reading, const struct profile *profile)
{
	static const char *const measures[] = {[UNIT_EVENTS] = "shares of an event that is no clock",
					       [UNIT_CYCLES] = "shares of cycles, whose time is not known",
					       [UNIT_NANOSECONDS] = "CPU time only"};
	const struct manifest *manifest = &reading->recording->manifest;
	uint64_t count = profile->root.samples;
	const char *window = SHARES_SPAN(&reading->query);
	char rate[32] = "";

	if (sampler_is_clock(manifest) && manifest->recorder.sample_frequency)
		snprintf(rate, sizeof(rate), " at %" PRIu32 " Hz", manifest->recorder.sample_frequency);
	if (count)
		terminal_line("%sestimates from %" PRIu64 " busy sample%s%s, %s: %s, and no single calls%s",
			      terminal_style(STYLE_WARNING), count, plural(count), rate, window,
			      measures[reading->recording->sample_unit], terminal_style(STYLE_PLAIN));
	else
		terminal_line("no busy samples%s; sampled: %s", call_view_filter_note(reading), window);
	coverage_view_print_shares(reading);
}
