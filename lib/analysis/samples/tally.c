#include "lib/analysis/samples/tally.h"

void tally_done(struct tally *tally)
{
	free(tally->rows);
	hashmap_done(&tally->numbers);
}

enum { SELF = 1, TOTAL = 2 };

static void row_add(struct tally_row *row, const struct profile_node *node, unsigned parts)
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
		tally->rows[tally->count++] = (struct tally_row){.name = name, .largest = node};
	}

	struct tally_row *row = &tally->rows[number - 1];

	row_add(row, node, parts);
	if (node->total > row->largest->total)
		row->largest = node;
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct tally_row *x = a, *y = b;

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

static const char *syscall_name(const struct profile_node *node)
{
	return node->name && node->name->kind == NAME_NOTE ? node->name->text : NULL;
}

const char *tally_mostly_in(const struct tally_row *row)
{
	const struct profile_node *node = row->largest;
	uint64_t half = node->total / 2;

	for (const struct profile_node *child = node->child; child;) {
		if (child->total > half)
			node = child;
		child = child == node ? child->child : child->sibling;
	}
	return node->name->text;
}

int tally_functions(const struct profile *profile, struct tally *tally)
{
	for (const struct profile_node *node = &profile->root; node; node = profile_next(node, true))
		if (is_function(node) &&
		    tally_add(tally, node->name->text, node, is_recursive(node) ? SELF : SELF | TOTAL) < 0)
			return -ENOMEM;
	tally_sort(tally);
	return 0;
}

int tally_syscalls(const struct profile *profile, struct tally *tally)
{
	for (const struct profile_node *node = &profile->root; node;
	     node = profile_next(node, !syscall_name(node)))
		if (syscall_name(node) && tally_add(tally, syscall_name(node), node, TOTAL) < 0)
			return -ENOMEM;
	tally_sort(tally);
	return 0;
}

static int add_neighbours(struct neighbours *n, const struct profile_node *node)
{
	int r = 0;

	row_add(&n->own, node, is_recursive(node) ? SELF : SELF | TOTAL);
	if (is_recursive(node))
		return 0;
	if (is_function(node->parent))
		r = tally_add(&n->callers, node->parent->name->text, node, TOTAL);
	for (const struct profile_node *child = node->child; child && r >= 0; child = child->sibling)
		r = tally_add(&n->callees, child->name->text, child, TOTAL);
	return r < 0 ? r : tally_add(&n->threads, profile_thread_of(node)->name->text, node, TOTAL);
}

int neighbours_find(const struct profile *profile, const char *wanted, bool is_syscall, struct neighbours *n)
{
	n->near.wanted = wanted;
	for (const struct profile_node *node = &profile->root; node; node = profile_next(node, true)) {
		const char *name = is_function(node) ? node->name->text : NULL;

		if (is_syscall)
			name = syscall_name(node);
		if (name)
			near_names_offer(&n->near, name);
		if (name && name_matches(wanted, name) && add_neighbours(n, node) < 0)
			return -ENOMEM;
	}
	tally_sort(&n->threads);
	tally_sort(&n->callers);
	tally_sort(&n->callees);
	return 0;
}

void neighbours_done(struct neighbours *n)
{
	tally_done(&n->threads);
	tally_done(&n->callers);
	tally_done(&n->callees);
}
