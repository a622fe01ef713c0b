#include "lib/analysis/samples/waits.h"

#include <inttypes.h>
#include <xxhash.h>

#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/hashmap.h"
#include "common/base/text.h"
#include "lib/analysis/call-view.h"
#include "lib/analysis/near-names.h"
#include "lib/analysis/samples/hot-stacks.h"

enum { KERNEL_FRAMES_SHOWN = 2, COLUMNS_BEFORE_STACK = 42 };

struct arrival {
	int32_t tid;
	uint64_t time;
};

/* Every time that a thread got a CPU, by thread and time. */
struct arrivals {
	struct arrival *items;
	size_t count, capacity;
	uint64_t since; /* before this, some CPU's switches are unknown */
};

static void arrivals_done(struct arrivals *arrivals)
{
	free(arrivals->items);
}

static int compare_arrivals(const void *left, const void *right)
{
	const struct arrival *a = left, *b = right;

	return a->tid != b->tid ? COMPARE(a->tid, b->tid) : COMPARE(a->time, b->time);
}

static int find_arrivals(const struct recording *recording, struct arrivals *arrivals)
{
	for (const struct recording_cpu *cpu = recording->cpus;
	     cpu < recording->cpus + recording->manifest.cpu_count; cpu++) {
		if (cpu->info->streams[STREAM_SWITCHES].wrapped)
			arrivals->since = MAX(arrivals->since,
					      cpu->switch_count > 1 ? cpu->switches[1].out_time : TIME_NEVER);
		if (ARRAY_RESERVE(arrivals->items, arrivals->capacity, arrivals->count + cpu->switch_count) <
		    0)
			return -ENOMEM;
		for (size_t i = 1; i < cpu->switch_count; i++)
			if (cpu->switches[i].task.tid > 0)
				arrivals->items[arrivals->count++] =
					(struct arrival){cpu->switches[i].task.tid, cpu->switches[i].in_time};
	}
	if (arrivals->count)
		qsort(arrivals->items, arrivals->count, sizeof(*arrivals->items), compare_arrivals);
	return 0;
}

static uint64_t next_arrival(const struct arrivals *arrivals, struct arrival after)
{
	size_t low = 0, high = arrivals->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_arrivals(&arrivals->items[middle], &after) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < arrivals->count && arrivals->items[low].tid == after.tid ? arrivals->items[low].time
									      : TIME_NEVER;
}

/* Returns false if the stack is not wanted, or is that of a task's last switch. */
static bool stack_key(const struct reading *reading, const struct perf_sample *sample, const char *comm,
		      uint64_t *key)
{
	struct frame frames[FRAMES_MAX];
	size_t count = sound_frames(reading, sample, frames);
	bool wanted = !reading->cli->function;

	*key = comm ? XXH3_64bits(comm, strlen(comm)) : 0;
	for (size_t i = 0; i < count; i++) {
		const struct label *label = frames[i].place.label;

		if (streq(label->text, "do_task_dead"))
			return false;
		wanted = wanted || name_matches(reading->cli->function, label->text);
		*key = XXH3_64bits_withSeed(label->text, label->length, *key);
	}
	return wanted;
}

static int add_wait(struct waits *waits, struct hashmap *numbers, uint64_t key, const struct wait_group *wait)
{
	size_t number = (size_t)hashmap_get(numbers, key);

	if (!number) {
		if (ARRAY_RESERVE(waits->groups, waits->capacity, waits->count + 1) < 0)
			return -ENOMEM;
		waits->groups[waits->count++] = *wait;
		return hashmap_put(numbers, key, (void *)waits->count);
	}

	struct wait_group *group = &waits->groups[number - 1], before = *group;

	if (wait->longest > group->longest)
		*group = *wait;
	group->count = before.count + 1;
	group->total = before.total + wait->total;
	return 0;
}

static int compare_groups(const void *left, const void *right)
{
	const struct wait_group *a = left, *b = right;

	return a->longest != b->longest ? COMPARE(b->longest, a->longest)
					: COMPARE(a->sample->origin.time, b->sample->origin.time);
}

int waits_find(const struct reading *reading, struct waits *waits)
{
	const struct recording *recording = reading->recording;
	CLEANUP(arrivals_done) struct arrivals arrivals = {0};
	CLEANUP(hashmap_done) struct hashmap numbers = {0};
	uint64_t end = MIN(recording->manifest.trigger.time, recording->manifest.trimmed.until ?: TIME_NEVER),
		 key;
	int r = find_arrivals(recording, &arrivals);
	struct task_name name;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++)
		for (size_t n = 0;
		     query_has_cpu_index(&reading->query, i) && n < recording->cpus[i].wait_count && r >= 0;
		     n++) {
			const struct perf_sample *sample = &recording->cpus[i].waits[n];
			uint64_t start = sample->origin.time;
			uint64_t woken = next_arrival(&arrivals, (struct arrival){sample->origin.tid, start});
			uint64_t length = MIN(woken, end) - start;

			task_name_at(recording, (struct task_id){sample->origin.pid, sample->origin.tid},
				     start, &name);
			if (start >= arrivals.since && start < end && woken >= reading->query.from &&
			    query_has_task(&reading->query, &name) &&
			    stack_key(reading, sample, name.comm, &key))
				r = add_wait(waits, &numbers, key,
					     &(struct wait_group){sample, 1, length, length, woken > end});
		}
	if (waits->count)
		qsort(waits->groups, waits->count, sizeof(*waits->groups), compare_groups);
	return r;
}

void waits_done(struct waits *waits)
{
	free(waits->groups);
}

/* The program's frames, and of the kernel's those that say what it waited for. */
static char *reason_text(const struct reading *reading, const struct perf_sample *sample, size_t columns)
{
	struct frame frames[FRAMES_MAX];
	const char *names[FRAMES_MAX];
	size_t count = sound_frames(reading, sample, frames), first = 0, used = 0;

	while (first + 1 < count && is_kernel_address(reading->recording, frames[first].address) &&
	       strstr(frames[first].place.label->text, "schedule"))
		first++;
	for (size_t i = count; i-- > first;)
		if (i < first + KERNEL_FRAMES_SHOWN ||
		    !is_kernel_address(reading->recording, frames[i].address))
			names[used++] = frames[i].place.label->text;
	return terminal_stack(names, used, columns);
}

int waits_print(const struct reading *reading, const struct waits *waits, size_t count)
{
	struct task_name name;

	terminal_line("%s%s%s",
		      STYLED(STYLE_BOLD, "   longest         at    count     total  who, and where"));
	for (const struct wait_group *group = waits->groups; group < waits->groups + count; group++) {
		char longest[48];

		query_has_sample(&reading->query, group->sample, &name);

		CLEANUP(freep)
		char *reason =
			reason_text(reading, group->sample,
				    terminal_room(COLUMNS_BEFORE_STACK + terminal_columns(name.text) + 2));

		if (!reason)
			return -ENOMEM;
		snprintf(longest, sizeof(longest), "%s%s", group->ongoing ? ">=" : "",
			 TEXT_DURATION((int64_t)group->longest));
		terminal_line("%10s %10s %8" PRIu64 " %9s  %s  %s", longest,
			      TEXT_DURATION(recording_time(reading->recording, group->sample->origin.time)),
			      group->count, TEXT_DURATION((int64_t)group->total), name.text, reason);
	}
	return 0;
}

json_t *waits_json(const struct reading *reading, const struct waits *waits, size_t count)
{
	json_t *list = json_array();
	struct task_name name;

	for (const struct wait_group *group = waits->groups; group < waits->groups + count; group++) {
		query_has_sample(&reading->query, group->sample, &name);
		// clang-format off
		list = array_with(list, json_pack("{s:I, s:I, s:I, s:o, s:b, s:o, s:o}",
			"count", (json_int_t)group->count,
			"total", (json_int_t)group->total,
			"longest", (json_int_t)group->longest,
			"start", time_json(reading, group->sample->origin.time),
			"ongoing", group->ongoing,
			"task", task_json(&name),
			"stack", stack_json(reading, group->sample)));
		// clang-format on
	}
	return list;
}

int waits_command(struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	CLEANUP(waits_done) struct waits waits = {0};

	if (!manifest->recorder.wait_frequency)
		return error_set(&reading->error, -ENODATA, "%s has no stacks of waits, which %s",
				 reading->reader->path,
				 manifest->trimmed.cpus ? "trimming to some CPUs drops"
							: "lookbackd takes with WaitStacks=yes");

	int r = waits_find(reading, &waits);
	size_t shown = call_view_rows(reading, waits.count);

	if (r < 0)
		return r;
	if (reading->cli->json)
		return output_json(json_pack("{s:o}", "waits", waits_json(reading, &waits, shown)), false);
	if (!waits.count) {
		terminal_line("no waits%s", call_view_filter_note(reading));
		return 0;
	}
	terminal_line("%suntil each task ran again%s; above %" PRIu32
		      " switches a second on a CPU, only some have a stack%s",
		      terminal_style(STYLE_WARNING),
		      manifest->recorder.cpus_left_out ? " on a recorded CPU" : "",
		      manifest->recorder.wait_frequency, terminal_style(STYLE_PLAIN));
	r = waits_print(reading, &waits, shown);
	call_view_print_rest(shown, waits.count);
	return r;
}
