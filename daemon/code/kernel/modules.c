#include "daemon/code/kernel/modules.h"

#include "daemon/code/kernel/notes.h"
#include "daemon/sideband/module-layout.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"

/* Past this much text that waits for symbols, a module goes without. */
#define HELD_MAX (64 * MIB)
/* A module's symbols go a moment after the event that says they will. */
#define SHRINK_DELAY (10 * NSEC_PER_MSEC)

enum { MODULES_MAX = 8192, SHRINKS_KEPT = 256 };

/* Whoever sets STAGE_BUSY may use the module without the lock, and it is not freed meanwhile. */
enum stage { STAGE_NOTICED, STAGE_BUSY, STAGE_UNNAMED, STAGE_STORED };

struct text {
	struct kernel_copy copy;
	uint64_t max_size; /* if not 0, its end is not known, and it was read as far as this */
	uint64_t until;    /* TIME_NEVER while it is there */
	bool mapped;       /* the journal has its start but not its end */
};

/* One load of a module. */
struct module {
	struct module *next; /* the newest comes first */
	enum stage stage;
	int32_t loader; /* the thread that runs its init function, or 0 */
	uint64_t loaded, init_function;
	struct text core, init;
	struct text *thunks; /* they live as long as the core */
	size_t thunk_count;
	char name[MODULE_NAME_SIZE], init_name[MODULE_NAME_SIZE + sizeof(MODULE_INIT_SUFFIX)],
		thunks_name[ITS_NAME_SIZE];
};

struct kernel_modules {
	const struct kernel_copier *copier;
	pthread_mutex_t lock;
	struct module *list;
	size_t count;
	uint64_t shrinks[SHRINKS_KEPT]; /* the times of the latest, in a ring */
	size_t shrink_count;
};

static void module_free(struct module *module)
{
	kernel_copy_done(&module->core.copy);
	kernel_copy_done(&module->init.copy);
	for (size_t i = 0; i < module->thunk_count; i++)
		kernel_copy_done(&module->thunks[i].copy);
	free(module->thunks);
	free(module);
}

static void forget_finished(struct kernel_modules *modules)
{
	for (struct module **link = &modules->list, *module; (module = *link);) {
		if (module->stage == STAGE_STORED && module->core.until != TIME_NEVER) {
			*link = module->next;
			modules->count--;
			module_free(module);
		} else {
			link = &module->next;
		}
	}
}

static struct module *find_loaded(const struct kernel_modules *modules, const char *name)
{
	struct module *module = modules->list;

	while (module && (module->core.until != TIME_NEVER || !streq(module->name, name)))
		module = module->next;
	return module;
}

static struct text new_text(const struct kernel_modules *modules, const char *name)
{
	return (struct text){
		.copy = {.part = {.kind = MAP_KIND_MODULE, .name = name},
			 .code_id = live_journal_new_code_id(modules->copier->journal)},
		.until = TIME_NEVER,
	};
}

static struct module *add_module(struct kernel_modules *modules, const char *name, uint64_t time,
				 int32_t loader)
{
	struct module *module = modules->count < MODULES_MAX ? malloc(sizeof(*module)) : NULL;

	if (!module)
		return NULL;
	*module = (struct module){.next = modules->list, .loader = loader, .loaded = time};
	snprintf(module->name, sizeof(module->name), "%s", name);
	snprintf(module->init_name, sizeof(module->init_name), "%s" MODULE_INIT_SUFFIX, module->name);
	snprintf(module->thunks_name, sizeof(module->thunks_name), "%s" ITS_THUNKS_SUFFIX, module->name);
	module->core = new_text(modules, module->name);
	module->init = new_text(modules, module->init_name);
	modules->list = module;
	modules->count++;
	return module;
}

static void end_text(const struct kernel_modules *modules, struct text *text, uint64_t time)
{
	text->until = MIN(text->until, time);
	if (text->mapped && text->until != TIME_NEVER) {
		kernel_copy_announce(modules->copier, &text->copy, JOURNAL_UNMAP, text->until);
		text->mapped = false;
	}
}

static void end_module(const struct kernel_modules *modules, struct module *module, uint64_t time)
{
	end_text(modules, &module->core, MAX(time, module->loaded));
	end_text(modules, &module->init, MAX(time, module->loaded));
	for (size_t i = 0; i < module->thunk_count; i++)
		end_text(modules, &module->thunks[i], module->core.until);
}

static void begin_text(const struct kernel_modules *modules, const struct module *module, struct text *text)
{
	kernel_copy_announce(modules->copier, &text->copy, JOURNAL_MAP, module->loaded);
	text->mapped = text->copy.part.size > 0;
	end_text(modules, text, TIME_NEVER);
}

static void end_init(const struct kernel_modules *modules, const struct journal_module *event)
{
	for (struct module *module = modules->list; module; module = module->next) {
		if (module->loader == event->tid && module->init.until == TIME_NEVER) {
			module->init_function = event->init_function;
			end_text(modules, &module->init, event->header.time);
			return;
		}
	}
}

void kernel_modules_notice(struct kernel_modules *modules, const struct journal_module *event)
{
	LOCKED(&modules->lock);
	struct module *module = find_loaded(modules, event->name);

	if (module)
		end_module(modules, module, event->header.time);
	if (event->change == MODULE_INITIALIZED)
		end_init(modules, event);
	if (event->change == MODULE_LOADED)
		add_module(modules, event->name, event->header.time, event->tid);
	else
		modules->shrinks[modules->shrink_count++ % SHRINKS_KEPT] = event->header.time;
	forget_finished(modules);
}

/* Text may be followed at once by another module's, so only the kernel's own structure tells where it ends.
 */
static void read_text(const struct kernel_copier *copier, const struct module_layout *layout, int which,
		      struct text *text)
{
	const struct module_text *place = which == MODULE_CORE_TEXT ? &layout->core : &layout->init;
	const struct module_text_members *members = &copier->layout.module_texts[which];
	uint64_t size = 0;

	if (copier->text == CODE_COPIED && members->start.size &&
	    kcore_value(copier->kcore, layout->structure, members->start) == place->start)
		size = MIN(kcore_value(copier->kcore, layout->structure, members->size), place->max_size);
	text->max_size = size ? 0 : place->max_size;
	text->copy.part.start = place->start;
	text->copy.part.size = size ? size : place->max_size;
	kernel_copy_read(copier, &text->copy);
	text->copy.part.size = size ? size : place->min_size;
}

static void read_thunks(struct kernel_modules *modules, struct module *module)
{
	CLEANUP(its_pages_done) struct its_pages pages = {0};
	const struct kernel_copier *copier = modules->copier;

	(void)kernel_copier_find_thunks(copier, &module->core.copy.part, &pages);
	(void)kernel_copier_find_thunks(copier, &module->init.copy.part, &pages);

	struct text *thunks = pages.count ? calloc(pages.count, sizeof(*thunks)) : NULL;

	for (size_t i = 0; thunks && i < pages.count; i++) {
		thunks[i] = new_text(modules, NULL);
		thunks[i].copy.part = its_thunks_part(module->thunks_name, pages.addresses[i]);
		kernel_copy_read(copier, &thunks[i].copy);
	}

	LOCKED(&modules->lock);

	module->thunks = thunks;
	module->thunk_count = thunks ? pages.count : 0;
}

/* A mapping of no size still names the module in a snapshot's warnings. Its init function has a known place.
 */
static void begin_unlocated(const struct kernel_modules *modules, struct module *module, enum code_status why)
{
	module->core.copy.status = module->init.copy.status = why;
	module->core.copy.part.size = module->init.copy.part.size = 0;
	kernel_copy_done(&module->core.copy);
	kernel_copy_done(&module->init.copy);
	while (module->thunk_count)
		kernel_copy_done(&module->thunks[--module->thunk_count].copy);
	begin_text(modules, module, &module->core);
	if (!module->init_function || why != CODE_GONE)
		return;
	module->init.copy.part.start = module->init_function & ~(uint64_t)(getpagesize() - 1);
	module->init.copy.part.size = getpagesize();
	begin_text(modules, module, &module->init);
}

/* The kernel tells of an end before it frees the text, so what was read before a quiet drain is the module's.
 */
static void locate_and_read(struct kernel_modules *modules, struct module *module)
{
	const struct kernel_copier *copier = modules->copier;
	struct module_layout layout = {0};
	int r = module_layout_read(module->name, &layout);

	if (layout.init.start && module->loader)
		read_text(copier, &layout, MODULE_INIT_TEXT, &module->init);

	enum module_state state = module_state_read(module->name);
	bool coming = state == MODULE_COMING;

	if (layout.core.start)
		read_text(copier, &layout, MODULE_CORE_TEXT, &module->core);
	read_thunks(modules, module);
	kernel_notes_read_build_id(module->name, &module->core.copy.part.info);
	module->init.copy.part.info = module->core.copy.part.info;
	sideband_rings_drain(copier->rings);

	LOCKED(&modules->lock);

	/* If it was found and not reported, its end may have been reported before that. */
	if (!module->loader && state == MODULE_GOING)
		end_module(modules, module, perf_clock_now());
	if (module->core.until != TIME_NEVER || sideband_rings_lost_since(copier->rings, module->loaded)) {
		begin_unlocated(modules, module, CODE_GONE);
		return;
	}
	if (r < 0) {
		begin_unlocated(modules, module, r == -EACCES ? CODE_DENIED : CODE_UNREADABLE);
		return;
	}
	if (layout.core.start)
		begin_text(modules, module, &module->core);
	for (size_t i = 0; i < module->thunk_count; i++)
		begin_text(modules, module, &module->thunks[i]);
	if (!coming) {
		kernel_copy_discard(&module->init.copy);
		module->init.copy.part.size = MIN(module->init.copy.part.size, layout.init.min_size);
	}
	/* Without an init function, nothing would end the init text, and none of it runs. */
	if (!coming && !module->init_function)
		module->init.copy.part.size = 0;
	if (module->init.copy.part.size)
		begin_text(modules, module, &module->init);
}

/* Where its end is not known, the text reaches as far as its symbols. */
static void extend_to_symbols(struct kernel_modules *modules, struct module *module,
			      const struct kernel_scan *scan)
{
	struct kernel_part *part = &module->core.copy.part;
	struct kernel_part widest = {.start = part->start, .size = module->core.max_size};

	kernel_scan_find_symbols(scan, module->name, &widest);
	if (!widest.symbol_count)
		return;

	uint64_t size =
		align_up(widest.symbols[widest.symbol_count - 1].address + 1 - part->start, getpagesize());
	LOCKED(&modules->lock);

	if (module->core.mapped && size > part->size) {
		part->size = MIN(size, widest.size);
		begin_text(modules, module, &module->core);
	}
}

/* Symbols are of this load of the module only if it outlived the scan. */
static void store(struct kernel_modules *modules, struct module *module, const struct kernel_scan *scan)
{
	struct kernel_copy *copies[] = {&module->core.copy, &module->init.copy};

	pthread_mutex_lock(&modules->lock);
	bool named = scan && module->core.until > scan->ended;
	pthread_mutex_unlock(&modules->lock);

	if (named)
		extend_to_symbols(modules, module, scan);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++) {
		if (named)
			kernel_scan_find_symbols(scan, module->name, &copies[i]->part);
		if (copies[i]->part.size || copies[i]->status != CODE_COPIED)
			kernel_copy_store(modules->copier, copies[i]);
		kernel_copy_done(copies[i]);
	}
	for (size_t i = 0; i < module->thunk_count; i++) {
		kernel_copy_store(modules->copier, &module->thunks[i].copy);
		kernel_copy_done(&module->thunks[i].copy);
	}

	LOCKED(&modules->lock);

	module->stage = STAGE_STORED;
	forget_finished(modules);
}

/* Takes the newest, whose init text is the likeliest to be there still. */
static struct module *take(struct kernel_modules *modules, enum stage stage, uint64_t loaded_by)
{
	LOCKED(&modules->lock);
	struct module *module = modules->list;

	while (module && (module->stage != stage || module->loaded > loaded_by))
		module = module->next;
	if (module)
		module->stage = STAGE_BUSY;
	return module;
}

static bool hold_for_symbols(struct kernel_modules *modules, struct module *module)
{
	LOCKED(&modules->lock);
	uint64_t held = 0;

	for (const struct module *other = modules->list; other; other = other->next)
		if (other->stage == STAGE_UNNAMED && other->core.copy.bytes)
			held += other->core.copy.part.size;
	if (!module->core.mapped || held > HELD_MAX)
		return false;
	module->stage = STAGE_UNNAMED;
	return true;
}

bool kernel_modules_copy(struct kernel_modules *modules)
{
	bool unnamed = false;

	for (struct module *module; (module = take(modules, STAGE_NOTICED, TIME_NEVER));) {
		locate_and_read(modules, module);
		if (hold_for_symbols(modules, module))
			unnamed = true;
		else
			store(modules, module, NULL);
	}
	return unnamed;
}

bool kernel_modules_shrank(struct kernel_modules *modules, struct time_span span)
{
	sideband_rings_drain(modules->copier->rings);

	LOCKED(&modules->lock);
	uint64_t from = saturating_sub(span.from, SHRINK_DELAY);

	for (size_t i = 0; i < SHRINKS_KEPT; i++)
		if (modules->shrinks[i] > from && modules->shrinks[i] < span.until)
			return true;
	return modules->shrinks[modules->shrink_count % SHRINKS_KEPT] > from;
}

void kernel_modules_name(struct kernel_modules *modules, const struct kernel_scan *scan)
{
	for (struct module *module; (module = take(modules, STAGE_UNNAMED, scan->began));)
		store(modules, module, scan);
}

static void end_all_before(struct kernel_modules *modules, uint64_t time)
{
	LOCKED(&modules->lock);

	for (struct module *module = modules->list; module; module = module->next)
		if (module->loaded < time)
			end_module(modules, module, time);
	forget_finished(modules);
}

/* Returns NULL if events have told of the module since. */
static struct module *add_found(struct kernel_modules *modules, const char *name, uint64_t time)
{
	/* Its load may be reported yet, and then another module was perhaps there before. */
	if (module_state_read(name) == MODULE_COMING)
		time = perf_clock_now();
	sideband_rings_drain(modules->copier->rings);

	LOCKED(&modules->lock);
	struct module *module = find_loaded(modules, name) ? NULL : add_module(modules, name, time, 0);

	if (module)
		module->stage = STAGE_BUSY;
	return module;
}

void kernel_modules_rescan(struct kernel_modules *modules, const struct kernel_scan *scan, uint64_t time)
{
	CLEANUP(buffer_done) struct buffer list = {0};

	end_all_before(modules, time);
	if (module_list_read(&list) < 0)
		return;
	for (char *rest = (char *)list.data, *line; (line = strsep(&rest, "\n")) && *line;) {
		struct module *module = add_found(modules, strsep(&line, " "), time);

		if (module) {
			locate_and_read(modules, module);
			store(modules, module, module->loaded == time ? scan : NULL);
		}
	}
}

int kernel_modules_new(const struct kernel_copier *copier, struct kernel_modules **result)
{
	struct kernel_modules *modules = malloc(sizeof(*modules));

	if (!modules)
		return -ENOMEM;
	*modules = (struct kernel_modules){.copier = copier, .lock = PTHREAD_MUTEX_INITIALIZER};
	*result = modules;
	return 0;
}

void kernel_modules_free(struct kernel_modules *modules)
{
	if (!modules)
		return;
	for (struct module *module; (module = modules->list);) {
		modules->list = module->next;
		module_free(module);
	}
	free(modules);
}
