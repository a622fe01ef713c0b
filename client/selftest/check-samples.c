#include "client/selftest/findings.h"
#include "lib/analysis/samples/waits.h"

/* The perf clock and the workload's are not the same one. */
#define CLOCK_TOLERANCE NSEC_PER_MSEC

struct stack {
	struct frame frames[FRAMES_MAX];
	size_t count, user; /* the second is where the kernel's frames end */
};

static void read_stack(const struct reading *reading, const struct perf_sample *sample, struct stack *stack)
{
	stack->count = symbolize_sample(reading->reader->symbolizer, sample, stack->frames);
	stack->user = 0;
	while (stack->user < stack->count &&
	       is_kernel_address(reading->recording, stack->frames[stack->user].address))
		stack->user++;
}

static bool is_user_stack(const struct stack *stack, const char *function, const char *caller)
{
	const char *const names[] = {function, caller, "selftest_enter"};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (stack->user + i >= stack->count ||
		    !streq(stack->frames[stack->user + i].place.symbol ?: "", names[i]))
			return false;
	return true;
}

/* Where the kernel hides its symbols, no name is right too. */
static bool is_sleep_in_kernel(const struct stack *stack)
{
	bool named = false;

	for (size_t i = 0; i < stack->user; i++) {
		const char *symbol = stack->frames[i].place.symbol;

		if (symbol && strstr(symbol, "nanosleep"))
			return true;
		named |= symbol != NULL;
	}
	return stack->user && !named;
}

static int check_waits(const struct reading *reading, const struct workload_account *account,
		       struct sample_findings *findings)
{
	CLEANUP(waits_done) struct waits waits = {0};
	uint64_t total = 0, longest = 0;
	struct stack stack;
	int r = waits_find(reading->reader, &reading->query, (struct call_subject){0}, &waits);

	for (const struct wait_group *group = waits.groups; group < waits.groups + waits.count; group++) {
		read_stack(reading, group->sample, &stack);
		/* The others are for its orders, and for migrations. */
		if (!is_user_stack(&stack, "selftest_sleep", "selftest_wait"))
			continue;
		*(is_sleep_in_kernel(&stack) ? &findings->waits.right : &findings->waits.wrong) +=
			group->count;
		total += group->total;
		longest = MAX(longest, group->longest);
	}
	findings->waits.expected = account->waits;
	findings->mistimed = findings->waits.right &&
			     (longest < WORKLOAD_SLEEP / 2 || total > account->waited + CLOCK_TOLERANCE);
	return r;
}

int check_samples(struct reading *reading, const struct workload_order *order,
		  const struct workload_account *account, struct sample_findings *findings)
{
	static const char *const callers[LOAD_PHASES] = {"selftest_first", "selftest_second"};
	const struct recording *recording = reading->recording;
	uint64_t loop = workload_address(account, selftest_spin_loop);
	uint64_t loop_end = workload_address(account, selftest_spin_loop_end);
	struct stack stack;
	int phase = 0;

	*findings = (struct sample_findings){0};
	for (int i = 0; i < LOAD_PHASES; i++) {
		findings->phases[i].expected = account->loads[i].unstalled_time *
					       recording->manifest.recorder.sample_frequency / NSEC_PER_SEC;
		findings->ring.duration += account->loads[i].cpu_time;
	}
	for (const struct recording_cpu *cpu = recording->cpus;
	     cpu < recording->cpus + recording->manifest.cpu_count; cpu++) {
		bool spun_here = cpu->info->cpu == order->cpus[0];

		if (spun_here)
			findings->ring.bytes = cpu->info->streams[STREAM_SAMPLES].size;
		for (const struct perf_sample *sample = cpu->samples;
		     sample < cpu->samples + cpu->sample_count; sample++) {
			read_stack(reading, sample, &stack);
			if (stack.user == stack.count || stack.frames[stack.user].address < loop ||
			    stack.frames[stack.user].address >= loop_end)
				continue;
			/* Once the second phase has begun, the first one's stack is wrong. */
			if (is_user_stack(&stack, "selftest_spin", callers[1]))
				phase = 1;
			if (spun_here && sample->origin.tid == account->pid &&
			    is_user_stack(&stack, "selftest_spin", callers[phase]))
				findings->phases[phase].right++;
			else
				findings->phases[phase].wrong++;
		}
	}
	return check_waits(reading, account, findings);
}
