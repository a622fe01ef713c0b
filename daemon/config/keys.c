#include "daemon/config/keys.h"

#include <ctype.h>
#include <sys/stat.h>
#include <syslog.h>

#include "common/base/text.h"
#include "common/format/snapshot-name.h"

static const char *const source_words[] = {"auto", "intel_pt", "coresight", "sampling", NULL};
static const char *const trace_words[] = {"both", "kernel", "user", NULL};
static const char *const unwind_words[] = {"fp", "dwarf", NULL};
static const char *const level_words[] = {"error", "warning", "info", "debug", NULL};

const char *source_choice_name(enum source_choice source)
{
	return source_words[source];
}

const char *trace_choice_name(enum trace_choice trace)
{
	return trace_words[trace];
}

static int read_level(const struct key *key, const char *text, void *field, struct error *error)
{
	static const int levels[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
	unsigned index = 0;
	int r = read_choice(key, text, &index, error);

	if (r == 0)
		*(int *)field = levels[index];
	return r;
}

static int read_waits(const struct key *key UNUSED, const char *text, void *field, struct error *error)
{
	bool wanted;

	if (strcasecmp(text, "auto") == 0)
		*(enum waits_choice *)field = WAITS_AUTO;
	else if (parse_bool(text, &wanted) >= 0)
		*(enum waits_choice *)field = wanted ? WAITS_YES : WAITS_NO;
	else
		return error_set(error, -EINVAL, "expected auto, yes or no");
	return 0;
}

static int read_ring_size(const struct key *key, const char *text, void *field, struct error *error)
{
	const uint64_t *size = field;
	int r = read_size(key, text, field, error);

	if (r < 0 || !(*size & (*size - 1)))
		return r;
	uint64_t below = 1ULL << (63 - __builtin_clzll(*size));

	return error_set(error, -EINVAL, "expected a power of two, such as %s or %s", TEXT_SIZE(below),
			 TEXT_SIZE(2 * below));
}

static int read_max_use(const struct key *key, const char *text, void *field, struct error *error)
{
	bool is_unlimited = parse_size(text, field) == 0 && *(uint64_t *)field == 0;

	return is_unlimited ? 0 : read_size(key, text, field, error);
}

static int read_keep_free(const struct key *key, const char *text, void *field, struct error *error)
{
	if (strcasecmp(text, "auto") != 0)
		return read_size(key, text, field, error);
	*(uint64_t *)field = KEEP_FREE_AUTO;
	return 0;
}

static int read_cpus(const struct key *key UNUSED, const char *text, void *field, struct error *error)
{
	if (parse_cpu_list(text, field) < 0)
		return error_set(error, -EINVAL, "expected a list such as 0-3,8 of CPUs below %d", CPUS_MAX);
	return 0;
}

static bool is_symbol(const char *text)
{
	for (const char *c = text; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("_.$", *c))
			return false;
	return *text && !isdigit((unsigned char)*text);
}

static bool is_range(const char *text)
{
	char *rest;

	errno = 0;
	uint64_t start = strtoull(text, &rest, 16);

	if (!isxdigit((unsigned char)*text) || *rest != '-' || !isxdigit((unsigned char)rest[1]))
		return false;
	uint64_t end = strtoull(rest + 1, &rest, 16);

	return !errno && !*rest && start < end;
}

/* Drops the blanks at the ends and around separators; those inside a word stay, to be refused. */
static void drop_blanks(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		const char *next = in + strspn(in, " \t");

		if (next == in || (out > text && !strchr(",-", out[-1]) && !strchr(",-", *next)))
			*out++ = *in;
	}
	*out = '\0';
}

static int read_filter(const struct key *key, const char *text, void *field, struct error *error)
{
	char items[PATH_MAX], *rest = items;
	int r = read_text(key, text, items, error);

	if (r < 0)
		return r;
	drop_blanks(items);
	memcpy(field, items, strlen(items) + 1);
	for (const char *item; *text && (item = strsep(&rest, ","));)
		if (!is_symbol(item) && !is_range(item))
			return error_set(error, -EINVAL,
					 "\"%.64s\" is neither a kernel symbol nor START-END in hexadecimal, "
					 "with START below END",
					 item);
	return 0;
}

static bool is_file(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static int read_command(const struct key *key, const char *text, void *field, struct error *error)
{
	struct words command, inner;
	int r = read_text(key, text, field, error);

	if (r < 0 || !*text || (r = words_split(text, &command, error)) < 0)
		return r;
	/* Like any other value, the whole line may stand in quotes. */
	if (command.count == 1 && !is_file(command.text) && words_split(command.text, &inner, NULL) == 0 &&
	    (!inner.count || is_file(inner.text)) && (r = read_text(key, command.text, field, error)) < 0)
		return r;
	return *(char *)field ? hook_command_parse(field, &command, error) : 0;
}

#define AT(member) .offset = offsetof(struct config, member)
#define NOTED(member) AT(member), .given = offsetof(struct config, given.member)

const struct key recorder_keys[] = {
	{"Source", "auto", read_choice, AT(source), .words = source_words},
	{"Trace", "both", read_choice, AT(trace), .words = trace_words},
	{"CPUs", "", read_cpus, NOTED(cpus)},
	{"CGroup", "", read_text, AT(cgroup), .max = PATH_MAX - 1},
	{"SampleFrequency", "99", read_count, AT(sample_frequency), .min = 1, .max = 100000},
	{"Precise", "no", read_bool, AT(precise)},
	{"Unwind", "fp", read_choice, AT(unwind), .words = unwind_words},
	{"StackSize", "8K", read_size, AT(stack_size), .min = KIB, .max = 60 * KIB},
	{"WaitStacks", "auto", read_waits, AT(wait_stacks)},
	{"WaitFrequency", "2000", read_count, AT(wait_frequency), .min = 1, .max = 1000000},
	{"RingSize", "4M", read_ring_size, NOTED(ring_size), .min = 4 * KIB, .max = GIB},
	{"ReturnCompression", "yes", read_bool, AT(return_compression)},
	{"CycleAccurate", "no", read_bool, AT(cycle_accurate)},
	{"AddressFilter", "", read_filter, AT(address_filter), .max = PATH_MAX - 1},
	{"Sink", "", read_text, AT(sink), .max = NAME_MAX},
	{"MemoryMax", "512M", read_size, AT(memory_max), .min = MIB, .max = TIB},
	{"JournalSize", "16M", read_size, AT(journal_size), .min = 64 * KIB, .max = GIB},
	{"Store", DEFAULT_STORE, read_path, NOTED(store), .max = PATH_MAX - SNAPSHOT_NAME_SIZE,
	 .guard = true},
	{"MaxFiles", "100", read_count, NOTED(max_files), .max = 1000000, .guard = true},
	{"MaxUse", "4G", read_max_use, NOTED(max_use), .min = 64 * KIB, .max = 512 * TIB, .guard = true},
	{"KeepFree", "auto", read_keep_free, NOTED(keep_free), .max = 512 * TIB, .guard = true},
	{"MaxSnapshot", "512M", read_size, AT(max_snapshot), .min = 64 * KIB, .max = TIB, .guard = true},
	{"SnapshotOnExit", "no", read_bool, NOTED(snapshot_on_exit)},
	{"Cache", "/var/cache/lookback", read_path, NOTED(cache), .max = PATH_MAX - SNAPSHOT_NAME_SIZE,
	 .guard = true},
	{"CacheMax", "1G", read_size, NOTED(cache_max), .min = 64 * KIB, .max = TIB, .guard = true},
	{"MaxObject", "256M", read_size, AT(max_object), .min = 4 * KIB, .max = 2 * GIB, .guard = true},
	{"CodeWait", "10s", read_duration, AT(code_wait), .min = NSEC_PER_MSEC, .max = 600 * NSEC_PER_SEC},
	{"Socket", DEFAULT_SOCKET, read_path, NOTED(socket), .max = SOCKET_PATH_MAX},
	{"LogLevel", "info", read_level, AT(log_level), .words = level_words},
	{"DefaultTriggers", "yes", read_bool, AT(default_triggers)},
	{"ExecOnSnapshot", "", read_command, AT(exec_on_snapshot), .max = PATH_MAX - 1, .verbatim = true},
	{"ExecTimeout", "5min", read_duration, AT(exec_timeout), .min = NSEC_PER_MSEC, .max = DAY},
	{0},
};
