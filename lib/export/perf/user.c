/* The names and the maps of the tasks that ran, and an ELF file for each image that they had mapped. */
#include <ctype.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "lib/export/perf/elf.h"
#include "lib/export/perf/export.h"
#include "lib/model/code.h"

enum { FILE_NAME_MAX = 128 };

struct task_export {
	struct perf_export *export;
	struct hashmap threads, processes; /* those that are done */
	struct hashmap paths;              /* below the symfs folder, by the object and the name */
};

static void task_export_done(struct task_export *t)
{
	hashmap_done(&t->threads);
	hashmap_done(&t->processes);
	hashmap_done_free(&t->paths);
}

/* A mapping's path is hostile, and two objects may share one. So only its last part is used, made harmless.
 */
static void choose_name(char name[static FILE_NAME_MAX], const char *path)
{
	const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
	size_t length = 0;

	for (; last[length] && length + 1 < FILE_NAME_MAX; length++) {
		char c = last[length];

		name[length] = (char)(isalnum((unsigned char)c) || (length && strchr("._+-", c)) ? c : '_');
	}
	snprintf(name + length, FILE_NAME_MAX - length, "%s", length ? "" : "anon");
}

struct written_file {
	const struct object *object;
	char path[];
};

/* Gives the file's path as perf is to know it: "/7/libc.so.6". */
static int write_object(struct task_export *t, const struct journal_map *map, struct object *object,
			const char **result)
{
	char name[FILE_NAME_MAX], folder[32], path[sizeof(folder) + FILE_NAME_MAX];

	choose_name(name, map->name);

	uint64_t key = XXH3_64bits_withSeed(name, strlen(name), (uintptr_t)object);
	struct written_file *file;

	if (HASHMAP_FIND(&t->paths, key, file, file->object == object && streq(basename(file->path), name))) {
		*result = file->path;
		return 0;
	}
	snprintf(folder, sizeof(folder), SYMFS_FOLDER "/%zu", t->paths.count + 1);
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	if (mkdirat(t->export->folder, folder, 0700) < 0)
		return negative_errno();

	int fd = perf_export_create(t->export->folder, path);
	int r = fd < 0 ? fd : perf_export_close(fd, perf_elf_write(fd, object));

	if (r < 0)
		return r;

	size_t size = strlen(path) - strlen(SYMFS_FOLDER) + 1;

	file = malloc(sizeof(*file) + size);
	if (!file || hashmap_put(&t->paths, key, file) < 0) {
		free(file);
		return -ENOMEM;
	}
	file->object = object;
	*result = memcpy(file->path, path + strlen(SYMFS_FOLDER), size);
	return 0;
}

static void put_map(struct record_writer *writer, const struct record_origin *origin, struct mapped_code code,
		    const char *path)
{
	enum { FILE_IDENTITY_SIZE = 24 };

	record_begin(writer, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
	record_put(writer, &origin->task, sizeof(origin->task));
	record_put_u64(writer, code.address);
	record_put_u64(writer, code.size);
	record_put_u64(writer, code.offset);
	record_put(writer, NULL, FILE_IDENTITY_SIZE);
	record_put_u32(writer, PROT_READ | PROT_EXEC);
	record_put_u32(writer, MAP_PRIVATE);
	record_put_text(writer, path);
	record_end(writer, origin);
}

/* First a file that does not exist, so that where there is no code perf finds none, and no zeros either. */
static int put_mapping(struct task_export *t, const struct record_origin *origin,
		       const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;
	struct object *object = code_object(t->export->recording, mapping);
	size_t count = 0;
	const struct object_extent *extents = object ? object_extents(object, &count) : NULL;
	char name[FILE_NAME_MAX], absent[FILE_NAME_MAX + 16];
	uint64_t position = PERF_ELF_CODE_START;
	struct mapped_code code;
	const char *path = NULL;

	choose_name(name, map->name);
	snprintf(absent, sizeof(absent), "/not-copied/%s", name);
	put_map(&t->export->sideband, origin, (struct mapped_code){map->start, map->size, 0}, absent);

	for (size_t i = 0; i < count; position += extents[i++].size) {
		position += perf_elf_padding(object, i);
		if (!mapped_code_of(map, &extents[i], &code))
			continue;

		int r = write_object(t, map, object, &path);

		if (r < 0)
			return r;
		code.offset = position + (code.offset - extents[i].offset);
		put_map(&t->export->sideband, origin, code, path);
	}
	return 0;
}

static int put_life(struct task_export *t, int32_t pid, struct time_span life)
{
	CLEANUP(mapping_list_done) struct mapping_list list = {0};
	int r = mapping_list_read(t->export->recording->history, pid, life, &list);

	for (size_t i = 0; i < list.count && r >= 0; i++) {
		const struct record_origin origin =
			export_origin(t->export, (struct task_id){pid, pid},
				      MAX(life.from, list.items[i]->map->header.time));

		r = put_mapping(t, &origin, list.items[i]);
	}
	return r;
}

static void put_names(struct perf_export *export, struct task_id task)
{
	struct time_span span;

	for (uint64_t time = export->start; time != TIME_NEVER; time = MAX(span.until, time + 1)) {
		const char *name = history_comm(export->recording->history, task.tid, time, &span);
		const struct record_origin origin = export_origin(export, task, time);

		if (!name)
			continue;
		record_begin(&export->sideband, PERF_RECORD_COMM, 0);
		record_put(&export->sideband, &task, sizeof(task));
		record_put_text(&export->sideband, name);
		record_end(&export->sideband, &origin);
	}
}

/* Returns 1 if the id is new. */
static int add_id(struct hashmap *ids, int32_t id)
{
	if (hashmap_get(ids, (uint32_t)id))
		return 0;
	return hashmap_put(ids, (uint32_t)id, ids) < 0 ? -ENOMEM : 1;
}

static int put_task(struct task_export *t, struct task_id task)
{
	struct time_span life = {0, t->export->start};
	int r;

	if (task.pid <= 0 || task.tid <= 0)
		return 0;
	if ((r = add_id(&t->threads, task.tid)) > 0)
		put_names(t->export, task);
	if (r < 0 || (r = add_id(&t->processes, task.pid)) <= 0)
		return r;
	while (life.until != TIME_NEVER && r >= 0) {
		life = (struct time_span){
			life.until, history_life(t->export->recording->history, task.pid, life.until).until};
		r = put_life(t, task.pid, life);
	}
	return r;
}

static int put_tasks_of_cpu(void *context, const struct recording_cpu *cpu)
{
	struct task_export *t = context;
	int r = 0;

	for (size_t i = recording_switch_at(cpu, t->export->start); i < cpu->switch_count && r >= 0; i++)
		r = put_task(t, cpu->switches[i].task);
	for (size_t i = 0; i < cpu->sample_count && r >= 0; i++)
		r = put_task(t, (struct task_id){cpu->samples[i].origin.pid, cpu->samples[i].origin.tid});
	return r;
}

int perf_export_tasks(struct perf_export *export)
{
	CLEANUP(task_export_done) struct task_export t = {.export = export};
	int r = mkdirat(export->folder, SYMFS_FOLDER, 0700) < 0 ? negative_errno() : 0;

	for (size_t i = 0; i < export->recording->manifest.cpu_count && r >= 0; i++)
		if (query_has_cpu_index(export->query, i))
			r = samples_visit(export->recording, export->unwinder, i, STREAM_SAMPLES,
					  put_tasks_of_cpu, &t);
	return r;
}
