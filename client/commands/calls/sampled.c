/* The three forms of `lookback calls`, from samples. */
#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/sampled.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/call-view.h"
#include "lib/analysis/near-names.h"
#include "lib/analysis/samples/waits.h"

enum { NEIGHBOURS_SHOWN = 5 };

struct row {
	const char *name;
	uint64_t self, total, self_samples, samples;
	const struct profile_node *largest;
};

/* Samples by name. */
struct tally {
	struct row *rows;
	size_t count, capacity;
	struct hashmap numbers; /* of rows, from 1 */
};

static void tally_done(struct tally *tally)
{
	free(tally->rows);
	hashmap_done(&tally->numbers);
}

enum { SELF = 1, TOTAL = 2 };

static void row_add(struct row *row, const struct profile_node *node, unsigned parts)
{
	if (parts & SELF) {
		row->self += node->self;
		row->self_samples += node->self_samples;
	}
	if (parts & TOTAL) {
		row->total += node->total;
		row->samples += node->samples;
	}
}

/* The name is known by its address. */
static int tally_add(struct tally *tally, const char *name, const struct profile_node *node, unsigned parts)
{
	size_t number = (size_t)hashmap_get(&tally->numbers, (uintptr_t)name);

	if (!number) {
		number = tally->count + 1;
		if (ARRAY_RESERVE(tally->rows, tally->capacity, number) < 0 ||
		    hashmap_put(&tally->numbers, (uintptr_t)name, (void *)number) < 0)
			return -ENOMEM;
		tally->rows[tally->count++] = (struct row){.name = name, .largest = node};
	}

	struct row *row = &tally->rows[number - 1];

	row_add(row, node, parts);
	if (node->total > row->largest->total)
		row->largest = node;
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	if (x->self != y->self)
		return COMPARE(y->self, x->self);
	return x->total != y->total ? COMPARE(y->total, x->total) : strcmp(x->name, y->name);
}

static void tally_sort(struct tally *tally)
{
	if (tally->count)
		qsort(tally->rows, tally->count, sizeof(*tally->rows), compare_rows);
}

static bool is_function(const struct profile_node *node)
{
	return node->name && node->name->kind != NAME_THREAD;
}

static bool is_recursive(const struct profile_node *node)
{
	for (const struct profile_node *above = node->parent; above; above = above->parent)
		if (above->name == node->name)
			return true;
	return false;
}

static uint64_t mean_weight(const struct reading *reading, const struct profile *profile)
{
	uint32_t frequency = reading->recording->manifest.recorder.sample_frequency;

	if (profile->root.samples)
		return profile->root.total / profile->root.samples;
	return frequency ? NSEC_PER_SEC / frequency : 0;
}

/* Takes over the fields. */
static int print_json(const struct reading *reading, const struct profile *profile, json_t *fields)
{
	return output_json(object_with(json_pack("{s:s, s:I, s:o}", "from", "samples", "busy_samples",
						 (json_int_t)profile->root.samples, "sample_time",
						 sampled_time_json(reading, mean_weight(reading, profile))),
				       fields),
			   false);
}

static json_t *total_json(const struct reading *reading, const struct profile *profile, const struct row *row)
{
	return json_pack("{s:I, s:f, s:o}", "samples", (json_int_t)row->samples, "share",
			 sampled_share(profile, row->total), "estimate",
			 sampled_time_json(reading, row->total));
}

static json_t *self_json(const struct reading *reading, const struct profile *profile, const struct row *row)
{
	return json_pack("{s:I, s:f, s:o}", "self_samples", (json_int_t)row->self_samples, "self_share",
			 sampled_share(profile, row->self), "self_estimate",
			 sampled_time_json(reading, row->self));
}

typedef json_t *row_fields(const struct reading *reading, const struct profile *profile,
			   const struct row *row);

/* `key` is that of each row's name. `more` may be NULL. */
static json_t *rows_json(const struct reading *reading, const struct profile *profile,
			 const struct tally *tally, size_t count, const char *key, row_fields *more)
{
	json_t *list = json_array();

	for (const struct row *row = tally->rows; count-- > 0; row++) {
		json_t *fields = object_with(json_pack("{s:o}", key, text_json(row->name)),
					     total_json(reading, profile, row));

		list = array_with(list, more ? object_with(fields, more(reading, profile, row)) : fields);
	}
	return list;
}

static int print_functions(const struct reading *reading, const struct profile *profile)
{
	CLEANUP(tally_done) struct tally tally = {0};

	for (const struct profile_node *node = &profile->root; node; node = profile_next(node, true))
		if (is_function(node) &&
		    tally_add(&tally, node->name->text, node, is_recursive(node) ? SELF : SELF | TOTAL) < 0)
			return -ENOMEM;
	tally_sort(&tally);

	size_t shown = call_view_rows(reading, tally.count);

	if (reading->cli->json)
		return print_json(
			reading, profile,
			json_pack("{s:o}", "functions",
				  rows_json(reading, profile, &tally, shown, "function", self_json)));
	sampled_print_heading(reading, profile);
	if (shown)
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, "     self            total         function"));
	for (size_t i = 0; i < shown; i++) {
		const struct row *row = &tally.rows[i];

		terminal_line("%9s %5.1f%% %9s %5.1f%%  %s", SAMPLED_TIME(reading, row->self),
			      sampled_percent(profile, row->self), SAMPLED_TIME(reading, row->total),
			      sampled_percent(profile, row->total), row->name);
	}
	call_view_print_rest(shown, tally.count);
	return 0;
}

/* "read" for __x64_sys_read; NULL for what is no system call's handler. */
static const char *syscall_name(const struct profile_node *node)
{
	static const char *const prefixes[] = {"__x64_sys_",   "__ia32_sys_",         "__ia32_compat_sys_",
					       "__arm64_sys_", "__arm64_compat_sys_", "__do_sys_"};
	const char *name = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(prefixes) && !name && is_function(node); i++)
		name = node->name->kind == NAME_KERNEL ? startswith(node->name->text, prefixes[i]) : NULL;
	return name;
}

static const char *mostly_in(const struct profile_node *node)
{
	uint64_t half = node->total / 2;

	for (const struct profile_node *child = node->child; child;) {
		if (child->total > half)
			node = child;
		child = child == node ? child->child : child->sibling;
	}
	return node->name->text;
}

static json_t *mostly_in_json(const struct reading *reading UNUSED, const struct profile *profile UNUSED,
			      const struct row *row)
{
	return json_pack("{s:o}", "mostly_in", text_json(mostly_in(row->largest)));
}

/* Several handlers give one name, such as __x64_sys_read and __ia32_sys_read. */
static const char *tallied_name(const struct tally *tally, const char *name)
{
	for (size_t i = 0; i < tally->count; i++)
		if (streq(tally->rows[i].name, name))
			return tally->rows[i].name;
	return name;
}

static int print_syscalls(const struct reading *reading, const struct profile *profile)
{
	CLEANUP(tally_done) struct tally tally = {0};

	for (const struct profile_node *node = &profile->root; node;
	     node = profile_next(node, !syscall_name(node)))
		if (syscall_name(node) &&
		    tally_add(&tally, tallied_name(&tally, syscall_name(node)), node, TOTAL) < 0)
			return -ENOMEM;
	tally_sort(&tally);

	size_t shown = call_view_rows(reading, tally.count);

	if (reading->cli->json)
		return print_json(
			reading, profile,
			json_pack("{s:o}", "syscalls",
				  rows_json(reading, profile, &tally, shown, "syscall", mostly_in_json)));
	sampled_print_heading(reading, profile);
	if (shown)
		terminal_line("%s%s%s",
			      STYLED(STYLE_BOLD, "                           total         mostly in"));
	else if (profile->root.total)
		terminal_line("none of them is in a system call");
	for (size_t i = 0; i < shown; i++)
		terminal_line("%-22s %9s %5.1f%%  %s", tally.rows[i].name,
			      SAMPLED_TIME(reading, tally.rows[i].total),
			      sampled_percent(profile, tally.rows[i].total),
			      mostly_in(tally.rows[i].largest));
	call_view_print_rest(shown, tally.count);
	return 0;
}

struct neighbours {
	struct row own;
	struct tally threads, callers, callees;
	struct waits waits;
	struct near_names near;
};

static void neighbours_done(struct neighbours *n)
{
	tally_done(&n->threads);
	tally_done(&n->callers);
	tally_done(&n->callees);
	waits_done(&n->waits);
}

static int add_neighbours(struct neighbours *n, const struct profile_node *node)
{
	const struct profile_node *thread = node;
	int r = 0;

	row_add(&n->own, node, is_recursive(node) ? SELF : SELF | TOTAL);
	if (is_recursive(node))
		return 0;
	while (is_function(thread))
		thread = thread->parent;
	if (is_function(node->parent))
		r = tally_add(&n->callers, node->parent->name->text, node, TOTAL);
	for (const struct profile_node *child = node->child; child && r >= 0; child = child->sibling)
		r = tally_add(&n->callees, child->name->text, child, TOTAL);
	return r < 0 ? r : tally_add(&n->threads, thread->name->text, node, TOTAL);
}

static void print_tally(const struct reading *reading, const char *title, const struct tally *tally,
			uint64_t total)
{
	if (tally->count)
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, title));
	for (size_t i = 0; i < MIN(tally->count, reading->cli->top ? reading->cli->top : NEIGHBOURS_SHOWN);
	     i++)
		terminal_line("%9s %5.1f%%  %s", SAMPLED_TIME(reading, tally->rows[i].total),
			      100.0 * (double)tally->rows[i].total / (double)total, tally->rows[i].name);
}

static int find_neighbours(struct reading *reading, const struct profile *profile, struct neighbours *n)
{
	char near[400];

	for (const struct profile_node *node = &profile->root; node; node = profile_next(node, true)) {
		const char *name = is_function(node) ? node->name->text : NULL;

		if (reading->cli->syscalls)
			name = syscall_name(node) && !syscall_name(node->parent) ? syscall_name(node) : NULL;
		if (name)
			near_names_offer(&n->near, name);
		if (name && name_matches(reading->cli->function, name) && add_neighbours(n, node) < 0)
			return -ENOMEM;
	}
	if (!reading->cli->syscalls && waits_find(reading, &n->waits) < 0)
		return -ENOMEM;
	if (!n->own.total && !n->waits.count)
		return error_set(&reading->error, -ENOENT, "no sample%s shows %s%s",
				 call_view_filter_note(reading), reading->cli->function,
				 near_names_text(&n->near, near, sizeof(near)));
	tally_sort(&n->threads);
	tally_sort(&n->callers);
	tally_sort(&n->callees);
	return 0;
}

static json_t *neighbours_json(struct reading *reading, const struct profile *profile,
			       const struct neighbours *n)
{
	// clang-format off
	json_t *fields = json_pack("{s:o, s:o, s:o, s:o, s:o}",
		"function", text_json(reading->cli->function),
		"threads", rows_json(reading, profile, &n->threads, n->threads.count, "comm", NULL),
		"callers", rows_json(reading, profile, &n->callers, n->callers.count, "function", NULL),
		"callees", rows_json(reading, profile, &n->callees, n->callees.count, "function", NULL),
		"waits", waits_json(reading, &n->waits, n->waits.count));
	// clang-format on

	return object_with(object_with(fields, total_json(reading, profile, &n->own)),
			   self_json(reading, profile, &n->own));
}

static int print_one(struct reading *reading, const struct profile *profile)
{
	CLEANUP(neighbours_done) struct neighbours n = {.near.wanted = reading->cli->function};
	int r = find_neighbours(reading, profile, &n);

	if (r < 0)
		return r;
	if (reading->cli->json)
		return print_json(reading, profile, neighbours_json(reading, profile, &n));
	sampled_print_heading(reading, profile);
	terminal_line("%" PRIu64 " sample%s  total %s (%.1f%%)  self %s (%.1f%%)", n.own.samples,
		      plural(n.own.samples), SAMPLED_TIME(reading, n.own.total),
		      sampled_percent(profile, n.own.total), SAMPLED_TIME(reading, n.own.self),
		      sampled_percent(profile, n.own.self));
	print_tally(reading, "threads:", &n.threads, n.own.total);
	print_tally(reading, "callers:", &n.callers, n.own.total);
	print_tally(reading, "callees:", &n.callees, n.own.total);
	if (!n.waits.count)
		return 0;
	terminal_line("%s%s%s", STYLED(STYLE_BOLD, "asleep:"));
	return waits_print(reading, &n.waits,
			   MIN(n.waits.count, reading->cli->top ? reading->cli->top : NEIGHBOURS_SHOWN));
}

int sampled_calls(struct reading *reading)
{
	CLEANUP(profile_done) struct profile profile = {0};
	int r = sampled_profile(reading, &profile);

	if (r < 0)
		return r;
	if (reading->cli->function)
		return print_one(reading, &profile);
	return reading->cli->syscalls ? print_syscalls(reading, &profile)
				      : print_functions(reading, &profile);
}
