#include "lib/analysis/headline.h"

#include <inttypes.h>
#include <stdarg.h>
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

/* No line comes near the limit: all its words are our own. */
static PRINTF_LIKE(2, 3) void append(char out[static HEADLINE_MAX], const char *format, ...)
{
	size_t length = strlen(out);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out + length, HEADLINE_MAX - length, format, arguments);
	va_end(arguments);
}

/* "2 gaps, 1 error, reload" */
static const char *flaws_text(const struct summary *summary, enum knowledge kind,
			      char out[static HEADLINE_MAX])
{
	const struct found_hole *holes = summary->coverage.holes;

	*out = '\0';
	if (kind == KNOWLEDGE_TRACE && summary->gap_count)
		append(out, "%zu gap%s", summary->gap_count, plural(summary->gap_count));
	if (kind == KNOWLEDGE_TRACE && summary->errors)
		append(out, ", %" PRIu64 " error%s", summary->errors, plural(summary->errors));
	for (size_t i = 0; i < summary->coverage.hole_count; i++)
		if (holes[i].kind == kind && (!i || !hole_is_like(&holes[i - 1], &holes[i])))
			append(out, "%s%s", *out ? ", " : "", hole_cause_name(holes[i].hole.cause));
	return out;
}

/* Switches and names go without saying where they last as long as all the rest. */
static bool goes_without_saying(const struct coverage *coverage, enum knowledge kind)
{
	struct time_span own = coverage->of[kind].common, all = coverage->of[KNOWLEDGE_NAMES].stated;

	if (kind != KNOWLEDGE_SWITCHES)
		return kind == KNOWLEDGE_NAMES;
	return own.from && own.from <= all.from + span_length(all) / 100 &&
	       (coverage->of[KNOWLEDGE_TRACE].asked || coverage->of[KNOWLEDGE_SAMPLES].asked);
}

const char *headline_trust(const struct summary *summary, char out[static HEADLINE_MAX])
{
	const struct recording *recording = summary->query->recording;
	const char *separator = " ";
	char flaws[HEADLINE_MAX];

	snprintf(out, HEADLINE_MAX, "%s:",
		 recording->damage_count        ? "damaged"
		 : summary_is_complete(summary) ? "complete"
						: "incomplete");
	for (enum knowledge kind = 0; kind < KNOWLEDGE_KINDS; kind++) {
		const struct extent *extent = &summary->coverage.of[kind];
		int64_t length = recording_reach(recording, extent->stated);

		if (!*flaws_text(summary, kind, flaws) &&
		    (!extent->asked || goes_without_saying(&summary->coverage, kind)))
			continue;
		append(out, "%s%s", separator, knowledge_name(kind));
		if (kind != KNOWLEDGE_NAMES)
			append(out, " %s",
			       extent->undated       ? "undated"
			       : extent->stated.from ? TEXT_DURATION(length)
						     : "none");
		if (*flaws)
			append(out, " (%s)", flaws);
		separator = ", ";
	}
	if (*separator == ' ')
		append(out, " it holds no records");
	return out;
}

const char *headline_holes(const struct recording *recording, const struct coverage *coverage, size_t *next,
			   char out[static HEADLINE_MAX])
{
	const struct found_hole *first = &coverage->holes[*next], *hole = first;
	struct time_span all = first->hole.span;
	bool one_cpu = true, one_process = true;
	size_t times = 1;
	uint64_t between = 0;

	for (; hole < coverage->holes + coverage->hole_count && hole_is_like(first, hole); hole++) {
		one_cpu = one_cpu && hole->cpu == first->cpu;
		one_process = one_process && hole->hole.pid == first->hole.pid;
		times += hole->hole.span.from > all.until;
		between += saturating_sub(hole->hole.span.from, all.until);
		span_widen(&all, hole->hole.span);
	}
	*next += (size_t)(hole - first);
	snprintf(out, HEADLINE_MAX, "missing: %s: %s (", knowledge_name(first->kind),
		 hole_cause_text(first->hole.cause));
	if (one_cpu && first->cpu >= 0)
		append(out, "on cpu%d, ", first->cpu);
	if (one_process && first->hole.pid)
		append(out, "of process %d, ", first->hole.pid);
	/* A wait without a stack is a hole of an instant. */
	if (times > 1 && first->hole.cause == HOLE_THINNED)
		append(out, "%zu times within ", times);
	else if (times > 1)
		append(out, "%zu times, %s in all, within ", times,
		       TEXT_DURATION((int64_t)(span_length(all) - between)));
	append(out, "%s)", span_length(all) > 1 ? SPAN_TEXT(recording, all) : "all");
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
