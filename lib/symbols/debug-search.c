#include "lib/symbols/debug-search.h"

#include <fts.h>
#include <stdarg.h>

#include "common/base/text.h"
#include "common/format/journal/module-event.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum { MODULE_FOLDER_DEPTH = 12 };

static void note_link(struct debug_search *search, const struct debug_file *file)
{
	GElf_Shdr header;

	if (!elf_section(&file->reader, ".gnu_debuglink", &header))
		return;

	const char *name = (const char *)file->reader.file + header.sh_offset;

	if (memchr(name, '\0', MIN(header.sh_size, sizeof(search->link))) && !strchr(name, '/'))
		snprintf(search->link, sizeof(search->link), "%s", name);
}

static int use_file(struct debug_search *search, const char *path, struct error *error)
{
	CLEANUP(debug_file_freep) struct debug_file *file = NULL;
	int r = debug_file_open(path, search->image, search->map->kind, &file, error);

	if (r < 0)
		return r;
	note_link(search, file);
	r = search->use(search, &file, error);
	search->done = r > 0;
	return r;
}

static void try_file(struct debug_search *search, const char *path)
{
	struct error error = {0};

	errno = 0;

	int r = use_file(search, path, &error);

	/* libelf and libdw make it look like a fault of the file. It costs only names, so a warning will do.
	 */
	if (!search->done && errno == ENOMEM)
		r = error_set(&error, -ENOMEM, "%m");
	if (r < 0 && r != -ENOENT && !search->refusal.text[0]) {
		error_set(&search->refusal, r, "ignored %s: %s", path, error.text);
		search->is_refusal_usual = r == -ESTALE && streq(path, search->map->name);
	}
}

static PRINTF_LIKE(2, 3) void try_path(struct debug_search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	if (!search->done && length > 0 && (size_t)length < sizeof(path))
		try_file(search, path);
}

/* Where gdb looks for a file that a program's debug link names. */
static void try_name(struct debug_search *search, const char *root, const char *path, const char *name,
		     const char *suffix)
{
	int length = (int)(strrchr(path, '/') + 1 - path);

	try_path(search, "%s%.*s%s%s", root, length, path, name, suffix);
	try_path(search, "%s%.*s.debug/%s%s", root, length, path, name, suffix);
	try_path(search, "%s" DEBUG_ROOT "%.*s%s%s", root, length, path, name, suffix);
	if (*root)
		try_path(search, "%s/%s%s", root, name, suffix);
}

static void try_programs(struct debug_search *search, const char *root, const char *path)
{
	if (path[0] != '/' || strstr(path, "/../"))
		return;

	const char *name = strrchr(path, '/') + 1;
	char link[sizeof(search->link)];

	try_name(search, root, path, name, "");
	try_name(search, root, path, name, ".debug");
	memcpy(link, search->link, sizeof(link));
	if (link[0] && !streq(link, name) && !streq(startswith(link, name) ?: "", ".debug"))
		try_name(search, root, path, link, "");
}

static const char *safe_release(const struct debug_options *options)
{
	const char *release = options->kernel_release;

	return release && !strchr(release, '/') && release[0] != '.' ? release : NULL;
}

static void try_kernels(struct debug_search *search, const char *root, const char *release)
{
	if (*root)
		try_path(search, "%s/vmlinux", root);
	if (!release)
		return;
	try_path(search, "%s" DEBUG_ROOT "/boot/vmlinux-%s", root, release);
	try_path(search, "%s" DEBUG_ROOT "/lib/modules/%s/vmlinux", root, release);
	try_path(search, "%s/boot/vmlinux-%s", root, release);
	try_path(search, "%s/lib/modules/%s/build/vmlinux", root, release);
}

/* A mapping is "nf_nat", its init text, or from perf "[nf_nat]" or ".../nf-nat.ko.xz". */
static void module_name(const char *mapping, char out[static MODULE_NAME_SIZE])
{
	const char *slash = strrchr(mapping, '/'), *name = slash ? slash + 1 : mapping + (mapping[0] == '[');

	snprintf(out, MODULE_NAME_SIZE, "%.*s", (int)strcspn(name, ".] :"), name);
	for (char *dash; (dash = strchr(out, '-'));)
		*dash = '_';
}

static bool is_module_file(const char *file, const char *module)
{
	const char *suffix = strchrnul(file, '.');
	char name[MODULE_NAME_SIZE];

	module_name(file, name);
	return streq(name, module) && (streq(suffix, ".ko") || streq(suffix, ".ko.debug"));
}

/* Debug packages have no modules.dep. */
static void try_module_folder(struct debug_search *search, const char *folder, int depth)
{
	FTS *tree = search->done ? NULL
				 : fts_open((char *[]){(char *)folder, NULL},
					    FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	char module[MODULE_NAME_SIZE];

	if (!tree)
		return;
	module_name(search->map->name, module);
	for (FTSENT *entry; !search->done && (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_D && entry->fts_level >= depth)
			fts_set(tree, entry, FTS_SKIP);
		else if (is_module_file(entry->fts_name, module))
			try_file(search, entry->fts_path);
	}
	fts_close(tree);
}

static void try_modules(struct debug_search *search, const char *root, const char *release)
{
	static const char *const homes[] = {DEBUG_ROOT "/lib/modules", "/lib/modules"};
	char folder[PATH_MAX];

	if (*root)
		try_module_folder(search, root, 1);
	for (size_t i = 0; release && i < ARRAY_SIZE(homes); i++)
		if (snprintf(folder, sizeof(folder), "%s%s/%s", root, homes[i], release) < PATH_MAX)
			try_module_folder(search, folder, MODULE_FOLDER_DEPTH);
}

static const char *build_id_path(const struct object_info *info, char out[static PATH_MAX])
{
	char id[2 * BUILD_ID_MAX + 1];

	text_hex(id, info->build_id, info->build_id_size);
	snprintf(out, PATH_MAX, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2);
	return out;
}

static void try_root(struct debug_search *search, const char *root)
{
	char path[PATH_MAX];

	try_path(search, "%s%s", root, build_id_path(object_info(search->image), path));
	if (search->map->kind == MAP_KIND_KERNEL)
		try_kernels(search, root, safe_release(search->options));
	else if (search->map->kind == MAP_KIND_MODULE)
		try_modules(search, root, safe_release(search->options));
	else if (search->map->kind == MAP_KIND_FILE)
		try_programs(search, root, search->map->name);
}

/* For the caller to free; NULL if no server has it. */
static char *fetch(struct debug_search *search, const struct object_info *info)
{
	struct error error = {0};
	char *path = NULL;
	int r = debug_server_fetch(search->server, info, NULL, search->options->warn, &path, &error);

	if (r < 0 && r != -ENOENT)
		search->options->warn("gave up on debuginfod: %s", error.text);
	return path;
}

void debug_search_run(struct debug_search *search)
{
	const char *symfs = search->options->symfs;

	if (symfs)
		try_root(search, symfs);
	try_root(search, "");
	/* The program may be at its own path, and the file that it links to in the other root. */
	if (symfs && search->link[0] && search->map->kind == MAP_KIND_FILE)
		try_programs(search, symfs, search->map->name);

	CLEANUP(freep) char *path = search->done ? NULL : fetch(search, object_info(search->image));

	if (path)
		try_file(search, path);
}

struct debug_file *debug_search_supplement(struct debug_search *search, const struct debug_file *file)
{
	const char *symfs = search->options->symfs ?: "";
	struct debug_file *found = NULL;
	struct object_info info = {0};
	char by_id[PATH_MAX], path[PATH_MAX];
	GElf_Shdr header;

	if (!elf_section(&file->reader, ".gnu_debugaltlink", &header))
		return NULL;

	/* A path, and then a build id. */
	const char *name = (const char *)file->reader.file + header.sh_offset;
	size_t name_size = strnlen(name, header.sh_size) + 1;

	if (name_size >= header.sh_size || header.sh_size - name_size > BUILD_ID_MAX)
		return NULL;
	info.build_id_size = (uint8_t)(header.sh_size - name_size);
	memcpy(info.build_id, name + name_size, info.build_id_size);
	build_id_path(&info, by_id);

	const char *const places[][2] = {
		{name[0] == '/' ? symfs : file->folder, name}, {"", name}, {symfs, by_id}, {"", by_id}};

	for (size_t i = 0; i < ARRAY_SIZE(places) && !found; i++)
		if (snprintf(path, sizeof(path), "%s/%s", places[i][0], places[i][1]) < PATH_MAX)
			debug_file_open_supplement(path, &info, &found, NULL);

	CLEANUP(freep) char *fetched = found ? NULL : fetch(search, &info);

	if (fetched)
		debug_file_open_supplement(fetched, &info, &found, NULL);
	search->missing_supplement = found ? NULL : name;
	return found;
}

static bool is_packaged(const char *path)
{
	return path[0] != '/' || startswith(path, "/lib") || startswith(path, "/bin/") ||
	       startswith(path, "/sbin/") || (startswith(path, "/usr/") && !startswith(path, "/usr/local/"));
}

void debug_search_advise(const struct debug_options *options, const struct journal_map *map,
			 const struct object *image, char *out, size_t size)
{
	const char *release = safe_release(options) ?: "RELEASE", *slash = strrchr(map->name, '/');
	const char *name = slash ? slash + 1 : map->name;
	char path[PATH_MAX], module[MODULE_NAME_SIZE];

	module_name(map->name, module);
	build_id_path(object_info(image), path);
	if (!object_info(image)->build_id_size)
		snprintf(out, size, "%s would need a build id, by which debug files are matched%s", name,
			 map->kind == MAP_KIND_FILE ? "; link it with --build-id" : "");
	else if (map->kind == MAP_KIND_KERNEL)
		snprintf(out, size,
			 "install linux-image-%s-dbg, or give a folder with its vmlinux as --symfs", release);
	else if (map->kind == MAP_KIND_MODULE)
		snprintf(out, size, "install linux-image-%s-dbg, or give a folder with %s.ko as --symfs",
			 release, module);
	else if (startswith(name, "libc.so") || startswith(name, "ld-linux"))
		snprintf(out, size, "install libc6-dbg, which has %s", path);
	else if (is_packaged(map->name))
		snprintf(out, size, "install the -dbgsym package of %s, which has %s", name, path);
	else
		snprintf(out, size, "build %s with -g, or give a folder with its unstripped file as --symfs",
			 name);
}
