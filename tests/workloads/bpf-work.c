/*
 * usage: bpf-work trampoline|dispatcher
 * Loads BPF programs, runs them and removes them. Before each removal it prints "ready" and reads a line.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

static int checked(int result, const char *what)
{
	if (result < 0)
		err(1, "cannot %s", what);
	return result;
}

/* Returns `result`, by one of two ways. */
static int load(enum bpf_prog_type type, const char *name, int result, struct bpf_prog_load_opts *options)
{
	const struct bpf_insn program[] = {
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_prandom_u32},
		{.code = BPF_JMP | BPF_JSET | BPF_K, .dst_reg = BPF_REG_0, .off = 1, .imm = 1},
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_prandom_u32},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = result},
		{.code = BPF_JMP | BPF_EXIT},
	};

	return checked(bpf_prog_load(type, name, "GPL", program, sizeof(program) / sizeof(*program), options),
		       "load a program");
}

static void wait_for_line(void)
{
	char line[16];

	announce_ready();
	if (!fgets(line, sizeof(line), stdin))
		errx(1, "no line came");
}

static void use_trampoline(void)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY);

	options.attach_btf_id = checked(libbpf_find_vmlinux_btf_id("__x64_sys_getpriority", BPF_TRACE_FENTRY),
					"find the function");

	int program = load(BPF_PROG_TYPE_TRACING, "on_entry", 0, &options);
	int link = checked(bpf_raw_tracepoint_open(NULL, program), "attach the program");

	for (int i = 0; i < 3; i++)
		getpriority(PRIO_PROCESS, 0);
	wait_for_line();
	close(link);
	close(program);
}

/* The kernel rewrites its XDP dispatcher for the programs that are attached anywhere. */
static void use_dispatcher(const char *name)
{
	static const char packet[64];
	LIBBPF_OPTS(bpf_link_create_opts, attach, .flags = XDP_FLAGS_SKB_MODE);
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet));
	int program = load(BPF_PROG_TYPE_XDP, name, XDP_PASS, NULL);
	int link = checked(bpf_link_create(program, (int)if_nametoindex("lo"), BPF_XDP, &attach),
			   "attach to lo");

	checked(bpf_prog_test_run_opts(program, &run), "run the program");
	wait_for_line();
	/* The program stays, so that the next one has another address. */
	close(link);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "trampoline") == 0) {
		use_trampoline();
	} else if (argc == 2 && strcmp(argv[1], "dispatcher") == 0) {
		use_dispatcher("first_filter");
		use_dispatcher("second_filter");
	} else {
		errx(2, "usage: bpf-work trampoline|dispatcher");
	}
	return 0;
}
