#include "common/format/journal/perf-journal.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* A record without its header and trailer. */
struct body {
	const uint8_t *data;
	size_t size;
	uint16_t misc;
	uint64_t time;
};

struct mmap_body {
	int32_t pid, tid;
	uint64_t start, size, offset;
};

struct mmap2_body {
	struct mmap_body mmap;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
};

struct comm_body {
	int32_t pid, tid;
};

struct task_body {
	int32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

struct ksymbol_body {
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
};

struct __attribute__((packed)) poke_body {
	uint64_t address;
	uint16_t old_size, new_size;
};

enum map_kind map_kind_of_name(const char *name)
{
	static const char *const anonymous[] = {
		"//anon",       "[heap]",    "[stack",         "[anon:",
		"[anon_shmem:", "/dev/zero", "/anon_hugepage", "/SYSV",
	};

	if (!*name)
		return MAP_KIND_ANONYMOUS;
	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (startswith(name, anonymous[i]))
			return MAP_KIND_ANONYMOUS;
	if (streq(name, "[vdso]"))
		return MAP_KIND_VDSO;
	return *name == '[' ? MAP_KIND_SPECIAL : MAP_KIND_FILE;
}

bool map_name_is_data(const char *name)
{
	return streq(name, "[heap]") || startswith(name, "[stack");
}

/* The string after a fixed part, or NULL if either is cut short. */
static const char *name_after(const struct body *body, size_t fixed_size)
{
	if (body->size <= fixed_size || !memchr(body->data + fixed_size, 0, body->size - fixed_size))
		return NULL;
	return (const char *)body->data + fixed_size;
}

static int append(struct buffer *journal, const void *fixed, size_t fixed_size, const void *tail,
		  size_t tail_size)
{
	int r = journal_append(journal, fixed, fixed_size, tail, tail_size);

	return r < 0 ? r : 1;
}

static void classify_map(struct journal_map *map, const char *name)
{
	if (map->pid == KERNEL_PID) {
		map->kind = startswith(name, "[kernel.kallsyms") ? MAP_KIND_KERNEL : MAP_KIND_MODULE;
		return;
	}
	map->kind = map_kind_of_name(name);
	if (map->kind == MAP_KIND_ANONYMOUS) {
		map->offset = map->start;
		map->flags |= MAP_FLAG_MUTABLE;
	}
}

static int convert_mmap(const struct body *body, bool extended, struct buffer *journal)
{
	const struct mmap2_body *from = (const void *)body->data;
	const struct mmap_body *range = (const void *)body->data;
	const char *name = name_after(body, extended ? sizeof(*from) : sizeof(*range));
	unsigned mode = body->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct journal_map map = {.header = {.type = JOURNAL_MAP, .time = body->time}};

	if (!name)
		return -EBADMSG;
	/* A guest's kernel would otherwise be laid over the host's. */
	if (body->misc & PERF_RECORD_MISC_MMAP_DATA || mode == PERF_RECORD_MISC_GUEST_KERNEL)
		return 0;
	map.pid = range->pid;
	map.start = range->start;
	map.size = range->size;
	map.offset = range->offset;
	if (extended && !(body->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		map.device = makedev(from->major, from->minor);
		map.inode = from->inode;
		map.generation = from->generation;
	}
	if (extended && from->protection & PROT_WRITE)
		map.flags |= MAP_FLAG_MUTABLE;
	if (extended && from->flags & MAP_SHARED)
		map.flags |= MAP_FLAG_MUTABLE | MAP_FLAG_SHARED;
	classify_map(&map, name);
	return append(journal, &map, sizeof(map), name, strlen(name) + 1);
}

static int convert_comm(const struct body *body, struct buffer *journal)
{
	const struct comm_body *from = (const void *)body->data;
	const char *name = name_after(body, sizeof(*from));
	struct journal_task task = {.header.time = body->time};

	if (!name)
		return -EBADMSG;
	task.header.type = body->misc & PERF_RECORD_MISC_COMM_EXEC ? JOURNAL_EXEC : JOURNAL_COMM;
	task.pid = from->pid;
	task.tid = from->tid;
	memcpy(task.comm, name, strnlen(name, COMM_SIZE - 1));
	return append(journal, &task, sizeof(task), NULL, 0);
}

static int convert_task(const struct body *body, enum journal_type type, struct buffer *journal)
{
	const struct task_body *from = (const void *)body->data;
	struct journal_task task;

	if (body->size < sizeof(*from))
		return -EBADMSG;
	/* perf describes a task that it found running as a fork, and then lists its maps. */
	if (type == JOURNAL_FORK && body->misc & PERF_RECORD_MISC_FORK_EXEC && from->pid == from->tid)
		type = JOURNAL_PROCESS;
	task = (struct journal_task){
		.header = {.type = type, .time = body->time},
		.pid = from->pid,
		.tid = from->tid,
		.parent_pid = from->parent_pid,
		.parent_tid = from->parent_tid,
	};
	return append(journal, &task, sizeof(task), NULL, 0);
}

static int convert_ksymbol(const struct body *body, struct buffer *journal)
{
	const struct ksymbol_body *from = (const void *)body->data;
	const char *name = name_after(body, sizeof(*from));
	struct journal_map map = {.header.time = body->time, .pid = KERNEL_PID};

	if (!name)
		return -EBADMSG;
	map.header.type = from->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? JOURNAL_UNMAP : JOURNAL_MAP;
	map.kind = from->type == PERF_RECORD_KSYMBOL_TYPE_BPF ? MAP_KIND_BPF : MAP_KIND_TRAMPOLINE;
	map.start = map.offset = from->address;
	map.size = from->size;
	return append(journal, &map, sizeof(map), name, strlen(name) + 1);
}

static int convert_poke(const struct body *body, struct buffer *journal)
{
	const struct poke_body *from = (const void *)body->data;
	struct journal_poke poke = {.header = {.type = JOURNAL_POKE, .time = body->time}};

	if (body->size < sizeof(*from) || body->size < sizeof(*from) + from->old_size + from->new_size)
		return -EBADMSG;
	poke.address = from->address;
	poke.old_size = from->old_size;
	poke.new_size = from->new_size;
	return append(journal, &poke, sizeof(poke), from + 1, (size_t)poke.old_size + poke.new_size);
}

/* All tasks outside the event's PID namespace have the id 0, and would lend each other their code. */
static bool is_of_no_task(uint32_t type, const struct body *body)
{
	return (type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2 || type == PERF_RECORD_COMM ||
		type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT) &&
	       body->size >= sizeof(int32_t) && *(const int32_t *)body->data == 0;
}

int perf_record_to_journal(const struct perf_layout *layout, const struct perf_event_header *record,
			   struct buffer *journal)
{
	struct body body = {.data = (const uint8_t *)(record + 1), .misc = record->misc};
	struct perf_origin origin;

	/* A record too short for its trailer is left with no body, which every conversion refuses. */
	if (perf_parse_origin(layout, record, &origin) == 0) {
		body.size = saturating_sub(record->size, sizeof(*record) + perf_trailer_size(layout));
		body.time = origin.time;
	}
	if (is_of_no_task(record->type, &body))
		return 0;
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return convert_mmap(&body, record->type == PERF_RECORD_MMAP2, journal);
	case PERF_RECORD_COMM:
		return convert_comm(&body, journal);
	case PERF_RECORD_FORK:
		return convert_task(&body, JOURNAL_FORK, journal);
	case PERF_RECORD_EXIT:
		return convert_task(&body, JOURNAL_EXIT, journal);
	case PERF_RECORD_KSYMBOL:
		return convert_ksymbol(&body, journal);
	case PERF_RECORD_TEXT_POKE:
		return convert_poke(&body, journal);
	default:
		return 0;
	}
}
