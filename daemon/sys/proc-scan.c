#include "daemon/sys/proc-scan.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>

#include "common/base/io.h"
#include "common/base/parse.h"
#include "common/format/journal/perf-journal.h"
#include "daemon/sys/clock.h"

enum { ANCESTRY_MAX = 256, FIELD_UTIME = 14, FIELD_STIME = 15 };

static bool take_number(char **cursor, int base, char separator, uint64_t *value)
{
	char *end;

	*value = strtoull(*cursor, &end, base);
	if (end == *cursor || (*end && *end != separator))
		return false;
	*cursor = end + (*end != '\0');
	return true;
}

bool maps_line_parse(char *line, struct maps_line *parsed)
{
	uint64_t major, minor;

	line[strcspn(line, "\n")] = '\0';
	if (!take_number(&line, 16, '-', &parsed->start) || !take_number(&line, 16, ' ', &parsed->end) ||
	    strnlen(line, 5) < 5)
		return false;
	parsed->readable = line[0] == 'r';
	parsed->writable = line[1] == 'w';
	parsed->executable = line[2] == 'x';
	parsed->shared = line[3] == 's';
	line += 5;
	if (!take_number(&line, 16, ' ', &parsed->offset) || !take_number(&line, 16, ':', &major) ||
	    !take_number(&line, 16, ' ', &minor) || !take_number(&line, 10, ' ', &parsed->inode))
		return false;
	parsed->device = makedev(major, minor);
	parsed->name = line + strspn(line, " ");
	return parsed->start < parsed->end;
}

int maps_find_own(const void *address, struct maps_line *found)
{
	CLEANUP(fclosep) FILE *maps = fopen("/proc/self/maps", "re");
	CLEANUP(freep) char *line = NULL;
	struct maps_line parsed;
	size_t capacity = 0;

	if (!maps)
		return negative_errno();
	while (getline(&line, &capacity, maps) > 0)
		if (maps_line_parse(line, &parsed) && parsed.start == (uintptr_t)address) {
			*found = parsed;
			found->name = "";
			return 0;
		}
	return -ENOENT;
}

static int add_map(int32_t pid, uint64_t time, const struct maps_line *line, struct buffer *records)
{
	const char *name = *line->name ? line->name : "//anon";
	struct journal_map map = {
		.header = {.type = JOURNAL_MAP, .time = time},
		.pid = pid,
		.kind = map_kind_of_name(name),
		.start = line->start,
		.size = line->end - line->start,
		.offset = line->offset,
		.device = line->device,
		.inode = line->inode,
	};

	if (map.kind == MAP_KIND_ANONYMOUS)
		map.offset = map.start;
	if (line->writable || map.kind == MAP_KIND_ANONYMOUS)
		map.flags = MAP_FLAG_MUTABLE;
	if (line->shared)
		map.flags = MAP_FLAG_MUTABLE | MAP_FLAG_SHARED;
	if (strlen(name) > 2 * PATH_MAX)
		name = "//toolong";
	return journal_append(records, &map, sizeof(map), name, strlen(name) + 1);
}

/* Returns whether the thread has an address space that we may see. */
static int add_maps(int32_t pid, int32_t tid, uint64_t time, struct buffer *records)
{
	CLEANUP(freep) char *line = NULL;
	struct maps_line parsed;
	size_t capacity = 0;
	char path[64];
	int found = 0;

	snprintf(path, sizeof(path), "/proc/%d/task/%d/maps", pid, tid);

	CLEANUP(fclosep) FILE *maps = fopen(path, "re");

	while (maps && getline(&line, &capacity, maps) > 0) {
		found = 1;
		if (maps_line_parse(line, &parsed) && parsed.executable &&
		    add_map(pid, time, &parsed, records) < 0)
			return -ENOMEM;
	}
	return found;
}

static int add_task(enum journal_type type, int32_t pid, int32_t tid, uint64_t time, struct buffer *records)
{
	struct journal_task task = {.header = {.type = type, .time = time}, .pid = pid, .tid = tid};
	char path[64], name[COMM_SIZE];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/comm", pid, tid);

	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, name, sizeof(name));

	if (length <= 0)
		return -ESRCH;
	/* The last byte is the newline, or the first that a kernel thread's long name has too many. */
	memcpy(task.comm, name, length - 1);
	return journal_append(records, &task, sizeof(task), NULL, 0);
}

/* Returns 0 at the end. */
static int32_t next_id(DIR *directory)
{
	uint64_t id;

	for (struct dirent *entry; (entry = readdir(directory));)
		if (parse_u64(entry->d_name, &id) >= 0 && id > 0 && id <= INT32_MAX)
			return (int32_t)id;
	return 0;
}

int proc_scan_process(int32_t pid, struct buffer *records)
{
	/* Dated before the reading, so that whatever the rings report meanwhile is replayed on top. */
	uint64_t time = perf_clock_now();
	char path[64];
	int mapped, r = add_task(JOURNAL_PROCESS, pid, pid, time, records);

	if (r < 0)
		return r;
	mapped = add_maps(pid, pid, time, records);
	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	CLEANUP(closedirp) DIR *threads = opendir(path);

	for (int32_t tid; threads && mapped >= 0 && (tid = next_id(threads));) {
		if (tid == pid)
			continue;
		if (add_task(JOURNAL_COMM, pid, tid, time, records) == -ENOMEM)
			return -ENOMEM;
		/* A leader that has exited shows no mappings. */
		if (!mapped)
			mapped = add_maps(pid, tid, time, records);
	}
	return MIN(mapped, 0);
}

bool proc_descends_from(int32_t pid, int32_t ancestor)
{
	for (int depth = 0; pid > 0 && pid != ancestor && depth < ANCESTRY_MAX; depth++) {
		CLEANUP(buffer_done) struct buffer status = {0};
		const char *field;
		char path[32];

		snprintf(path, sizeof(path), "/proc/%d/status", pid);
		if (read_file_at(AT_FDCWD, path, MIB, &status) < 0 ||
		    !(field = strstr((char *)status.data, "\nPPid:")))
			return false;
		pid = (int32_t)strtol(field + strlen("\nPPid:"), NULL, 10);
	}
	return pid == ancestor;
}

uint64_t proc_busyness(int32_t pid)
{
	char path[32], text[512] = "", *cursor;
	uint64_t ticks = 0;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);

	/* The name before this can hold anything. */
	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0 || !(cursor = strrchr(text, ')')))
		return 0;
	if (startswith(cursor, ") R"))
		return UINT64_MAX;
	for (int field = 3; field <= FIELD_STIME && (cursor = strchr(cursor + 1, ' ')); field++)
		if (field >= FIELD_UTIME)
			ticks += strtoull(cursor, NULL, 10);
	return ticks;
}

int proc_for_each(int (*visit)(void *context, int32_t pid), void *context)
{
	CLEANUP(closedirp) DIR *processes = opendir("/proc");
	int r = processes ? 0 : negative_errno();

	for (int32_t pid; r >= 0 && (pid = next_id(processes));)
		r = visit(context, pid);
	return r;
}
