/* Turns the flow of the workload's path into edges, and compares them. */
#include "client/selftest/findings.h"

struct follower {
	const struct reading *reading;
	const struct workload_order *order;
	const struct workload_account *account;
	struct trace_findings *findings;
	struct buffer edges;

	size_t cpu_index;
	bool in_workload, saw_load, faulted;
	/* Where its branch led is known for sure only from the next range of the path. `start` is 0 if there
	 * is none. */
	struct flow_event last;
	uint8_t gap;             /* since that range: 0, EDGE_GAP or EDGE_EXCUSED_GAP */
	uint64_t left_first_cpu; /* the time of the last range there */
};

static void follower_done(struct follower *f)
{
	buffer_done(&f->edges);
}

static int add_edge(struct follower *f, uint8_t edge)
{
	/* An interrupt just before the store looks like its fault. */
	if (edge == EDGE_FAULT && f->faulted)
		return 0;
	if (edge != EDGE_GAP && edge != EDGE_EXCUSED_GAP)
		f->faulted = edge == EDGE_FAULT;
	return buffer_append(&f->edges, &edge, 1);
}

static bool is_on_path(const struct follower *f, uint64_t address)
{
	return address >= f->account->path_address &&
	       address <= workload_address(f->account, selftest_path_end);
}

static enum edge edge_to(const struct follower *f, uint64_t to)
{
	return edge_find(f->last.branch, f->last.from - f->account->path_address,
			 to - f->account->path_address);
}

/* Adds the edge that ended the last range, now that the path goes on at this address. */
static int close_last_range(struct follower *f, uint64_t resumes_at)
{
	const struct flow_event *last = &f->last;
	bool enters_kernel = last->branch == BRANCH_SYSCALL || last->branch == BRANCH_INTERRUPT;
	bool is_detour = last->branch == BRANCH_NONE || last->branch == BRANCH_INTERRUPT;
	enum edge edge = edge_to(f, resumes_at);

	if (!last->start)
		return 0;
	if (last->to && !enters_kernel)
		return add_edge(f, f->gap || last->to == resumes_at ? edge_to(f, last->to) : EDGE_UNKNOWN);
	/* A gap hides where a branch went, but the kernel has only one way back. */
	if (f->gap)
		return enters_kernel && edge != EDGE_UNKNOWN ? add_edge(f, edge) : 0;
	return is_detour && resumes_at == last->from && edge == EDGE_UNKNOWN ? 0 : add_edge(f, edge);
}

static int take_gap_mark(struct follower *f)
{
	uint8_t gap = f->gap;

	f->gap = 0;
	return gap ? add_edge(f, gap) : 0;
}

static int take_range(struct follower *f, const struct flow_event *range, int cpu)
{
	if (range->from >= workload_address(f->account, selftest_spin_loop) &&
	    range->from < workload_address(f->account, selftest_spin_loop_end)) {
		f->saw_load = true;
		f->gap = 0;
	}
	if (!is_on_path(f, range->from))
		return 0;

	bool migrated = f->last.start &&
			f->last.from - f->account->path_address == selftest_edges[EDGE_MIGRATE].from &&
			f->last.branch == BRANCH_SYSCALL;
	int r = close_last_range(f, range->start);

	if (r >= 0 && migrated && cpu != f->order->cpus[1])
		r = add_edge(f, EDGE_UNKNOWN);
	if (cpu == f->order->cpus[0])
		f->left_first_cpu = range->time;
	f->last = *range;
	return r < 0 ? r : take_gap_mark(f);
}

/* Whether a recorder and a decoder without any fault would have it too. */
static bool is_excused(const struct gap *gap)
{
	const struct journal_code *code = gap->mapping ? gap->mapping->code : NULL;

	if (gap->cause == GAP_NO_CODE && code)
		return code->status == CODE_LOCKDOWN || code->status == CODE_DENIED;
	return gap->cause == GAP_OVERFLOW || gap->cause == GAP_PAUSED;
}

static int visit(void *context, size_t cpu_index, const struct flow_batch *batch)
{
	struct follower *f = context;
	int r = 0;

	if (cpu_index != f->cpu_index)
		f->in_workload = false;
	f->cpu_index = cpu_index;
	for (const struct flow_event *event = batch->events; event < batch->events + batch->count && r >= 0;
	     event++) {
		if (event->kind == FLOW_TASK)
			f->in_workload = event->task.tid == f->account->pid;
		if (event->time && event->time < f->reading->query.from)
			continue;
		if (event->kind == FLOW_GAP) {
			f->findings->gaps[event->gap.cause] += f->in_workload;
			f->gap = MAX(f->gap, is_excused(&event->gap) ? EDGE_EXCUSED_GAP : EDGE_GAP);
		} else if (event->kind == FLOW_RANGE && f->in_workload) {
			r = take_range(f, event, f->reading->recording->manifest.cpus[cpu_index].cpu);
		}
	}
	return r;
}

static void measure_rings(const struct follower *f, const struct flow_totals *totals)
{
	const struct recording *recording = f->reading->recording;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		const struct cpu_info *cpu = &recording->manifest.cpus[i];
		const struct stream_info *trace = &cpu->streams[STREAM_TRACE];
		uint64_t from = totals[i].window.from;

		if (cpu->cpu == f->order->cpus[0]) {
			f->findings->overwritten |= trace->wrapped && !f->saw_load;
			if (from && !recording->dated_late)
				f->findings->ring = (struct ring_use){
					trace->size, saturating_sub(f->left_first_cpu, from), trace->wrapped};
		} else if (cpu->cpu == f->order->cpus[1]) {
			f->findings->overwritten |= trace->wrapped && from > f->left_first_cpu;
		}
	}
}

int check_trace(struct reading *reading, const struct workload_order *order,
		const struct workload_account *account, struct trace_findings *findings)
{
	CLEANUP(follower_done) struct follower f = {reading, order, account, findings, .cpu_index = SIZE_MAX};
	CLEANUP(freep)
	struct flow_totals *totals = calloc(reading->recording->manifest.cpu_count + 1, sizeof(*totals));
	CLEANUP(buffer_done) struct buffer expected = {0};
	int r = totals ? path_expect(&expected) : -ENOMEM;

	*findings = (struct trace_findings){0};
	/* CPUs are decoded in ascending order, which is the order in which the path visits them. */
	if (r >= 0)
		r = reader_decode(reading->reader, &reading->query,
				  &(struct flow_visitor){.context = &f, .visit = visit, .totals = totals},
				  &reading->error);
	if (r >= 0 && f.last.from != workload_address(account, selftest_path_end) &&
	    (r = close_last_range(&f, 0)) >= 0)
		r = take_gap_mark(&f);
	if (r < 0)
		return r;
	findings->path = path_compare(&expected, &f.edges);
	measure_rings(&f, totals);
	return 0;
}
