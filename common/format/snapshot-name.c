#include "common/format/snapshot-name.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <time.h>

#define TIME_FORMAT "%Y%m%dT%H%M%SZ"
#define LAST_TIME 253402300799ULL /* the end of the year 9999 */

static bool is_alphanumeric(char c)
{
	return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* A run of other characters becomes one separator. The result starts and ends with a letter or digit. */
static void make_safe(char *out, size_t max, const char *text, const char *fallback)
{
	size_t length = 0;

	for (; *text && length < max; text++) {
		if (is_alphanumeric(*text))
			out[length++] = *text;
		else if (length && is_alphanumeric(out[length - 1]))
			out[length++] = strchr("-.", *text) ? *text : '_';
	}
	if (length && !is_alphanumeric(out[length - 1]))
		length--;
	out[length] = '\0';
	if (!length)
		snprintf(out, max + 1, "%s", fallback);
}

void snapshot_name_init(struct snapshot_name *name, const char *host, uint64_t time, uint64_t sequence,
			const char *reason)
{
	*name = (struct snapshot_name){.time = MIN(time, LAST_TIME), .sequence = sequence};
	make_safe(name->host, SNAPSHOT_HOST_MAX, host ? host : "", "localhost");
	make_safe(name->reason, SNAPSHOT_REASON_MAX, reason ? reason : "", "snapshot");
}

const char *snapshot_name_format(char out[static SNAPSHOT_NAME_SIZE], const struct snapshot_name *name)
{
	time_t time = name->time;
	struct tm fields = {0};
	char stamp[sizeof("20261225T052921Z")] = "";

	gmtime_r(&time, &fields);
	strftime(stamp, sizeof(stamp), TIME_FORMAT, &fields);
	snprintf(out, SNAPSHOT_NAME_SIZE, "%s-%s-%06" PRIu64 "-%s.lbk", name->host, stamp, name->sequence,
		 name->reason);
	return out;
}

/* Tries the dash as the end of the host. Writing the name again is what checks every detail. */
static bool parse_at(const char *text, const char *dash, struct snapshot_name *name)
{
	char host[SNAPSHOT_NAME_SIZE], reason[SNAPSHOT_NAME_SIZE], again[SNAPSHOT_NAME_SIZE];
	struct tm fields = {0};
	char *rest = strptime(dash + 1, TIME_FORMAT "-", &fields);

	if (!rest)
		return false;
	uint64_t sequence = strtoull(rest, &rest, 10);
	const char *suffix = strrchr(rest, '.');

	if (*rest != '-' || !suffix || sequence > INT64_MAX)
		return false;
	snprintf(host, sizeof(host), "%.*s", (int)(dash - text), text);
	snprintf(reason, sizeof(reason), "%.*s", (int)(suffix - rest - 1), rest + 1);
	snapshot_name_init(name, host, timegm(&fields), sequence, reason);
	return streq(text, snapshot_name_format(again, name));
}

bool snapshot_name_parse(const char *text, struct snapshot_name *name)
{
	struct snapshot_name parsed;

	if (strlen(text) >= SNAPSHOT_NAME_SIZE)
		return false;
	for (const char *dash = strchr(text, '-'); dash; dash = strchr(dash + 1, '-')) {
		if (parse_at(text, dash, &parsed)) {
			*name = parsed;
			return true;
		}
	}
	return false;
}

static int compare_entries(const void *left, const void *right)
{
	const struct snapshot_entry *a = left, *b = right;

	if (a->name.sequence != b->name.sequence)
		return COMPARE(a->name.sequence, b->name.sequence);
	if (a->name.time != b->name.time)
		return COMPARE(a->name.time, b->name.time);
	return strcmp(a->file, b->file);
}

static int add_entry(struct snapshot_list *list, int folder_fd, const char *file)
{
	struct snapshot_entry entry;
	struct stat status;

	if (!snapshot_name_parse(file, &entry.name))
		return 0;
	if (fstatat(folder_fd, file, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : negative_errno();
	if (!S_ISREG(status.st_mode))
		return 0;
	if (ARRAY_RESERVE(list->entries, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	snapshot_name_format(entry.file, &entry.name);
	entry.size = status.st_size;
	entry.allocated = status.st_nlink > 1 ? 0 : status.st_blocks * 512ULL;
	entry.owner = status.st_uid;
	list->entries[list->count++] = entry;
	return 0;
}

int snapshot_list_read(int folder_fd, struct snapshot_list *list)
{
	CLEANUP(snapshot_list_done) struct snapshot_list found = {0};
	CLEANUP(closep) int fd = openat(folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *item;

	if (!folder)
		return negative_errno();
	take_fd(&fd);
	for (errno = 0; (item = readdir(folder)); errno = 0) {
		int r = add_entry(&found, folder_fd, item->d_name);

		if (r < 0)
			return r;
	}
	if (errno)
		return negative_errno();
	if (found.count)
		qsort(found.entries, found.count, sizeof(*found.entries), compare_entries);
	*list = found;
	found.entries = NULL;
	return 0;
}

void snapshot_list_done(struct snapshot_list *list)
{
	free(list->entries);
	*list = (struct snapshot_list){0};
}

int snapshot_newest(const char *folder, char **path)
{
	CLEANUP(snapshot_list_done) struct snapshot_list list = {0};
	CLEANUP(closep) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? negative_errno() : snapshot_list_read(fd, &list);
	char *joined;

	if (r < 0)
		return r;
	if (!list.count)
		return -ENOENT;
	if (asprintf(&joined, "%s/%s", folder, list.entries[list.count - 1].file) < 0)
		return -ENOMEM;
	*path = joined;
	return 0;
}
