#include "daemon/sideband/module-layout.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "common/base/io.h"

enum role { ROLE_DATA, ROLE_STRUCTURE, ROLE_TEXT, ROLE_INIT_TEXT };

struct section {
	uint64_t address;
	enum role role;
};

static enum role role_of(const char *name)
{
	static const char *const text[] = {".text*", "*.text", ".altinstr_*", "*.plt", ".fixup"};

	for (size_t i = 0; i < ARRAY_SIZE(text); i++)
		if (fnmatch(text[i], name, 0) == 0)
			return startswith(name, ".init") ? ROLE_INIT_TEXT : ROLE_TEXT;
	return streq(name, ".gnu.linkonce.this_module") ? ROLE_STRUCTURE : ROLE_DATA;
}

static int read_sections(const char *module, struct buffer *sections)
{
	char path[PATH_MAX], line[32];

	snprintf(path, sizeof(path), "/sys/module/%s/sections", module);

	CLEANUP(closedirp) DIR *folder = opendir(path);

	if (!folder)
		return negative_errno();
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (entry->d_type == DT_DIR)
			continue;

		int r = read_line(line, sizeof(line), "%s/%s", path, entry->d_name);

		if (r < 0)
			return r;

		struct section section = {strtoull(line, NULL, 16), role_of(entry->d_name)};

		r = section.address ? buffer_append(sections, &section, sizeof(section)) : -EACCES;
		if (r < 0)
			return r;
	}
	return sections->size ? 0 : -ENOENT;
}

/* Text ends before the first section after it that starts a page: what follows has other permissions. */
static struct module_text find_text(const struct buffer *sections, enum role role, uint64_t size_limit)
{
	const struct section *all = (const void *)sections->data, *end = all + sections->size / sizeof(*all);
	uint64_t page_size = getpagesize(), first = UINT64_MAX, last = 0;

	for (const struct section *section = all; section < end; section++) {
		if (section->role == role) {
			first = MIN(first, section->address);
			last = MAX(last, section->address);
		}
	}
	if (!last)
		return (struct module_text){0};

	struct module_text text = {.start = first & ~(page_size - 1), .max_size = size_limit};

	for (const struct section *section = all; section < end; section++)
		if (section->address > last && section->address % page_size == 0)
			text.max_size = MIN(text.max_size, section->address - text.start);
	text.min_size = align_up(last + 1 - text.start, page_size);
	text.max_size = MAX(text.max_size, text.min_size);
	return text;
}

int module_layout_read(const char *name, struct module_layout *layout)
{
	CLEANUP(buffer_done) struct buffer sections = {0};
	uint64_t core_size = 0, init_size = 0;
	int r = read_u64(&init_size, "/sys/module/%s/initsize", name);

	if (r >= 0)
		r = read_u64(&core_size, "/sys/module/%s/coresize", name);
	if (r >= 0)
		r = read_sections(name, &sections);
	if (r < 0)
		return r;
	layout->core = find_text(&sections, ROLE_TEXT, core_size);
	layout->init = find_text(&sections, ROLE_INIT_TEXT, init_size);
	for (const struct section *section = (const void *)sections.data;
	     (uint8_t *)section < sections.data + sections.size; section++)
		if (section->role == ROLE_STRUCTURE)
			layout->structure = section->address;
	return 0;
}

enum module_state module_state_read(const char *name)
{
	char state[16];

	if (read_line(state, sizeof(state), "/sys/module/%s/initstate", name) < 0)
		return MODULE_GOING;
	return streq(state, "coming") ? MODULE_COMING : streq(state, "live") ? MODULE_LIVE : MODULE_GOING;
}

int module_list_read(struct buffer *list)
{
	return read_file_at(AT_FDCWD, "/proc/modules", 16 * MIB, list);
}
