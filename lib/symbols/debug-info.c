#include "lib/symbols/debug-info.h"

#include <pthread.h>

#include "common/base/hashmap.h"
#include "lib/symbols/debug-lines.h"
#include "lib/symbols/debug-search.h"
#include "lib/symbols/debug-sections.h"
#include "lib/symbols/source-text.h"

enum want { WANT_SYMBOLS, WANT_LINES, WANT_COUNT };

/* What was found for one image. */
struct findings {
	const struct journal_map *map; /* one of its mappings */
	struct object *image;
	bool searched[WANT_COUNT];
	struct object *symbols;
	struct debug_file *lines_file, *supplement;
	struct debug_lines *lines;
	bool warned;
	struct error unsaid; /* a refusal that is told only with advice */
};

struct debug_info {
	struct debug_options options;
	pthread_mutex_t lock;
	struct hashmap findings; /* by the address of the image */
	struct hashmap texts;    /* by that of the source file; `info` itself stands for none */
	struct debug_server server;
	const struct findings *without_lines;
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

	if (!info)
		return;
	for (size_t position = 0; (entry = hashmap_next(&info->findings, &position));) {
		struct findings *findings = entry->value;

		object_free(findings->symbols);
		debug_lines_free(findings->lines);
		debug_file_free(findings->lines_file);
		debug_file_free(findings->supplement);
	}
	for (size_t position = 0; (entry = hashmap_next(&info->texts, &position));)
		if (entry->value != info)
			source_text_free(entry->value);
	hashmap_done_free(&info->findings);
	hashmap_done(&info->texts);
	debug_server_done(&info->server);
	pthread_mutex_destroy(&info->lock);
	free(info);
}

/* Mini debug info does until a whole table turns up. */
static int take_symbols(struct debug_search *search, struct debug_file **file, struct error *error UNUSED)
{
	struct findings *findings = search->context;

	if ((*file)->symbols) {
		object_free(findings->symbols);
		findings->symbols = TAKE_PTR((*file)->symbols);
		return 1;
	}
	if (!findings->symbols)
		findings->symbols = debug_file_mini_symbols(*file);
	return 0;
}

/* The two forms by which DWARF refers to one, as LEB128. */
static bool may_use_supplement(const struct debug_file *file)
{
	const Elf_Data *forms = debug_section(file, "abbrev");

	return forms && forms->d_buf &&
	       (memmem(forms->d_buf, forms->d_size, "\xa0\x3e", 2) ||
		memmem(forms->d_buf, forms->d_size, "\xa1\x3e", 2));
}

static int take_lines(struct debug_search *search, struct debug_file **file, struct error *error)
{
	CLEANUP(debug_file_freep)
	struct debug_file *supplement =
		debug_section(*file, "line") ? debug_search_supplement(search, *file) : NULL;
	struct findings *findings = search->context;
	int r = debug_lines_open(*file, supplement, findings, &findings->lines);

	if (r < 0)
		return error_set(error, r, r == -EBADMSG ? "its DWARF cannot be read" : "%m");
	if (search->missing_supplement && may_use_supplement(*file))
		search->options->warn("%s lacks some names without %s", (*file)->path,
				      search->missing_supplement);
	findings->lines_file = TAKE_PTR(*file);
	findings->supplement = TAKE_PTR(supplement);
	return 1;
}

static void search_for(struct debug_info *info, struct findings *findings, enum want want)
{
	struct debug_search search = {.options = &info->options,
				      .server = &info->server,
				      .map = findings->map,
				      .image = findings->image,
				      .use = want == WANT_SYMBOLS ? take_symbols : take_lines,
				      .context = findings};

	if (object_info(findings->image)->build_id_size)
		debug_search_run(&search);
	if (search.done || !search.refusal.text[0] || findings->warned)
		return;
	/* On another machine most programs are of another build, and every stack asks for their lines. */
	findings->warned = want == WANT_SYMBOLS || !search.is_refusal_usual;
	if (findings->warned)
		info->options.warn("%s", search.refusal.text);
	else
		findings->unsaid = search.refusal;
}

static bool may_have_lines(enum map_kind kind)
{
	return kind == MAP_KIND_FILE || kind == MAP_KIND_KERNEL || kind == MAP_KIND_MODULE;
}

/* With the lock held. NULL if there is nothing to go by. */
static struct findings *get_findings(struct debug_info *info, const struct code_region *code, enum want want,
				     struct shortage *shortage)
{
	if (!code->object)
		return NULL;

	struct findings *findings = hashmap_get(&info->findings, (uintptr_t)code->object);

	if (!findings) {
		findings = malloc(sizeof(*findings));
		if (!findings || hashmap_put(&info->findings, (uintptr_t)code->object, findings) < 0) {
			shortage->ran_short = true;
			free(findings);
			return NULL;
		}
		*findings = (struct findings){.map = code->region.mapping->map, .image = code->object};
	}
	if (!findings->searched[want]) {
		findings->searched[want] = true;
		search_for(info, findings, want);
	}
	if (want == WANT_LINES && !findings->lines && !info->without_lines &&
	    may_have_lines(findings->map->kind))
		info->without_lines = findings;
	return findings;
}

struct object *debug_info_symbols(struct debug_info *info, const struct code_region *code,
				  struct shortage *shortage)
{
	/* kallsyms has named all that vmlinux or a module could, and those are large files to fetch for
	 * nothing. */
	if (!code->region.mapping || code->region.mapping->map->pid == KERNEL_PID)
		return NULL;
	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_SYMBOLS, shortage);

	pthread_mutex_unlock(&info->lock);
	return findings ? findings->symbols : NULL;
}

struct source_place debug_info_source(struct debug_info *info, const struct code_region *code,
				      uint64_t address, struct shortage *shortage)
{
	struct source_place place = {0};

	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_LINES, shortage);

	if (findings && findings->lines)
		place = debug_lines_find(findings->lines, address - code->bias, shortage);
	pthread_mutex_unlock(&info->lock);
	return place;
}

size_t debug_info_statements(struct debug_info *info, const struct code_region *code, uint64_t address,
			     struct source_line *found, size_t room, struct shortage *shortage)
{
	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_LINES, shortage);
	size_t count = findings && findings->lines
			       ? debug_lines_statements(findings->lines, address - code->bias, found, room)
			       : 0;

	pthread_mutex_unlock(&info->lock);
	return count;
}

const struct debug_file *debug_info_file(struct debug_info *info, const struct code_region *code,
					 struct shortage *shortage)
{
	pthread_mutex_lock(&info->lock);

	const struct findings *findings = get_findings(info, code, WANT_LINES, shortage);

	pthread_mutex_unlock(&info->lock);
	return findings ? findings->lines_file : NULL;
}

/* With the lock held. */
static const struct source_text *get_text(struct debug_info *info, const struct source_file *file)
{
	const struct findings *findings = file->owner;
	void *known = hashmap_get(&info->texts, (uintptr_t)file);

	if (known)
		return known == info ? NULL : known;

	struct source_text *text = source_text_find(&(struct source_search){&info->options, &info->server,
									    object_info(findings->image),
									    findings->lines_file->modified},
						    file);

	if (hashmap_put(&info->texts, (uintptr_t)file, (void *)text ?: info) == 0)
		return text;
	source_text_free(text);
	return NULL;
}

const char *debug_info_text(struct debug_info *info, const struct source_scope *scope,
			    struct source_line line)
{
	if (!line.file)
		return NULL;
	pthread_mutex_lock(&info->lock);

	const struct source_text *text = get_text(info, line.file);

	pthread_mutex_unlock(&info->lock);
	return text ? source_text_line(text, scope, line.number) : NULL;
}

bool debug_info_advise(struct debug_info *info, char *out, size_t size)
{
	pthread_mutex_lock(&info->lock);

	const struct findings *findings = info->without_lines;

	pthread_mutex_unlock(&info->lock);
	if (findings && findings->unsaid.text[0] && !findings->warned)
		info->options.warn("%s", findings->unsaid.text);
	if (findings)
		debug_search_advise(&info->options, findings->map, findings->image, out, size);
	return findings;
}

void debug_info_forget_misses(struct debug_info *info)
{
	pthread_mutex_lock(&info->lock);
	info->without_lines = NULL;
	pthread_mutex_unlock(&info->lock);
}
