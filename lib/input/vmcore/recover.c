/* `lookback recover`: the snapshot that a kernel crash left no time to write. */
#include <sysexits.h>

#include "client/cli.h"
#include "client/out-file.h"
#include "lib/input/vmcore/recovery.h"
#include "lib/model/shortage.h"
#include "lib/trace/pt/packets.h"

static bool has_rings(const struct found_recorder *recorder)
{
	for (size_t i = 0; i < recorder->ring_count; i++)
		if (recorder->rings[i].identity.role != MARK_STATE && recorder->rings[i].data_pages)
			return true;
	return false;
}

/*
 * The marks of a recorder that was killed stay in memory that is free, which only a search meets. Its journal
 * tells, because a BPF array has its address no longer than it lives.
 */
static bool was_running(const struct found_recorder *recorder, const struct kernel *kernel)
{
	return recorder->listed || recorder->journal || !recorder->description.facts.journal_id ||
	       vmcore_is_cut(kernel->core);
}

/* One with hardware trace has most to tell. Among equals, the one that has run longest is the system's. */
static bool is_better(const struct found_recorder *a, const struct found_recorder *b)
{
	bool a_traces = a->description.manifest.trace_format != TRACE_NONE;
	bool b_traces = b->description.manifest.trace_format != TRACE_NONE;

	if (a_traces != b_traces)
		return a_traces;
	return !a->journal != !b->journal ? a->journal != 0 : a->instance < b->instance;
}

static int explain_absence(const struct cli *cli, const struct kernel *kernel, const struct remains *remains,
			   const struct error *detour, struct error *error)
{
	if (remains->foreign_version)
		return error_set(
			error, -EPROTONOSUPPORT,
			"its rings have marks of version %u, and this program reads version %d: use the "
			"release of Lookback that recorded them",
			remains->foreign_version, RING_MARK_VERSION);
	if (cli->filter.by_pid && remains->count)
		return error_set(error, -ESRCH, "no lookbackd with pid %d was recording", cli->filter.pid);
	if (vmcore_is_cut(kernel->core))
		return error_set(
			error, -ENODATA,
			"the dump is cut off, and no rings of lookbackd can be found in what is left%s%s",
			*detour->text ? ": " : "", detour->text);
	if (*detour->text)
		return error_set(error, -ENOENT,
				 "%s, and a search of all memory found no lookbackd that was recording",
				 detour->text);
	return error_set(error, -ENOENT, "no lookbackd was recording the machine when it crashed");
}

static struct found_recorder *choose(const struct cli *cli, const struct kernel *kernel,
				     const struct remains *remains)
{
	struct found_recorder *best = NULL;

	for (struct found_recorder *found = remains->recorders; found < remains->recorders + remains->count;
	     found++) {
		struct found_recorder *other = found;

		if (!found->description.cache || !has_rings(found) || !was_running(found, kernel) ||
		    (cli->filter.by_pid && found->description.manifest.recorder.pid != cli->filter.pid))
			continue;
		if (!best || is_better(found, best)) {
			other = best;
			best = found;
		}
		if (other)
			cli_warn("%s: another lookbackd was recording too, which --pid %d chooses",
				 cli->argument, other->description.manifest.recorder.pid);
	}
	return best;
}

static void recovery_done(struct recovery *recovery)
{
	snapshot_parts_done(&recovery->parts);
	code_uses_done(&recovery->uses);
}

static int build(struct recovery *recovery, const struct error *detour)
{
	struct manifest *manifest = recovery_manifest(recovery);
	int r = vmcore_is_cut(recovery->kernel->core) ? manifest_warn(manifest, "the dump is cut off") : 0;

	if (r >= 0 && *detour->text)
		r = manifest_warn(manifest, "%s, so all memory was searched", detour->text);
	if (r < 0 || (r = recovery_add_cpus(recovery)) < 0 || (r = recovery_add_trigger(recovery)) < 0 ||
	    (r = recovery_add_traces(recovery)) < 0 || (r = recovery_add_journal(recovery)) < 0 ||
	    (r = recovery_add_kernel_code(recovery)) < 0)
		return r;
	return recovery_add_cached_code(recovery);
}

static int read_dump(const struct cli *cli, struct kernel *kernel, struct recovery *recovery,
		     struct error *error)
{
	CLEANUP(remains_done) struct remains remains = {0};
	struct error detour = {""};
	int r = remains_walk(kernel, &remains, &detour);

	if (r == -ENOMEM || (r < 0 && (r = remains_search(kernel, &remains)) == -ENOMEM))
		return error_set(error, r, "%m");

	struct found_recorder *recorder = choose(cli, kernel, &remains);

	if (!recorder)
		return explain_absence(cli, kernel, &remains, &detour, error);
	if ((r = pt_require_libipt(recorder->description.manifest.trace_format, error)) < 0)
		return r;
	recovery->kernel = kernel;
	recovery->recorder = recorder;
	recovery->cache = cli->cache ? cli->cache : recorder->description.cache;
	recovery->parts.manifest = recorder->description.manifest;
	recorder->description.manifest = (struct manifest){0};
	r = build(recovery, &detour);
	recovery->kernel = NULL;
	return r < 0 ? error_set(error, r, "%m") : 0;
}

static int recover(const struct cli *cli, struct recovery *recovery, struct error *error)
{
	CLEANUP(kernel_done) struct kernel kernel = {0};
	int r = kernel_open(cli->argument, cli->keep_free, &kernel, error);

	if (r >= 0)
		r = read_dump(cli, &kernel, recovery, error);
	/* Either makes it seem that the dump lacks what it has. */
	if (shortage_check(NULL) < 0)
		return error_set(error, -ENOMEM, "%m");
	if (kernel.core && vmcore_is_overinflated(kernel.core))
		return error_set(error, -EBADMSG, "it unpacks past the limit of %d times its size",
				 VMCORE_INFLATION_MAX);
	return r;
}

/* The others come of this machine, such as a lack of room or memory, or of this build. */
static bool is_the_dumps_fault(int code)
{
	return code == -EBADMSG || code == -ENOEXEC || code == -EFBIG || code == -ENODATA ||
	       code == -ENOENT || code == -ESRCH || code == -EINVAL;
}

static int failure_status(const struct cli *cli, bool lasting)
{
	return cli->tempfail && !lasting ? EX_TEMPFAIL : EXIT_FAILURE;
}

int command_recover(const struct cli *cli)
{
	CLEANUP(recovery_done) struct recovery recovery = {0};
	CLEANUP(out_file_done) struct out_file out = {0};
	const struct manifest *manifest = recovery_manifest(&recovery);
	struct error error;

	if (!cli->output)
		return cli_usage_error(cli, "recover needs -o");
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, "a snapshot is not written to a terminal");
	if (cli->cache && access(cli->cache, R_OK | X_OK) < 0)
		return cli_fail("--cache %s: %m", cli->cache);
	if (out_file_spare_input(cli->output, cli->argument, &error) < 0 ||
	    (cli->cache && out_file_spare_input(cli->output, cli->cache, &error) < 0))
		return cli_fail("%s", error.text);

	int r = recover(cli, &recovery, &error);

	if (r < 0) {
		cli_warn("%s: %s", cli->argument, error.text);
		return failure_status(cli, is_the_dumps_fault(r));
	}
	for (size_t i = 0; i < manifest->warning_count; i++)
		cli_warn("%s: warning: %s", cli->argument, manifest->warnings[i]);
	if (out_file_open(cli->output, &out, &error) < 0 ||
	    snapshot_write(&recovery.parts, out.fd, &error) < 0 || out_file_commit(&out, &error) < 0) {
		cli_warn("%s", error.text);
		return failure_status(cli, false);
	}
	return EXIT_SUCCESS;
}
