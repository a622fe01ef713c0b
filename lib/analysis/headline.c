#include "lib/analysis/headline.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/text.h"

const char *wall_time_text(char out[static 64], const char *separator, const char *zone, uint64_t time)
{
	time_t seconds = (time_t)(time / NSEC_PER_SEC);
	struct tm parts = {0};
	char date[16], clock[16];

	gmtime_r(&seconds, &parts);
	strftime(date, sizeof(date), "%Y-%m-%d", &parts);
	strftime(clock, sizeof(clock), "%H:%M:%S", &parts);
	snprintf(out, 64, "%s%s%s.%03u%s", date, separator, clock,
		 (unsigned)(time % NSEC_PER_SEC / NSEC_PER_MSEC), zone);
	return out;
}

const char *headline_trigger(const struct manifest *manifest, char out[static HEADLINE_MAX])
{
	const char *detail = manifest->trigger.detail;
	char time[64];

	snprintf(out, HEADLINE_MAX, "%s %s  %s  %s", TEXT(manifest->host ?: "?"),
		 wall_time_text(time, " ", " UTC", manifest->trigger.wall_time),
		 TEXT((detail && *detail ? detail : manifest->trigger.reason) ?: "?"),
		 TEXT(manifest->recorder.source ?: "?"));
	return out;
}

const char *headline_trust(const struct summary *summary, char out[static HEADLINE_MAX])
{
	const struct query *query = summary->query;
	int64_t traced = recording_reach(query->recording, summary_common_window(summary, STREAM_TRACE));
	int64_t sampled = recording_reach(query->recording, summary_common_window(summary, STREAM_SAMPLES));
	bool damaged = query->recording->damage_count;
	char gaps[48], errors[48] = "", trace[96] = "", samples[96] = "";

	if (summary->gap_count)
		snprintf(gaps, sizeof(gaps), "%zu gap%s", summary->gap_count, plural(summary->gap_count));
	else
		snprintf(gaps, sizeof(gaps), "%s", damaged ? "what is intact follows" : "no gaps");
	if (summary->errors)
		snprintf(errors, sizeof(errors), " (%" PRIu64 " error%s)", summary->errors,
			 plural(summary->errors));
	if (traced)
		snprintf(trace, sizeof(trace), "; %severy CPU covered for the last %s",
			 summary->gap_count ? "otherwise " : "", TEXT_DURATION(traced));
	else if (recording_has_trace(query->recording))
		snprintf(trace, sizeof(trace), "; not every CPU's trace covers the trigger");
	if (sampled)
		snprintf(samples, sizeof(samples), "%s sampled for the last %s", traced ? "," : "; every CPU",
			 TEXT_DURATION(sampled));
	snprintf(out, HEADLINE_MAX, "%s: %s%s%s%s",
		 damaged              ? "damaged"
		 : summary->gap_count ? "incomplete"
				      : "complete",
		 gaps, errors, trace, samples);
	return out;
}

bool headline_scope(const struct manifest *manifest, enum scope_line line, char out[static HEADLINE_MAX])
{
	*out = '\0';
	if (line == SCOPE_SOURCE && manifest->trace_format == TRACE_NONE && manifest->recorder.why)
		snprintf(out, HEADLINE_MAX, "no hardware trace: %s", TEXT(manifest->recorder.why));
	if (line == SCOPE_MODE && manifest->recorder.kernel != manifest->recorder.user)
		snprintf(out, HEADLINE_MAX, "recorded only: %s code",
			 manifest->recorder.kernel ? "kernel" : "user");
	if (line == SCOPE_TASKS && manifest->recorder.scope)
		snprintf(out, HEADLINE_MAX, "recorded only: %s", TEXT(manifest->recorder.scope));
	if (line == SCOPE_ADDRESSES && manifest->recorder.filter && *manifest->recorder.filter)
		snprintf(out, HEADLINE_MAX, "traced only: %s", TEXT(manifest->recorder.filter));
	return *out;
}
