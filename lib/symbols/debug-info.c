#include "lib/symbols/debug-info.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>

#include "common/base/hashmap.h"
#include "common/base/text.h"
#include "lib/symbols/debug-server.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum want { WANT_SYMBOLS, WANT_LINES, WANT_COUNT };

/* What was found for one image. */
struct findings {
	bool searched[WANT_COUNT];
	struct object *symbols;
	struct debug_file *lines_file;
	struct debug_lines *lines;
	bool warned;
};

struct debug_info {
	struct debug_options options;
	pthread_mutex_t lock;
	struct hashmap findings; /* by the address of the image */
	struct debug_server server;
};

struct search {
	struct debug_info *info;
	const struct journal_map *map;
	struct object *image;
	enum want want;
	struct findings *findings;
	bool done;
	struct error refusal; /* of the first file that could not be used */
};

int debug_info_new(const struct debug_options *options, struct debug_info **info)
{
	struct debug_info *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->options = *options;
	pthread_mutex_init(&made->lock, NULL);
	*info = made;
	return 0;
}

void debug_info_free(struct debug_info *info)
{
	struct hashmap_entry *entry;
	size_t position = 0;

	if (!info)
		return;
	while ((entry = hashmap_next(&info->findings, &position))) {
		struct findings *findings = entry->value;

		object_free(findings->symbols);
		debug_lines_free(findings->lines);
		debug_file_free(findings->lines_file);
	}
	hashmap_done_free(&info->findings);
	debug_server_done(&info->server);
	pthread_mutex_destroy(&info->lock);
	free(info);
}

/* Mini debug info does until a whole table turns up. */
static void take_symbols(struct search *search, struct debug_file *file)
{
	struct findings *findings = search->findings;

	if (file->symbols) {
		object_free(findings->symbols);
		findings->symbols = TAKE_PTR(file->symbols);
		search->done = true;
	} else if (!findings->symbols) {
		findings->symbols = debug_file_mini_symbols(file);
	}
}

static int use_file(struct search *search, const char *path, struct error *error)
{
	CLEANUP(debug_file_freep) struct debug_file *file = NULL;
	int r = debug_file_open(path, search->image, search->map->kind == MAP_KIND_KERNEL, &file, error);

	if (r < 0)
		return r;
	if (search->want == WANT_SYMBOLS) {
		take_symbols(search, file);
		return 0;
	}
	r = debug_lines_open(file, &search->findings->lines);
	if (r < 0)
		return error_set(error, r, r == -EBADMSG ? "its DWARF cannot be read" : "%m");
	search->findings->lines_file = TAKE_PTR(file);
	search->done = true;
	return 0;
}

static void try_file(struct search *search, const char *path)
{
	struct error error = {0};

	errno = 0;

	int r = use_file(search, path, &error);

	/* libelf and libdw make it look like a fault of the file. It costs only names, so a warning will do.
	 */
	if (!search->done && errno == ENOMEM)
		r = error_set(&error, -ENOMEM, "%m");
	if (r < 0 && r != -ENOENT && !search->refusal.text[0])
		error_set(&search->refusal, r, "ignored %s: %s", path, error.text);
}

static PRINTF_LIKE(2, 3) void try_path(struct search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	if (!search->done && length > 0 && (size_t)length < sizeof(path))
		try_file(search, path);
}

static void try_beside_file(struct search *search, const char *root, const char *path)
{
	if (path[0] != '/' || strstr(path, "/../"))
		return;

	const char *name = strrchr(path, '/') + 1;
	int folder_length = (int)(name - path);

	try_path(search, "%s%s", root, path);
	try_path(search, "%s%s.debug", root, path);
	try_path(search, "%s%.*s.debug/%s.debug", root, folder_length, path, name);
	try_path(search, "%s%.*s.debug/%s", root, folder_length, path, name);
	try_path(search, "%s" DEBUG_ROOT "%s.debug", root, path);
	try_path(search, "%s" DEBUG_ROOT "%s", root, path);
}

static void try_kernels(struct search *search, const char *root, const char *release)
{
	if (!release || strchr(release, '/') || release[0] == '.')
		return;
	try_path(search, "%s" DEBUG_ROOT "/boot/vmlinux-%s", root, release);
	try_path(search, "%s" DEBUG_ROOT "/lib/modules/%s/vmlinux", root, release);
	try_path(search, "%s/boot/vmlinux-%s", root, release);
	try_path(search, "%s/lib/modules/%s/build/vmlinux", root, release);
}

static void try_root(struct search *search, const char *root)
{
	const struct object_info *info = object_info(search->image);
	char id[2 * BUILD_ID_MAX + 1];

	text_hex(id, info->build_id, info->build_id_size);
	try_path(search, "%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", root, id, id + 2);
	if (search->map->kind == MAP_KIND_KERNEL)
		try_kernels(search, root, search->info->options.kernel_release);
	else if (search->map->kind == MAP_KIND_FILE)
		try_beside_file(search, root, search->map->name);
}

static void try_servers(struct search *search)
{
	CLEANUP(freep) char *path = NULL;
	struct error error = {0};
	int r = debug_server_fetch(&search->info->server, object_info(search->image),
				   search->info->options.warn, &path, &error);

	if (r >= 0)
		try_file(search, path);
	else if (r != -ENOENT)
		search->info->options.warn("gave up on debuginfod: %s", error.text);
}

static void run_search(struct search *search)
{
	const struct debug_options *options = &search->info->options;

	if (options->symfs)
		try_root(search, options->symfs);
	try_root(search, "");
	if (!search->done)
		try_servers(search);
	if (!search->done && search->refusal.text[0] && !search->findings->warned) {
		options->warn("%s", search->refusal.text);
		search->findings->warned = true;
	}
}

/* With the lock held. NULL if there is nothing to go by. */
static struct findings *get_findings(struct debug_info *info, const struct code_region *code, enum want want,
				     struct shortage *shortage)
{
	if (!code->object || !object_info(code->object)->build_id_size)
		return NULL;

	struct findings *findings = hashmap_get(&info->findings, (uintptr_t)code->object);

	if (!findings) {
		findings = calloc(1, sizeof(*findings));
		if (!findings || hashmap_put(&info->findings, (uintptr_t)code->object, findings) < 0) {
			shortage->ran_short = true;
			free(findings);
			return NULL;
		}
	}
	if (!findings->searched[want]) {
		findings->searched[want] = true;
		run_search(&(struct search){.info = info,
					    .map = code->region.mapping->map,
					    .image = code->object,
					    .want = want,
					    .findings = findings});
	}
	return findings;
}

struct object *debug_info_symbols(struct debug_info *info, const struct code_region *code,
				  struct shortage *shortage)
{
	/* kallsyms has named all that vmlinux could, and that is a large file to fetch for nothing. */
	if (!code->region.mapping || code->region.mapping->map->kind == MAP_KIND_KERNEL)
		return NULL;
	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_SYMBOLS, shortage);

	pthread_mutex_unlock(&info->lock);
	return findings ? findings->symbols : NULL;
}

struct source_line debug_info_line(struct debug_info *info, const struct code_region *code, uint64_t address,
				   struct shortage *shortage)
{
	struct source_line line = {0};

	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_LINES, shortage);

	if (findings && findings->lines)
		line = debug_lines_find(findings->lines, address - code->bias);
	pthread_mutex_unlock(&info->lock);
	return line;
}
