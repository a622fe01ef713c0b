#include "daemon/triggers/crash-origin.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "common/base/io.h"
#include "common/base/pid-namespace.h"
#include "daemon/sys/bpf-instructions.h"

enum { NOTES_MAX = 1024 };

struct frame {
	int32_t tid;
	struct event_origin origin;
};

/* With 1, so that the event is recorded, by us and by whoever else watches it. */
#define FINISH SET(R0, 1), INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)

static int load(int notes_fd, int handler_offset)
{
	// clang-format off
	const struct bpf_insn program[] = {
		LOAD(R0, R1, (int16_t)handler_offset),
		INSTRUCTION(BPF_JMP | BPF_JEQ | BPF_K, R0, 0, 2, 0), FINISH, /* the signal is handled */
		HELPER(get_current_pid_tgid), STORE_HALF(FRAME, AT(tid), R0),
		HELPER(get_current_uid_gid), STORE_HALF(FRAME, AT(origin.user), R0),
		SET_ADDRESS(R1, origin.program), SET(R2, PROGRAM_NAME_SIZE), HELPER(get_current_comm),
		SET_MAP(R1, notes_fd), SET_ADDRESS(R2, tid), SET_ADDRESS(R3, origin), SET(R4, BPF_ANY),
		HELPER(map_update_elem),
		FINISH,
	};
	// clang-format on

	return bpf_prog_load(BPF_PROG_TYPE_TRACEPOINT, "lookback_crash", "", program, ARRAY_SIZE(program),
			     NULL);
}

int crash_origin_attach(int event_fd, int handler_offset)
{
	/* BPF knows tasks by their numbers in that namespace, and our samples by those in ours. */
	if (in_pid_namespace())
		return -EOPNOTSUPP;

	CLEANUP(closep)
	int notes = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "lookback_crash", sizeof(int32_t),
				   sizeof(struct event_origin), NOTES_MAX, NULL);
	CLEANUP(closep) int program = notes < 0 ? notes : load(notes, handler_offset);

	if (program < 0)
		return program;
	return ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program) < 0 ? negative_errno() : take_fd(&notes);
}

static bool read_proc(int32_t tid, struct event_origin *origin)
{
	CLEANUP(buffer_done) struct buffer status = {0};
	const char *user;
	char path[32], comm[64];

	snprintf(path, sizeof(path), "/proc/%d/status", tid);
	if (read_file_at(AT_FDCWD, path, MIB, &status) < 0 ||
	    !(user = strstr((char *)status.data, "\nUid:")) ||
	    read_line(comm, sizeof(comm), "/proc/%d/comm", tid) < 0)
		return false;
	origin->user = (uint32_t)strtoul(user + strlen("\nUid:"), NULL, 10);
	snprintf(origin->program, sizeof(origin->program), "%.*s", PROGRAM_NAME_SIZE - 1, comm);
	return true;
}

bool crash_origin_find(int notes_fd, int32_t tid, struct event_origin *origin)
{
	return (notes_fd >= 0 && bpf_map_lookup_elem(notes_fd, &tid, origin) == 0) || read_proc(tid, origin);
}
