/* Whether a kernel crash would leave a snapshot. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "client/control/probes.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define RECOVER_UNIT "lookback-recover.service"
#define RESCUE_UNIT "lookback-rescue.service"
#define KDUMP_SCRIPT "/etc/init.d/kdump-tools"
#define KDUMP_SETTINGS "/etc/default/kdump-tools"
#define KDUMP_HOOK "/lib/lsb/init-functions.d/90-lookback"
/* The least crashkernel= that has room for the kernel, systemd and `lookback recover`. */
#define RESCUE_MEMORY (192 * MIB)

static bool has_unit(const char *name)
{
	static const char *const folders[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
	char path[128];

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		struct stat status;

		snprintf(path, sizeof(path), "%s/systemd/system/%s", folders[i], name);
		/* A masked one is a link to /dev/null. */
		if (stat(path, &status) == 0)
			return S_ISREG(status.st_mode);
	}
	return false;
}

/* What follows these words on the last line of a shell script that starts with them. NULL if none does. */
static const char *after_words(const struct buffer *script, const char *words)
{
	const char *found = NULL;

	for (const char *line = (const char *)script->data; line && *line; line = strchr(line, '\n')) {
		line += strspn(line, " \t\n");
		found = startswith(line, words) ?: found;
	}
	return found;
}

/* Whether the script gives a variable a value, other than the usual one. */
static bool is_changed(const struct buffer *script, const char *assignment, const char *usual)
{
	const char *value = after_words(script, assignment) ?: "";

	value += *value == '"' || *value == '\'';

	size_t length = strcspn(value, "\"' \t\n");

	return length && (length != strlen(usual) || strncmp(value, usual, length) != 0);
}

struct obstacle {
	const char *what, *remedy;
};

/* To recovery in the crash kernel. */
static struct obstacle rescue_obstacle(const struct buffer *script, uint64_t reserved)
{
	if (access(KDUMP_HOOK, R_OK) < 0)
		return (struct obstacle){"has no hook for Lookback", "install " KDUMP_HOOK};
	if (!has_unit(RESCUE_UNIT))
		return (struct obstacle){"cannot start " RESCUE_UNIT, "install or unmask " RESCUE_UNIT};
	if (!after_words(script, "reboot ") || !strstr((const char *)script->data, "/lib/lsb/init-functions"))
		return (struct obstacle){"reboots in a way that passes Lookback's hook by",
					 "have " KDUMP_SCRIPT " start " RESCUE_UNIT " before it reboots"};
	if (reserved < RESCUE_MEMORY)
		return (struct obstacle){"may have too little memory for Lookback",
					 "boot with crashkernel=192M or more"};
	return (struct obstacle){0};
}

/* To recovery from the saved dump at the next boot; NULL if there is none. */
static const char *dump_obstacle(void)
{
	CLEANUP(buffer_done) struct buffer settings = {0};
	struct utsname system;
	char *rest;

	(void)read_file_at(AT_FDCWD, KDUMP_SETTINGS, MIB, &settings);
	if (is_changed(&settings, "NFS=", "") || is_changed(&settings, "SSH=", "") ||
	    is_changed(&settings, "FTP=", "") || is_changed(&settings, "KDUMP_COREDIR=", "/var/crash"))
		return "the dump does not go to /var/crash";
	if (is_changed(&settings, "KDUMP_COMPRESSION=", ""))
		return "the dump is packed";
	uname(&system);

	unsigned long major = strtoul(system.release, &rest, 10);
	unsigned long minor = *rest ? strtoul(rest + 1, NULL, 10) : 0;

	return major > 6 || (major == 6 && minor >= 10)
		       ? "a makedumpfile that is older than the kernel drops the rings"
		       : NULL;
}

static void conclude_for_kdump(struct finding *finding, uint64_t reserved)
{
	CLEANUP(buffer_done) struct buffer script = {0};

	if (read_file_at(AT_FDCWD, KDUMP_SCRIPT, MIB, &script) < 0) {
		conclude(finding, VERDICT_OK, NULL,
			 "ready: a dump in /var/crash will leave a snapshot in the store, if makedumpfile "
			 "knows this kernel");
		return;
	}

	struct obstacle rescue = rescue_obstacle(&script, reserved);
	const char *dump = dump_obstacle();

	if (rescue.what && dump)
		conclude(finding, VERDICT_LIMITED, rescue.remedy,
			 "a crash may leave no snapshot: the crash kernel of %s %s, and %s",
			 TEXT_SIZE(reserved), rescue.what, dump);
	else
		conclude(finding, VERDICT_OK, NULL,
			 "ready: a crash will leave a snapshot in the store, made %s",
			 rescue.what ? "from the dump at the next boot" : "in the crash kernel");
}

void probe_crash(struct machine *machine, struct finding *finding)
{
	uint64_t loaded = 0, reserved = 0;

	read_u64(&loaded, "/sys/kernel/kexec_crash_loaded");
	read_u64(&reserved, "/sys/kernel/kexec_crash_size");
	if (!loaded)
		conclude(finding, VERDICT_LIMITED,
			 reserved ? "install kdump-tools, and see `kdump-config status`"
				  : "install kdump-tools, and boot with crashkernel= as it says",
			 "not ready: %s, so a crash leaves no dump",
			 reserved ? "no crash kernel is loaded" : "no memory is reserved for a crash kernel");
	else if (!machine->daemon_records)
		conclude(finding, VERDICT_LIMITED, "start lookbackd",
			 "not ready: kdump is, but lookbackd does not record");
	else if (*machine->crash_loses)
		conclude(finding, VERDICT_LIMITED, "see `lookback status`", "a crash would lose %s",
			 machine->crash_loses);
	else if (!has_unit(RECOVER_UNIT))
		conclude(finding, VERDICT_LIMITED,
			 "install " RECOVER_UNIT ", or run `lookback recover` after a crash",
			 "a dump will hold the rings, but nothing recovers them at boot");
	else if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
		conclude(finding, VERDICT_LIMITED, "use a kernel with CONFIG_DEBUG_INFO_BTF",
			 "ready, but without BTF the rings must be searched for in all of a dump");
	else
		conclude_for_kdump(finding, reserved);
}
