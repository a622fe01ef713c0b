#include "daemon/rings/trace-stop.h"

#include <bpf/bpf.h>
#include <daemon/rings/trace-stop.skel.h>

#include "common/base/parse.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/pmu.h"

/* The kernel calls them before it prints the first line of its report. */
static const char *const fatal_functions[] = {"oops_enter", "panic"};

struct trace_stop {
	struct trace_stop_bpf *object;
	struct ring_buffer *bell;
	int programs[STOP_KINDS];
	struct pt_range ranges[STOP_KINDS];
	int probes[ARRAY_SIZE(fatal_functions)];
	_Atomic size_t kinds;
};

_Static_assert(ARRAY_SIZE(((struct trace_stop_bpf__bss *)NULL)->stopped_at) >= CPUS_MAX, "room for each CPU");

static int find_code(int program, struct pt_range *range, struct error *error)
{
	uint64_t start = 0;
	uint32_t size = 0;
	struct bpf_prog_info info = {.nr_jited_ksyms = 1,
				     .jited_ksyms = (uintptr_t)&start,
				     .nr_jited_func_lens = 1,
				     .jited_func_lens = (uintptr_t)&size};
	int r = bpf_obj_get_info_by_fd(program, &info, &(uint32_t){sizeof(info)});

	if (r < 0 || !start || !size)
		return error_set(error, -EOPNOTSUPP,
				 "the kernel does not compile BPF, or hides where it lies");
	*range = (struct pt_range){start, start + size};
	return 0;
}

static int ignore_record(void *context UNUSED, void *record UNUSED, size_t size UNUSED)
{
	return 0;
}

static int probe_fatal_functions(struct trace_stop *stop, struct error *error)
{
	int r = stop_gate_set(stop, STOP_AT_PROBE, bpf_map__fd(stop->object->maps.fatal_gate), true);

	if (r < 0)
		return error_set(error, r, "cannot fill a BPF map: %m");
	for (size_t i = 0; i < ARRAY_SIZE(fatal_functions); i++) {
		stop->probes[i] = pmu_attach_kprobe(fatal_functions[i], false,
						    bpf_program__fd(stop->object->progs.lookback_fatal));
		if (stop->probes[i] < 0)
			return error_set(error, stop->probes[i], "cannot probe %s: %m", fatal_functions[i]);
	}
	return 0;
}

int trace_stop_new(struct trace_stop **result, struct error *error)
{
	CLEANUP(trace_stop_freep) struct trace_stop *stop = calloc(1, sizeof(*stop));
	int r = 0;

	if (!stop)
		return error_set(error, -ENOMEM, "%m");
	memset(stop->probes, -1, sizeof(stop->probes));
	stop->object = trace_stop_bpf__open_and_load();
	if (stop->object)
		stop->bell =
			ring_buffer__new(bpf_map__fd(stop->object->maps.bell), ignore_record, NULL, NULL);
	if (!stop->bell)
		return error_set(error, negative_errno(), "it takes BPF and Linux 5.10: %m");
	stop->programs[STOP_AT_PROBE] = bpf_program__fd(stop->object->progs.lookback_stop);
	stop->programs[STOP_AT_TRACEPOINT] = bpf_program__fd(stop->object->progs.lookback_stop_tp);
	for (int kind = 0; kind < STOP_KINDS && r >= 0; kind++)
		r = find_code(stop->programs[kind], &stop->ranges[kind], error);
	if (r >= 0)
		r = probe_fatal_functions(stop, error);
	if (r >= 0)
		*result = TAKE_PTR(stop);
	return r;
}

void trace_stop_free(struct trace_stop *stop)
{
	if (!stop)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(stop->probes); i++)
		closep(&stop->probes[i]);
	ring_buffer__free(stop->bell);
	trace_stop_bpf__destroy(stop->object);
	free(stop);
}

struct pt_range trace_stop_range(const struct trace_stop *stop, enum stop_kind kind)
{
	return stop->ranges[kind];
}

void trace_stop_set_kinds(struct trace_stop *stop, size_t count)
{
	stop->kinds = count;
}

bool trace_stop_works(const struct trace_stop *stop, enum stop_kind kind)
{
	return kind < stop->kinds;
}

int stop_gate_set(const struct trace_stop *stop, enum stop_kind kind, int gate, bool open)
{
	const uint32_t index = 0;

	return open ? bpf_map_update_elem(gate, &index, &stop->programs[kind], BPF_ANY)
		    : bpf_map_delete_elem(gate, &index);
}

int trace_stop_fd(const struct trace_stop *stop)
{
	return ring_buffer__epoll_fd(stop->bell);
}

void trace_stop_acknowledge(struct trace_stop *stop)
{
	ring_buffer__consume(stop->bell);
}

uint64_t trace_stop_take(struct trace_stop *stop, int cpu)
{
	uint64_t time = __atomic_exchange_n(&stop->object->bss->stopped_at[cpu], 0, __ATOMIC_SEQ_CST);

	return time ? perf_clock_from_monotonic(time) : 0;
}
