#include "lib/model/gap.h"

static const struct {
	const char *name, *text;
} causes[] = {
	[GAP_NONE] = {"none", "no gap"},
	[GAP_OVERFLOW] = {"overflow", "the CPU dropped trace packets"},
	[GAP_PAUSED] = {"paused", "tracing was paused"},
	[GAP_STOPPED] = {"stopped", "an earlier event stopped the trace"},
	[GAP_LOST_TRACE] = {"lost-trace", "part of the trace was not saved"},
	[GAP_UNFROZEN] = {"unfrozen", "the CPU did not stop, so the end of its trace is unknown"},
	[GAP_NO_SYNC] = {"no-sync", "the trace has no point to start decoding from"},
	[GAP_NO_FLOW] = {"no-flow", "the trace holds only status packets"},
	[GAP_UNDATED] = {"undated", "the code changed, and the trace has no time to choose a version by"},
	[GAP_BEFORE_JOURNAL] = {"before-journal", "the trace is older than what is known about the code"},
	[GAP_UNKNOWN_TASK] = {"unknown-task", "it is not known which task ran"},
	[GAP_LOST_RECORDS] = {"lost-records", "the recorder missed changes to the code"},
	[GAP_UNMAPPED] = {"unmapped", "no code is known to have been mapped there"},
	[GAP_NO_CODE] = {"no-code", "the code is not in the file"},
	[GAP_CODE_CHANGED] = {"code-changed", "the saved code is not what ran"},
	[GAP_UNKNOWN_INSTRUCTION] = {"unknown-instruction",
				     "the code has an instruction that lookback does not know"},
	[GAP_GUEST] = {"guest", "a virtual machine's guest ran"},
	[GAP_KVM] = {"kvm", "KVM stopped the trace, so that this CPU could run virtual machines"},
	[GAP_TRIMMED] = {"trimmed", "this was left out when the file was trimmed"},
	[GAP_DAMAGED] = {"damaged", "the file is damaged"},
	[GAP_BAD_PACKET] = {"bad-packet", "the trace is malformed"},
	[GAP_UNKNOWN_PACKET] = {"unknown-packet", "the trace has a packet that lookback does not know"},
	[GAP_MISMATCH] = {"mismatch", "the trace and the code disagree"},
};

const char *gap_cause_name(enum gap_cause cause)
{
	return causes[cause].name;
}

const char *gap_describe(const struct gap *gap, char *out, size_t size)
{
	const struct mapping *mapping = gap->mapping;
	const char *text = causes[gap->cause].text;

	if (!mapping) {
		snprintf(out, size, "%s", text);
		return out;
	}

	enum code_status status = mapping->code ? mapping->code->status : CODE_NOT_COPIED;
	const char *name = mapping->map->name[0] ? mapping->map->name : "anonymous memory";

	if (gap->cause == GAP_NO_CODE && status != CODE_COPIED)
		snprintf(out, size, "the code of %s is not in the file: %s", name, code_status_text(status));
	else
		snprintf(out, size, "%s, in %s", text, name);
	return out;
}
