/* The crash as a snapshot's trigger. */
#include "common/base/parse.h"
#include "common/format/snapshot-name.h"
#include "lib/input/vmcore/kernel-log.h"
#include "lib/input/vmcore/recovery.h"

/* -1 if the kernel did not crash, or its symbols are missing. */
static int crashing_cpu(const struct kernel *kernel)
{
	int32_t cpu;

	if (vmcore_read(kernel->core, kernel_address(kernel, "panic_cpu"), &cpu, sizeof(cpu)) < 0)
		return -1;
	return cpu >= 0 && cpu < CPUS_MAX ? cpu : -1;
}

static void date_trigger(struct recovery *recovery, uint64_t logged_at)
{
	struct manifest *manifest = recovery_manifest(recovery);
	struct tsc_conversion *tsc = &manifest->tsc;
	uint64_t seconds;

	/* The log is on the perf clock only where that is the kernel's default. */
	manifest->trigger.time = tsc->mult && logged_at ? logged_at : recovery->ended_at;
	recovery->ended_at = MAX(recovery->ended_at, manifest->trigger.time);

	uint64_t wall_end = recovery->ended_at + recovery->recorder->description.facts.wall_offset;

	/* The clock may have been set since the recorder noted it, and the dump has only the second. */
	if (vmcore_number(recovery->kernel->core, "CRASHTIME", &seconds) >= 0 &&
	    wall_end / NSEC_PER_SEC != seconds)
		wall_end =
			seconds * NSEC_PER_SEC + (wall_end / NSEC_PER_SEC > seconds ? NSEC_PER_SEC - 1 : 0);
	manifest->trigger.wall_time = wall_end - (recovery->ended_at - manifest->trigger.time);
	if (tsc->mult)
		tsc->reference =
			(uint64_t)(((unsigned __int128)(manifest->trigger.time - tsc->zero) << tsc->shift) /
				   tsc->mult);
}

static bool recorder_knew(struct recovery *recovery, uint64_t suspended_at)
{
	const struct manifest *manifest = recovery_manifest(recovery);

	for (size_t i = 0; i < manifest->hole_count; i++)
		if (manifest->holes[i].cause == HOLE_SUSPEND && manifest->holes[i].until >= suspended_at)
			return true;
	return suspended_at < recovery->recorder->instance;
}

/* The kernel may crash in a suspend, or after it and before the recorder has run. Only its log tells then. */
static int add_unseen_suspend(struct recovery *recovery, const struct last_words *words)
{
	struct manifest *manifest = recovery_manifest(recovery);
	uint64_t crash = manifest->trigger.time,
		 from = saturating_sub(crash, words->time - words->suspended_at);
	int r = 0;

	if (!words->suspended_at || words->suspended_at > words->time || recorder_knew(recovery, from))
		return 0;
	/* Until the power goes, the CPU that stays is recorded as ever. */
	for (size_t i = 0; i < manifest->cpu_count && r >= 0; i++)
		if (words->woke_at || manifest->cpus[i].cpu != manifest->crash.cpu)
			r = manifest_add_hole(manifest,
					      (struct recorded_hole){from, TIME_NEVER, manifest->cpus[i].cpu,
								     KNOWLEDGE_OF_RINGS, HOLE_SUSPEND});
	if (r < 0 || !words->woke_at)
		return r;
	recovery->unpowered_at = from + (words->woke_at - words->suspended_at);
	if (manifest->suspend_count < SUSPENDS_MAX)
		manifest->suspends[manifest->suspend_count++] = (struct suspend){
			recovery->unpowered_at,
			saturating_sub(manifest->trigger.wall_time,
				       crash + recovery->recorder->description.facts.wall_offset)};
	return manifest_add_hole(manifest,
				 (struct recorded_hole){from, TIME_NEVER, HOLE_ALL_CPUS,
							KNOWLEDGE_BIT(KNOWLEDGE_NAMES), HOLE_SUSPEND});
}

int recovery_add_trigger(struct recovery *recovery)
{
	struct manifest *manifest = recovery_manifest(recovery);
	struct last_words words = {0};
	int cpu = crashing_cpu(recovery->kernel);
	uint64_t crash_time;
	char where[32] = "";

	/* In a dump of a kernel that was still running, an old oops explains nothing. */
	if (cpu >= 0 || vmcore_number(recovery->kernel->core, "CRASHTIME", &crash_time) >= 0)
		last_words_read(recovery->kernel->core, &words);
	date_trigger(recovery, words.time);
	manifest->crash.cpu_known = cpu >= 0;
	manifest->crash.cpu = MAX(cpu, 0);
	if (cpu >= 0)
		snprintf(where, sizeof(where), " on cpu%d", cpu);
	manifest->trigger.kind = strdup(KERNEL_CRASH);
	manifest->trigger.reason = strdup(KERNEL_CRASH);
	if (!manifest->trigger.kind || !manifest->trigger.reason ||
	    add_unseen_suspend(recovery, &words) < 0 ||
	    (*words.report && !(manifest->trigger.log = strdup(words.report))) ||
	    (*words.message && !(manifest->crash.message = strdup(words.message))))
		return -ENOMEM;
	return asprintf(&manifest->trigger.detail, "kernel crash%s", where) < 0 ? -ENOMEM : 0;
}
