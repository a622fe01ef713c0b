#include "lib/analysis/samples/syscalls.h"

#include "lib/analysis/samples/busy.h"
#include "lib/symbols/syscall-numbers.h"
#include "lib/unwind/syscall-site.h"

struct site {
	struct object *object;
	uint64_t offset;
	bool follows_syscall;
	char name[SYSCALL_NAME_MAX]; /* may be empty */
};

struct kernel_function {
	enum syscall_part part;
	char name[SYSCALL_NAME_MAX];
};

void syscall_finder_done(struct syscall_finder *finder)
{
	hashmap_done_free(&finder->sites);
	hashmap_done_free(&finder->functions);
}

/* Zeros, or NULL without memory, which fails the whole command. */
static void *remember(struct syscall_finder *finder, struct hashmap *map, uint64_t key, size_t size)
{
	void *item = calloc(1, size);

	if (item && hashmap_put(map, key, item) == 0)
		return item;
	free(item);
	finder->reader->recording->shortage.ran_short = true;
	return NULL;
}

static const struct kernel_function *function_of(struct syscall_finder *finder, const struct frame *frame)
{
	static const struct kernel_function plain;
	uint64_t key = (uintptr_t)frame->place.label;
	struct kernel_function *known = hashmap_get(&finder->functions, key);

	if (!known && (known = remember(finder, &finder->functions, key, sizeof(*known))))
		known->part = syscall_of_name(frame->place.label->text, known->name);
	return known ?: &plain;
}

/* `frame` is the innermost of the program, or NULL. */
static const struct site *site_of(struct syscall_finder *finder, const struct perf_sample *sample,
				  const struct frame *frame)
{
	static const struct site none;

	if (!frame || frame->is_mark)
		return &none;

	const struct code_region *code = symbolizer_code(finder->reader->symbolizer, sample->origin.pid,
							 frame->address - 1, sample->origin.time);
	uint64_t offset = frame->address - code->bias, key = (uintptr_t)code->object * 31 + offset, number;
	struct site *site;

	/* What a program can write to was copied later, and may have been other code then. */
	if (code->cause != GAP_NONE || !code->object || (code->region.mapping->map->flags & MAP_FLAG_MUTABLE))
		return &none;
	if (HASHMAP_FIND(&finder->sites, key, site, site->object == code->object && site->offset == offset))
		return site;
	if (!(site = remember(finder, &finder->sites, key, sizeof(*site))))
		return &none;
	*site = (struct site){code->object, offset,
			      .follows_syscall = syscall_site_before(code->object, offset)};
	if (syscall_site_number(site->object, offset, &number))
		syscall_of_number(object_info(site->object)->machine, number, site->name);
	return site;
}

/* Frames are counted from the innermost. */
struct found_syscall {
	const char *name;
	size_t inner;  /* how many frames lie inside the entry code and the handler */
	size_t kernel; /* how many are the kernel's */
};

static struct found_syscall find_syscall(struct syscall_finder *finder, const struct perf_sample *sample,
					 const struct frame *frames, size_t count)
{
	struct found_syscall found = {0};

	while (found.kernel < count &&
	       is_kernel_address(finder->reader->recording, frames[found.kernel].address))
		found.kernel++;
	found.inner = found.kernel;
	for (size_t i = found.kernel; i-- > 0;) {
		const struct kernel_function *function = function_of(finder, &frames[i]);

		if (function->part == SYSCALL_PART_HANDLER && !found.name)
			found.name = function->name;
		if (function->part == SYSCALL_PART_HANDLER ||
		    (function->part == SYSCALL_PART_ENTRY && !found.name))
			found.inner = i;
	}
	if (found.name || !found.kernel)
		return found;

	const struct site *site =
		site_of(finder, sample, found.kernel < count ? &frames[found.kernel] : NULL);
	const struct kernel_function *body =
		found.inner ? function_of(finder, &frames[found.inner - 1]) : NULL;

	if (found.inner < found.kernel)
		found.name = body && body->part == SYSCALL_PART_BODY ? body->name
			     : *site->name                           ? site->name
								     : UNKNOWN_SYSCALL;
	/* Without the kernel's names, it cannot be told from an interrupt that came as the call returned. */
	else if (!frames[found.kernel - 1].place.symbol && site->follows_syscall)
		found.name = UNKNOWN_SYSCALL;
	return found;
}

const char *syscall_of_sample(struct syscall_finder *finder, const struct perf_sample *sample,
			      const struct frame *frames, size_t count)
{
	return find_syscall(finder, sample, frames, count).name;
}

struct sampling {
	struct syscall_finder finder;
	const struct query *query;
	struct profile *profile;
};

static int add_sample(void *context, const struct busy_sample *busy)
{
	struct sampling *sampling = context;
	const struct recording *recording = sampling->query->recording;
	struct profile *profile = sampling->profile;
	struct profile_node *node = profile_thread(profile, &busy->task);
	struct found_syscall found =
		find_syscall(&sampling->finder, busy->sample, busy->frames, busy->frame_count);
	size_t shown = 0;

	if (found.name) {
		if (found.kernel < busy->frame_count)
			node = profile_child(
				profile, node,
				names_frame(&profile->names, recording, &busy->frames[found.kernel]));
		node = profile_child(profile, node, names_text(&profile->names, NAME_NOTE, found.name));
		/* Time in the entry code itself is not the handler's. */
		shown = found.inner
				?: function_of(&sampling->finder, busy->frames)->part == SYSCALL_PART_ENTRY;
	}
	return profile_add_stack(profile, node, recording, busy->frames, shown, busy->weight) ? 0 : -ENOMEM;
}

static int add_cpu(void *context, const struct recording_cpu *cpu)
{
	const struct sampling *sampling = context;

	return busy_samples_visit(sampling->finder.reader, sampling->query, cpu, add_sample, context);
}

int profile_of_syscalls(struct reader *reader, const struct query *query, struct profile *profile)
{
	struct sampling sampling = {{.reader = reader}, query, profile};
	int r = reader_visit_cpus(reader, query, STREAM_SAMPLES, add_cpu, &sampling);

	syscall_finder_done(&sampling.finder);
	return r < 0 ? r : profile_finish(profile);
}
