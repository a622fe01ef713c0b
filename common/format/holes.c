#include "common/format/holes.h"

static const struct {
	const char *name, *text;
} causes[HOLE_CAUSES] = {
	[HOLE_UNKNOWN] = {"unknown", "the file does not say why"},
	[HOLE_START] = {"start", "recording had not begun"},
	[HOLE_LAPPED] = {"lapped", "the ring was overwritten"},
	[HOLE_SIZE] = {"size", "the snapshot was cut to size"},
	[HOLE_TRIMMED] = {"trimmed", "`lookback trim` left it out"},
	[HOLE_RELOAD] = {"reload", "a reload restarted the rings"},
	[HOLE_PAUSED] = {"paused", "the recorder was paused"},
	[HOLE_PMU_BUSY] = {"pmu-busy", "another program had the trace's PMU"},
	[HOLE_HOTPLUG] = {"hotplug", "a CPU went offline or came online"},
	[HOLE_SUSPEND] = {"suspend", "the machine was suspended"},
	[HOLE_CGROUP] = {"cgroup", "the cgroup was new, and not recorded yet"},
	[HOLE_TICKLESS] = {"tickless", "a nohz_full CPU is not sampled unless CPUs= names it"},
	[HOLE_LOST] = {"lost", "records were dropped"},
	[HOLE_DAMAGED] = {"damaged", "the file or the dump lacks the records"},
	[HOLE_JOURNAL] = {"journal", "the journal does not reach back so far"},
	[HOLE_JOURNAL_FULL] = {"journal-full", "the process took too much of the journal"},
	[HOLE_NAMESPACE] = {"pid-namespace", "tasks outside the recorder's PID namespace have no id"},
	[HOLE_THINNED] = {"thinned", "they came faster than WaitFrequency=, so only some were taken"},
	[HOLE_THROTTLED] = {"throttled", "the kernel throttled the sampler"},
	[HOLE_MULTIPLEXED] = {"multiplexed", "other users of the PMU had the counter"},
	[HOLE_NO_CODE] = {"no-code", "some stacks are in code that the file lacks"},
	[HOLE_STOPPED] = {"stopped", "another event had stopped the trace"},
};

const char *knowledge_name(enum knowledge kind)
{
	static const char *const names[KNOWLEDGE_KINDS] = {"trace", "samples", "switches", "waits", "names"};

	return names[kind];
}

const char *hole_cause_name(enum hole_cause cause)
{
	return causes[cause].name;
}

const char *hole_cause_text(enum hole_cause cause)
{
	return causes[cause].text;
}

enum hole_cause hole_cause_of(const char *name)
{
	for (enum hole_cause cause = 0; cause < HOLE_CAUSES; cause++)
		if (streq(name, causes[cause].name))
			return cause;
	return HOLE_UNKNOWN;
}
