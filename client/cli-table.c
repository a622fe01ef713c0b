#include "client/cli-table.h"

#include "common/base/disk-space.h"
#include "lib/export/export.h"

enum { THREADS_MAX = 1024 };

static const char *set_branches(struct cli *cli, const char *value UNUSED)
{
	cli->listing = LISTING_BRANCHES;
	return NULL;
}

static const char *set_instructions(struct cli *cli, const char *value UNUSED)
{
	cli->listing = LISTING_INSTRUCTIONS;
	return NULL;
}

static const char *set_samples(struct cli *cli, const char *value UNUSED)
{
	cli->listing = LISTING_SAMPLES;
	return NULL;
}

static const char *set_packets(struct cli *cli, const char *value UNUSED)
{
	cli->listing = LISTING_PACKETS;
	return NULL;
}

static const char *set_by_time(struct cli *cli, const char *value UNUSED)
{
	cli->by_time = true;
	return NULL;
}

static const char *set_cpu(struct cli *cli, const char *value)
{
	cli->filter.by_cpu = true;
	return *value && parse_cpu_list(value, &cli->filter.cpus) >= 0 ? NULL
								       : "a list of CPUs such as 0-3,8";
}

static const char *set_pid(struct cli *cli, const char *value)
{
	struct filter *filter = &cli->filter;

	do {
		size_t length = strcspn(value, ",");
		char digits[32];
		uint64_t pid;

		snprintf(digits, sizeof(digits), "%.*s", length < sizeof(digits) ? (int)length : 0, value);
		if (parse_u64(digits, &pid) < 0 || pid > INT32_MAX)
			return "a process or thread id, or a list such as 12,34";
		if (filter->pid_count == PIDS_MAX)
			return "at most 1024 ids";
		filter->pids[filter->pid_count++] = (int32_t)pid;
		value += length;
	} while (*value++);
	return NULL;
}

static const char *set_comm(struct cli *cli, const char *value)
{
	cli->filter.comms = value;
	return NULL;
}

/* An empty item would stand for the root, or be the start of every id. */
static bool has_no_empty_item(const char *list)
{
	return *list && *list != ',' && !strstr(list, ",,") && list[strlen(list) - 1] != ',';
}

static const char *set_cgroup(struct cli *cli, const char *value)
{
	cli->filter.cgroups = value;
	return has_no_empty_item(value) ? NULL : "a list of paths such as /system.slice";
}

static const char *set_unit(struct cli *cli, const char *value)
{
	cli->filter.units = value;
	return has_no_empty_item(value) ? NULL : "a list of units such as nginx,backup.scope";
}

static const char *set_container(struct cli *cli, const char *value)
{
	cli->filter.containers = value;
	return has_no_empty_item(value) ? NULL : "a list of containers' ids";
}

static const char *set_last(struct cli *cli, const char *value)
{
	cli->filter.by_time = true;
	return parse_duration(value, &cli->filter.last) >= 0 ? NULL : "a time such as 200us, 5ms or 2s";
}

static const char *set_count(unsigned *count, const char *value)
{
	uint64_t number;

	if (parse_u64(value, &number) < 0 || number < 1 || number > INT32_MAX)
		return "a number from 1 up";
	*count = (unsigned)number;
	return NULL;
}

static const char *set_call(struct cli *cli, const char *value)
{
	if (cli->other_call.text)
		return "at most two calls";
	return call_name_parse(value, cli->call.text ? &cli->other_call : &cli->call) >= 0
		       ? NULL
		       : "a call such as read@3, read@slowest, read@median or read@last";
}

static const char *set_list(struct cli *cli, const char *value UNUSED)
{
	cli->lists_calls = true;
	return NULL;
}

static const char *set_min(struct cli *cli, const char *value)
{
	return parse_duration(value, &cli->min_duration) >= 0 ? NULL : "a time such as 10us or 1ms";
}

static const char *set_user(struct cli *cli, const char *value UNUSED)
{
	cli->only_user = true;
	return NULL;
}

static const char *set_kernel(struct cli *cli, const char *value UNUSED)
{
	cli->only_kernel = true;
	return NULL;
}

static const char *set_depth(struct cli *cli, const char *value)
{
	return set_count(&cli->depth, value);
}

static const char *set_top(struct cli *cli, const char *value)
{
	return set_count(&cli->top, value);
}

static const char *set_syscalls(struct cli *cli, const char *value UNUSED)
{
	cli->syscalls = true;
	return NULL;
}

static const char *set_waits(struct cli *cli, const char *value UNUSED)
{
	cli->waits = true;
	return NULL;
}

static const char *set_recorder(struct cli *cli, const char *value UNUSED)
{
	cli->recorder = true;
	return NULL;
}

static const char *parse_instant(const char *value, int64_t *instant)
{
	uint64_t distance;

	if (parse_duration(value + (*value == '-' || *value == '+'), &distance) < 0 || distance > INT64_MAX)
		return "a time from the trigger, such as -5ms or 0";
	*instant = *value == '-' ? -(int64_t)distance : (int64_t)distance;
	return NULL;
}

static const char *set_from(struct cli *cli, const char *value)
{
	cli->filter.has_from = true;
	return parse_instant(value, &cli->filter.from);
}

static const char *set_until(struct cli *cli, const char *value)
{
	cli->filter.has_until = true;
	return parse_instant(value, &cli->filter.until);
}

static const char *set_pt(struct cli *cli, const char *value)
{
	cli->import.trace = value;
	return *value ? NULL : "a path";
}

static const char *set_cpu_model(struct cli *cli, const char *value)
{
	cli->import.cpu_model = value;
	return NULL;
}

static const char *set_tsc_mhz(struct cli *cli, const char *value)
{
	return set_count(&cli->import.tsc_mhz, value);
}

static const char *add_code(struct cli *cli, const char *value, bool raw)
{
	if (cli->import.code_count == IMPORT_CODE_MAX)
		return "at most 256 files, --elf and --raw together";
	cli->import.code[cli->import.code_count++] = (struct import_code){value, raw};
	return *value ? NULL : "a path";
}

static const char *set_elf(struct cli *cli, const char *value)
{
	return add_code(cli, value, false);
}

static const char *set_raw(struct cli *cli, const char *value)
{
	return add_code(cli, value, true);
}

static const char *set_cache(struct cli *cli, const char *value)
{
	cli->cache = value;
	return *value ? NULL : "a folder";
}

static const char *set_reason(struct cli *cli, const char *value)
{
	cli->reason = value;
	return NULL;
}

static const char *set_keep_free(struct cli *cli, const char *value)
{
	cli->keep_free = KEEP_FREE_AUTO;
	return streq(value, "auto") || parse_size(value, &cli->keep_free) >= 0 ? NULL
									       : "a size such as 1G, or auto";
}

static const char *set_tempfail(struct cli *cli, const char *value UNUSED)
{
	cli->tempfail = true;
	return NULL;
}

static const char *set_size(struct cli *cli, const char *value)
{
	return parse_size(value, &cli->size) >= 0 && cli->size ? NULL : "a size such as 256K or 1M";
}

static const char *set_format(struct cli *cli, const char *value)
{
	cli->format = export_format_find(value);
	return cli->format ? NULL : EXPORT_FORMATS;
}

static const char *set_output(struct cli *cli, const char *value)
{
	cli->output = value;
	return *value ? NULL : "a path, or - for standard output";
}

static const char *set_json(struct cli *cli, const char *value UNUSED)
{
	cli->json = true;
	return NULL;
}

static const char *set_no_pager(struct cli *cli, const char *value UNUSED)
{
	cli->no_pager = true;
	return NULL;
}

static const char *set_symfs(struct cli *cli, const char *value)
{
	cli->symfs = value;
	return *value ? NULL : "a folder";
}

static const char *set_source(struct cli *cli, const char *value)
{
	cli->source = value;
	return *value ? NULL : "a folder";
}

static const char *set_core(struct cli *cli, const char *value)
{
	cli->core = value;
	return *value ? NULL : "a path";
}

static const char *set_inlined(struct cli *cli, const char *value UNUSED)
{
	cli->inlined = true;
	return NULL;
}

static const char *set_decoder(struct cli *cli, const char *value)
{
	cli->decoder = streq(value, "libipt") ? DECODER_LIBIPT : DECODER_NATIVE;
	return streq(value, "libipt") || streq(value, "native") ? NULL : "native or libipt";
}

static const char *set_threads(struct cli *cli, const char *value)
{
	uint64_t threads;

	if (parse_u64(value, &threads) < 0 || threads < 1 || threads > THREADS_MAX)
		return "a number from 1 to 1024";
	cli->threads = (unsigned)threads;
	return NULL;
}

static const char *set_socket(struct cli *cli, const char *value)
{
	cli->socket = value;
	return *value ? NULL : "a path";
}

static const char *set_host(struct cli *cli, const char *value)
{
	cli->remote.hosts = value;
	return *value ? NULL : "a list such as db1,db2:7457";
}

static const char *set_cert(struct cli *cli, const char *value)
{
	cli->remote.certificate = value;
	return *value ? NULL : "a path";
}

static const char *set_key(struct cli *cli, const char *value)
{
	cli->remote.key = value;
	return *value ? NULL : "a path";
}

static const char *set_ca(struct cli *cli, const char *value)
{
	cli->remote.ca = value;
	return *value ? NULL : "a path";
}

static const char *set_span(uint64_t *span, const char *value)
{
	return parse_duration(value, span) >= 0 && *span ? NULL : "a time above 0, such as 30s or 5min";
}

static const char *set_timeout(struct cli *cli, const char *value)
{
	return set_span(&cli->remote.timeout, value);
}

static const char *set_for(struct cli *cli, const char *value)
{
	return set_span(&cli->pause_for, value);
}

const struct flag cli_flags[FLAG_COUNT] = {
	[FLAG_BRANCHES] = {"branches", NULL, "list taken branches and interrupts", set_branches, 0},
	[FLAG_INSTRUCTIONS] = {"instructions", NULL, "list executed instructions", set_instructions, 0},
	[FLAG_SAMPLES] = {"samples", NULL, "the sampled call chains, in place of the trace", set_samples, 0},
	[FLAG_PACKETS] = {"packets", NULL, "list the trace's raw packets", set_packets, 0},
	[FLAG_BY_TIME] = {"by-time", NULL, "merge the CPUs; ~ marks a line whose place is not known",
			  set_by_time, 0},
	[FLAG_SYSCALLS] = {"syscalls", NULL, "system calls, in place of functions", set_syscalls, 0},
	[FLAG_WAITS] = {"waits", NULL, "where tasks slept, the longest first", set_waits, 0},
	[FLAG_CPU] = {"cpu", "LIST", "only these CPUs, such as 0-3,8", set_cpu, 0},
	[FLAG_PID] = {"pid", "LIST", "only these processes or threads, such as 12,34", set_pid, 0},
	[FLAG_COMM] = {"comm", "LIST", "only threads with these names", set_comm, 0},
	[FLAG_CGROUP] = {"cgroup", "LIST", "only tasks in these cgroups, or below them", set_cgroup, 0},
	[FLAG_UNIT] = {"unit", "LIST", "only tasks of these systemd units", set_unit, 0},
	[FLAG_CONTAINER] = {"container", "LIST", "only tasks in these containers, by the start of the id",
			    set_container, 0},
	[FLAG_LAST] = {"last", "TIME", "only from TIME before the trigger, such as 200us", set_last, 0},
	[FLAG_CALL] = {"call", "F@N", "only this call of F: N from 1, slowest, median or last", set_call, 0},
	[FLAG_LIST] = {"list", NULL, "each call of FUNCTION, with its name for --call", set_list, 0},
	[FLAG_MIN] = {"min", "TIME", "only calls that took at least this long", set_min, 0},
	[FLAG_USER] = {"user", NULL, "only calls of user code", set_user, 0},
	[FLAG_KERNEL] = {"kernel", NULL, "only calls of the kernel's code", set_kernel, 0},
	[FLAG_DEPTH] = {"depth", "N", "only the outermost N levels of calls", set_depth, 0},
	[FLAG_TOP] = {"top", "N", "only the first N rows (default: a screenful on a terminal)", set_top, 0},
	[FLAG_INLINED] = {"inlined", NULL, "show inlined functions as calls too", set_inlined, 0},
	[FLAG_CORE] = {"core", "CORE", "the crash's core dump, for the data of the last moment", set_core, 0},
	[FLAG_RECORDER] = {"recorder", NULL, "keep the recorder's own work after the trigger", set_recorder,
			   0},
	[FLAG_FROM] = {"from", "TIME", "only from this time on; -5ms is 5 ms before the trigger", set_from,
		       0},
	[FLAG_UNTIL] = {"until", "TIME", "only up to this time, such as -2ms", set_until, 0},
	[FLAG_PT] = {"pt", "RAW", "the file of Intel PT packets", set_pt, 0},
	[FLAG_CPU_MODEL] = {"cpu-model", "F/M/S", "the CPU that wrote them, such as 6/85/7", set_cpu_model,
			    0},
	[FLAG_TSC_MHZ] = {"tsc-mhz", "N", "the rate of its TSC; else a tick counts as 1 ns", set_tsc_mhz, 0},
	[FLAG_ELF] = {"elf", "FILE[@BASE]", "a program or library that ran; may be repeated", set_elf, 0},
	[FLAG_RAW] = {"raw", "FILE@ADDRESS", "bare code that ran; may be repeated", set_raw, 0},
	[FLAG_CACHE] = {"cache", "DIR", "the code cache, if it is not where the recorder had it", set_cache,
			0},
	[FLAG_KEEP_FREE] = {"keep-free", "BYTES", "the room that a copy of the dump must leave, or auto",
			    set_keep_free, 0},
	[FLAG_TEMPFAIL] = {"tempfail", NULL, "exit with 75 if a later try may succeed", set_tempfail, 0},
	[FLAG_REASON] = {"reason", "TEXT", "why; goes into the file and its name", set_reason, 0},
	[FLAG_SIZE] = {"size", "BYTES", "keep at most this much of each ring of a CPU", set_size, 0},
	[FLAG_FOR] = {"for", "TIME", "resume by itself after this time, such as 10min", set_for, 0},
	[FLAG_FORMAT] = {"format", "NAME", EXPORT_FORMATS, set_format, 0},
	[FLAG_OUTPUT] = {"output", "FILE", "write here; - is standard output", set_output, 'o'},
	[FLAG_JSON] = {"json", NULL, "print JSON", set_json, 0},
	[FLAG_NO_PAGER] = {"no-pager", NULL, "do not send the output through a pager", set_no_pager, 0},
	[FLAG_SYMFS] = {"symfs", "DIR", "look for debug files and perf's binaries here first", set_symfs, 0},
	[FLAG_SOURCE] = {"source", "DIR", "the sources that were compiled are in this folder", set_source, 0},
	[FLAG_DECODER] = {"decoder", "NAME", "native (the default), or libipt as a reference", set_decoder,
			  0},
	[FLAG_THREADS] = {"threads", "N", "decode on N threads (default: one for each CPU)", set_threads, 0},
	[FLAG_SOCKET] = {"socket", "PATH", "the daemon's socket (" DEFAULT_SOCKET ")", set_socket, 0},
	[FLAG_HOST] = {"host", "LIST", "ask these gateways, each HOST or HOST:PORT, all at once", set_host,
		       0},
	[FLAG_CERT] = {"cert", "FILE", "with --host: your certificate (client.crt)", set_cert, 0},
	[FLAG_KEY] = {"key", "FILE", "with --host: its key (client.key)", set_key, 0},
	[FLAG_CA] = {"ca", "FILE", "with --host: who vouches for the gateways (ca.crt)", set_ca, 0},
	[FLAG_TIMEOUT] = {"timeout", "TIME", "with --host: give up on a host after this time (5min)",
			  set_timeout, 0},
	[FLAG_HELP] = {"help", NULL, "print this help", NULL, 'h'},
	[FLAG_VERSION] = {"version", NULL, "print the version", NULL, 0},
};

#define CONTROL_FLAGS (FLAG_BIT(FLAG_SOCKET) | FLAG_BIT(FLAG_JSON))
#define READING_FLAGS                                                                                        \
	(CONTROL_FLAGS | FLAG_BIT(FLAG_CPU) | FLAG_BIT(FLAG_DECODER) | FLAG_BIT(FLAG_THREADS) |              \
	 FLAG_BIT(FLAG_NO_PAGER))
#define TIME_FLAGS (FLAG_BIT(FLAG_LAST) | FLAG_BIT(FLAG_FROM) | FLAG_BIT(FLAG_UNTIL))
#define FILTER_FLAGS                                                                                         \
	(TIME_FLAGS | FLAG_BIT(FLAG_PID) | FLAG_BIT(FLAG_COMM) | FLAG_BIT(FLAG_CGROUP) |                     \
	 FLAG_BIT(FLAG_UNIT) | FLAG_BIT(FLAG_CONTAINER))
#define CALL_FLAGS (FLAG_BIT(FLAG_CALL) | FLAG_BIT(FLAG_SYSCALLS) | FLAG_BIT(FLAG_RECORDER))
#define PATH_FLAGS                                                                                           \
	(READING_FLAGS | FILTER_FLAGS | CALL_FLAGS | FLAG_BIT(FLAG_SYMFS) | FLAG_BIT(FLAG_SOURCE) |          \
	 FLAG_BIT(FLAG_INLINED) | FLAG_BIT(FLAG_TOP))
#define LISTING_FLAGS                                                                                        \
	(FLAG_BIT(FLAG_BRANCHES) | FLAG_BIT(FLAG_INSTRUCTIONS) | FLAG_BIT(FLAG_SAMPLES) |                    \
	 FLAG_BIT(FLAG_PACKETS))

#define NEWEST_FILE "Without FILE it reads the store's newest snapshot."

const struct command cli_commands[] = {
	{
		.name = "status",
		.summary = "what the daemon records",
		.description = "Prints what the daemon records. Exits 0 once it is recording.",
		.flags = CONTROL_FLAGS | REMOTE_FLAGS,
		.run = command_status,
	},
	{
		.name = "snapshot",
		.summary = "save what the daemon holds now",
		.description =
			"Takes a snapshot, waits for it, and prints the finished file's path. With --host,\n"
			"fetches and verifies each host's file, into the current folder or where -o says.",
		.flags = CONTROL_FLAGS | REMOTE_FLAGS | FLAG_BIT(FLAG_REASON) | FLAG_BIT(FLAG_SIZE) |
			 FLAG_BIT(FLAG_OUTPUT),
		.run = command_snapshot,
	},
	{
		.name = "list",
		.summary = "the snapshots in the daemon's store",
		.description = "Lists the snapshots in the daemon's store, oldest first.",
		.flags = CONTROL_FLAGS | REMOTE_FLAGS,
		.run = command_list,
	},
	{
		.name = "fetch",
		.argument = "NAME",
		.summary = "copy a snapshot out of the store",
		.description = "Copies a snapshot, named as `lookback list` names it, out of the store.",
		.flags = FLAG_BIT(FLAG_SOCKET) | REMOTE_FLAGS | FLAG_BIT(FLAG_OUTPUT),
		.run = command_fetch,
	},
	{
		.name = "pause",
		.summary = "give up the trace hardware, so that another tool can use it",
		.description = "Makes the daemon give up the trace hardware. Sampling goes on.",
		.flags = CONTROL_FLAGS | REMOTE_FLAGS | FLAG_BIT(FLAG_FOR),
		.run = command_pause,
	},
	{
		.name = "resume",
		.summary = "end a pause",
		.description = "Makes the daemon take the trace hardware again, as soon as that is free.",
		.flags = CONTROL_FLAGS | REMOTE_FLAGS,
		.run = command_resume,
	},
	{
		.name = "doctor",
		.summary = "what this machine can record, and what to mend",
		.description = "Says what this machine can record, and how to mend what it cannot.",
		.flags = CONTROL_FLAGS,
		.run = command_doctor,
	},
	{
		.name = "selftest",
		.summary = "record a known workload here, decode it, and compare",
		.description = "Records a small workload whose path is known, decodes it, and compares. It "
			       "needs root,\n"
			       "and leaves a running lookbackd as it is. On a mismatch it exits 1, and "
			       "leaves a file\n"
			       "to send that has none of your data.",
		.flags = CONTROL_FLAGS,
		.run = command_selftest,
	},
	{
		.name = "show",
		.argument = "[FILE]",
		.summary = "the trigger, what to trust, and where each CPU was",
		.description =
			"Prints the trigger, how far the file can be trusted, where each CPU was at that\n"
			"instant, and the hottest sampled stacks, which tasks and times "
			"narrow.\n" NEWEST_FILE,
		.flags = READING_FLAGS | FILTER_FLAGS | FLAG_BIT(FLAG_SYMFS) | FLAG_BIT(FLAG_SOURCE),
		.run = command_show,
	},
	{
		.name = "tree",
		.argument = "[FILE]",
		.summary = "nested calls with durations",
		.description = "Prints each thread's nested calls, with starts and durations.\n" NEWEST_FILE,
		.flags = READING_FLAGS | FILTER_FLAGS | FLAG_BIT(FLAG_SYMFS) | FLAG_BIT(FLAG_SAMPLES) |
			 CALL_FLAGS | FLAG_BIT(FLAG_MIN) | FLAG_BIT(FLAG_USER) | FLAG_BIT(FLAG_KERNEL) |
			 FLAG_BIT(FLAG_DEPTH) | FLAG_BIT(FLAG_INLINED),
		.run = command_tree,
	},
	{
		.name = "calls",
		.argument = "[FILE] [FUNCTION]",
		.summary = "time by function; for one, its slowest call",
		.description =
			"Prints the time by function, or with --syscalls the slowest system calls. For\n"
			"FUNCTION, its distribution and what its slowest call did that the median did not.\n"
			"One argument that is not a file is FUNCTION.\n" NEWEST_FILE,
		.flags = READING_FLAGS | FILTER_FLAGS | FLAG_BIT(FLAG_SYMFS) | FLAG_BIT(FLAG_SAMPLES) |
			 CALL_FLAGS | FLAG_BIT(FLAG_LIST) | FLAG_BIT(FLAG_WAITS) | FLAG_BIT(FLAG_TOP) |
			 FLAG_BIT(FLAG_INLINED),
		.takes_function = true,
		.run = command_calls,
	},
	{
		.name = "lines",
		.argument = "[FILE] [FUNCTION]",
		.summary = "the source lines of one call, and what only it did",
		.description = "Lists the source lines that one call ran, and which way each condition went, "
			       "beside\n"
			       "the other calls. For FUNCTION, it takes the call that went the rarest "
			       "way.\n" NEWEST_FILE,
		.flags = PATH_FLAGS | FLAG_BIT(FLAG_DEPTH),
		.takes_function = true,
		.run = command_lines,
	},
	{
		.name = "diff",
		.argument = "[FILE]",
		.summary = "where two calls part ways",
		.description =
			"Finds where the two calls that --call names part, and where they meet again. With\n"
			"one --call, it takes the most similar other call.\n" NEWEST_FILE,
		.flags = PATH_FLAGS,
		.one_of = FLAG_BIT(FLAG_CALL),
		.takes_two_calls = true,
		.run = command_diff,
	},
	{
		.name = "gdb",
		.argument = "[FILE] [-- GDB_ARGUMENT...]",
		.summary = "step backwards through the trace in gdb",
		.description =
			"Opens gdb on the trace of one process, standing at the trigger: the one that "
			"crashed,\n"
			"or that the filters choose. With --kernel, on the kernel's code too.\n" NEWEST_FILE,
		.flags = (READING_FLAGS & ~FLAG_BIT(FLAG_JSON) & ~FLAG_BIT(FLAG_NO_PAGER)) | FILTER_FLAGS |
			 CALL_FLAGS | FLAG_BIT(FLAG_SYMFS) | FLAG_BIT(FLAG_SOURCE) | FLAG_BIT(FLAG_KERNEL) |
			 FLAG_BIT(FLAG_CORE),
		.passes_on = true,
		.run = command_gdb,
	},
	{
		.name = "timeline",
		.argument = "[FILE]",
		.summary = "who ran where, and the interrupts",
		.description =
			"Charts who ran on each CPU up to the trigger, and sums the time by task and by\n"
			"interrupt.\n" NEWEST_FILE,
		.flags = READING_FLAGS | FILTER_FLAGS | FLAG_BIT(FLAG_SYMFS),
		.run = command_timeline,
	},
	{
		.name = "check",
		.argument = "[FILE]",
		.summary = "decode everything; count, and list the gaps",
		.description = "Verifies the file and decodes all of it. Exits 1 on damage or a decode "
			       "error.\n" NEWEST_FILE,
		.flags = READING_FLAGS | TIME_FLAGS | FLAG_BIT(FLAG_SYMFS),
		.run = command_check,
	},
	{
		.name = "dump",
		.argument = "[FILE]",
		.summary = "list every branch, instruction, sample or packet",
		.description = "Lists a snapshot CPU after CPU or by time, with times in seconds from the "
			       "trigger.\n" NEWEST_FILE,
		.flags = READING_FLAGS | FILTER_FLAGS | CALL_FLAGS | LISTING_FLAGS | FLAG_BIT(FLAG_BY_TIME) |
			 FLAG_BIT(FLAG_SYMFS),
		.one_of = LISTING_FLAGS,
		.run = command_dump,
	},
	{
		.name = "export",
		.argument = "[FILE]",
		.summary = "write a snapshot in another tool's format",
		.description = "Writes a snapshot in another tool's format, to where -o says.\n" NEWEST_FILE,
		.flags = (READING_FLAGS & ~FLAG_BIT(FLAG_JSON)) | FILTER_FLAGS | FLAG_BIT(FLAG_SYMFS) |
			 CALL_FLAGS | FLAG_BIT(FLAG_SAMPLES) | FLAG_BIT(FLAG_FORMAT) | FLAG_BIT(FLAG_OUTPUT) |
			 FLAG_BIT(FLAG_INLINED),
		.one_of = FLAG_BIT(FLAG_FORMAT),
		.run = command_export,
	},
	{
		.name = "trim",
		.argument = "[FILE]",
		.summary = "copy only the chosen part, and only the code that ran",
		.description =
			"Writes a smaller snapshot, with the chosen time, CPUs and tasks, and only the code\n"
			"that ran in them.\n" NEWEST_FILE,
		.flags = FLAG_BIT(FLAG_SOCKET) | FLAG_BIT(FLAG_CPU) | FLAG_BIT(FLAG_THREADS) | FILTER_FLAGS |
			 FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_SYMFS),
		.run = command_trim,
	},
	{
		.name = "recover",
		.argument = "VMCORE",
		.summary = "make a snapshot of a kernel crash from its dump",
		.description =
			"Makes a snapshot of what lookbackd held when the kernel crashed, from /proc/vmcore\n"
			"or a saved dump. Needs -o. If several were recording, --pid chooses one.",
		.flags = FLAG_BIT(FLAG_OUTPUT) | FLAG_BIT(FLAG_CACHE) | FLAG_BIT(FLAG_KEEP_FREE) |
			 FLAG_BIT(FLAG_TEMPFAIL) | FLAG_BIT(FLAG_PID) | FLAG_BIT(FLAG_SIZE),
		.run = command_recover,
	},
	{
		.name = "import",
		.summary = "make a snapshot of a raw Intel PT trace",
		.description = "Makes a snapshot of one CPU's raw Intel PT trace and the code that it ran.\n"
			       "Needs --pt, --cpu-model and -o. Addresses are hexadecimal.",
		.flags = FLAG_BIT(FLAG_PT) | FLAG_BIT(FLAG_CPU_MODEL) | FLAG_BIT(FLAG_TSC_MHZ) |
			 FLAG_BIT(FLAG_ELF) | FLAG_BIT(FLAG_RAW) | FLAG_BIT(FLAG_OUTPUT),
		.run = command_import,
	},
	{0},
};
