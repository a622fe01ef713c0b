#include "daemon/sys/tracefs.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <xxhash.h>

#include "common/base/io.h"

#define TRACEFS "/sys/kernel/tracing"
#define GROUP "lookback"

/* Where tracefs is not mounted, a mount that is attached nowhere serves for a moment. */
static int open_or_mount(void)
{
	if (access(TRACEFS "/events", F_OK) == 0 || errno != ENOENT)
		return open(TRACEFS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	CLEANUP(closep) int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

int tracefs_open(struct error *error)
{
	int fd = open_or_mount();

	return fd < 0 ? error_set(error, negative_errno(), "cannot read or mount " TRACEFS ": %m") : fd;
}

/* Never with O_TRUNC, which would remove everyone's. */
static int open_kprobe_events(int tracefs)
{
	return openat(tracefs, "kprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* Anything else would be read as an address, an offset, an argument or another command. */
static bool is_symbol(const char *text)
{
	if (isdigit((unsigned char)*text))
		return false;
	while (isalnum((unsigned char)*text) || (*text && strchr("_.:$", *text)))
		text++;
	return !*text;
}

int return_probe_define(struct return_probe *probe, const char *owner, const char *function,
			struct perf_event_attr *event, struct error *error)
{
	CLEANUP(closep) int tracefs = tracefs_open(error), events = -1;
	CLEANUP(buffer_done) struct buffer id = {0};
	char path[64];

	if (tracefs < 0)
		return tracefs;
	if (!is_symbol(function))
		return error_set(error, -EINVAL, "that is no symbol");
	if ((events = open_kprobe_events(tracefs)) < 0)
		return error_set(error, negative_errno(), "cannot write to " TRACEFS "/kprobe_events: %m");
	snprintf(probe->name, sizeof(probe->name), "r%016" PRIx64,
		 XXH3_64bits_withSeed(function, strlen(function), XXH3_64bits(owner, strlen(owner))));
	dprintf(events, "-:" GROUP "/%s\n", probe->name);
	/* It exists still if another recorder is using it. */
	if (dprintf(events, "r%d:" GROUP "/%s %s\n", RETURN_PROBE_CALLS, probe->name, function) < 0 &&
	    errno != EEXIST)
		return error_set(error, negative_errno(), "%m");
	snprintf(path, sizeof(path), "events/" GROUP "/%s/id", probe->name);

	int r = read_file_at(tracefs, path, KIB, &id);

	if (r < 0)
		return error_set(error, r, "%m");
	*event = (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT,
					  .size = sizeof(*event),
					  .config = strtoull((const char *)id.data, NULL, 10)};
	return 0;
}

/* Each line has a probe's name, its hits and its misses. */
uint64_t return_probe_missed(const struct return_probe *probe)
{
	CLEANUP(closep) int tracefs = *probe->name ? tracefs_open(NULL) : -1;
	CLEANUP(buffer_done) struct buffer profile = {0};
	char *at;

	if (tracefs < 0 || read_file_at(tracefs, "kprobe_profile", 16 * MIB, &profile) < 0 ||
	    !(at = strstr((char *)profile.data, probe->name)))
		return 0;
	(void)strtoull(at + strlen(probe->name), &at, 10);
	return strtoull(at, NULL, 10);
}

void return_probe_remove(struct return_probe *probe)
{
	if (!*probe->name)
		return;

	CLEANUP(closep) int tracefs = tracefs_open(NULL), events = open_kprobe_events(tracefs);

	dprintf(events, "-:" GROUP "/%s\n", probe->name);
	*probe = (struct return_probe){0};
}
