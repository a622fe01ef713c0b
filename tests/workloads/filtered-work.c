/*
 * usage: filtered-work NAME FOLDER [ROUNDS]
 * Works as a sandboxed server does: under a seccomp filter, it sends to a socket with a classic filter and to
 * one with a BPF program, and lists a folder. It takes NAME as its comm, and stops itself before the first
 * round.
 */
#include <bpf/bpf.h>
#include <dirent.h>
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "tests/workloads/workload.h"

/* The length of the name decides that of the filters, so that two processes differ in their code. */
static struct sock_fprog make_filter(const char *name, unsigned load_mode, unsigned offset, unsigned result)
{
	static struct sock_filter code[2 * 16 + 2];
	unsigned short count = 0;

	/* seccomp runs a filter only if it looks at more than the number of the call. */
	code[count++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | load_mode, offset);
	for (size_t i = 0; i < strnlen(name, 16); i++) {
		code[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1U << i, 0, 1);
		code[count++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, name[i]);
	}
	code[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, result);
	return (struct sock_fprog){count, code};
}

static void open_filtered_pair(int pair[2], int option, const void *filter, socklen_t size)
{
	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) < 0 ||
	    setsockopt(pair[1], SOL_SOCKET, option, filter, size) < 0)
		err(1, "cannot attach a socket filter");
}

TRACED static void filtered_round(int pairs[2][2], DIR *folder)
{
	char byte = 0;

	for (int i = 0; i < 2; i++)
		if (send(pairs[i][0], &byte, 1, 0) != 1 || recv(pairs[i][1], &byte, 1, 0) != 1)
			err(1, "cannot pass a datagram");
	for (rewinddir(folder); readdir(folder);)
		;
	sched_yield();
}

int main(int argc, char **argv)
{
	const struct bpf_insn accept[] = {
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_prandom_u32},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = 64},
		{.code = BPF_JMP | BPF_EXIT},
	};
	DIR *folder = argc >= 3 ? opendir(argv[2]) : NULL;
	int pairs[2][2];

	if (!folder)
		errx(2, "usage: filtered-work NAME FOLDER [ROUNDS]");

	int program = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, argv[1], "", accept,
				    sizeof(accept) / sizeof(*accept), NULL);
	struct sock_fprog filter = make_filter(argv[1], BPF_LEN, 0, 64);

	open_filtered_pair(pairs[0], SO_ATTACH_FILTER, &filter, sizeof(filter));
	open_filtered_pair(pairs[1], SO_ATTACH_BPF, &program, sizeof(program));
	filter = make_filter(argv[1], BPF_ABS, offsetof(struct seccomp_data, args), SECCOMP_RET_ALLOW);
	if (prctl(PR_SET_NAME, argv[1]) < 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		err(1, "cannot enter the sandbox");
	announce_ready();
	raise(SIGSTOP);
	for (long round = 0; argc == 3 || round < strtol(argv[3], NULL, 10); round++)
		filtered_round(pairs, folder);
	return 0;
}
