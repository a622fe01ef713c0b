/*
 * usage: rival-tracer GROUP:NAME...
 * Sets a BPF program that returns 0 on each tracepoint, as many agents do. Prints "ready", and waits to be
 * killed.
 */
#include <bpf/bpf.h>
#include <err.h>

#include "daemon/sys/bpf-instructions.h"
#include "daemon/triggers/trace-event.h"
#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
	const struct bpf_insn code[] = {SET(R0, 0), EXIT};
	int program = bpf_prog_load(BPF_PROG_TYPE_TRACEPOINT, "rival", "", code, ARRAY_SIZE(code), NULL);
	struct error error;

	if (program < 0)
		err(1, "cannot load a program");
	for (int i = 1; i < argc; i++)
		if (trace_event_attach(argv[i], program, &error) < 0)
			errx(1, "%s", error.text);
	stay();
}
