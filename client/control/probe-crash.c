/* Whether a kernel crash would leave a snapshot. */
#include <sys/stat.h>

#include "client/control/probes.h"
#include "common/base/io.h"

#define UNIT "lookback-recover.service"

static bool has_unit(void)
{
	static const char *const folders[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
	char path[128];

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		struct stat status;

		snprintf(path, sizeof(path), "%s/systemd/system/" UNIT, folders[i]);
		/* A masked one is a link to /dev/null. */
		if (stat(path, &status) == 0)
			return S_ISREG(status.st_mode);
	}
	return false;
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
	else if (!has_unit())
		conclude(finding, VERDICT_LIMITED,
			 "install " UNIT ", or run `lookback recover` after a crash",
			 "a dump will hold the rings, but nothing recovers them at boot");
	else if (access("/sys/kernel/btf/vmlinux", F_OK) < 0)
		conclude(finding, VERDICT_LIMITED, "use a kernel with CONFIG_DEBUG_INFO_BTF",
			 "ready, but without BTF the rings must be searched for in all of a dump");
	else
		conclude(finding, VERDICT_OK, NULL, "ready: a crash will leave a snapshot in the store");
}
