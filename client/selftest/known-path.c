#include "client/selftest/known-path.h"

/* So many edges hold some 30 random bits, and so occur at only one place outside a recursion. */
enum { ANCHOR_EDGES = 64 };

void path_script(uint8_t script[static PATH_ROUNDS])
{
	static const enum action rare[] = {ACTION_SYSCALL, ACTION_SIGNAL, ACTION_FAULT, ACTION_RECURSION};
	enum { RARE_EVERY = 128 };
	uint64_t state = 0x6c6f6f6b6261636b;

	for (size_t round = 0; round < PATH_ROUNDS; round++) {
		enum action action = ACTION_NOTHING;

		if (round == PATH_ROUNDS / 2)
			action = ACTION_MIGRATION;
		else if (round % RARE_EVERY == RARE_EVERY / 2)
			action = rare[round / RARE_EVERY % ARRAY_SIZE(rare)];
		state = state * 6364136223846793005 + 1442695040888963407;
		script[round] = (uint8_t)(state >> (64 - ROUND_ACTION_SHIFT) | action << ROUND_ACTION_SHIFT);
	}
}

static uint8_t *expect_action(uint8_t *at, enum action action)
{
	*at++ = EDGE_TO_NOTHING + action;
	switch (action) {
	case ACTION_NOTHING:
		break;
	case ACTION_SYSCALL:
		*at++ = EDGE_GETPPID;
		break;
	case ACTION_SIGNAL:
		*at++ = EDGE_KILL;
		*at++ = EDGE_LEAVE_HANDLER;
		*at++ = EDGE_SIGRETURN;
		break;
	case ACTION_FAULT:
		*at++ = EDGE_MADVISE;
		*at++ = EDGE_FAULT;
		break;
	case ACTION_MIGRATION:
		*at++ = EDGE_MIGRATE;
		break;
	case ACTION_RECURSION:
		*at++ = EDGE_RECURSE;
		for (int depth = 1; depth < RECURSION_DEPTH; depth++)
			*at++ = EDGE_DESCEND;
		*at++ = EDGE_BOTTOM;
		for (int depth = 1; depth < RECURSION_DEPTH; depth++)
			*at++ = EDGE_ASCEND;
		*at++ = EDGE_SURFACE;
		break;
	}
	*at++ = EDGE_FROM_NOTHING + action;
	return at;
}

int path_expect(struct buffer *edges)
{
	uint8_t script[PATH_ROUNDS];

	path_script(script);
	for (size_t round = 0; round < PATH_ROUNDS; round++) {
		uint8_t taken[2 * RECURSION_DEPTH + 16], *at = taken;
		unsigned callee = script[round] >> ROUND_CALLEE_SHIFT & (CALLEES - 1);

		if (script[round] & ROUND_CALLS) {
			*at++ = EDGE_CALL;
			*at++ = EDGE_RETURN;
		} else {
			*at++ = EDGE_SKIP;
		}
		*at++ = EDGE_CALL_0 + callee;
		*at++ = EDGE_RETURN_0 + callee;
		at = expect_action(at, script[round] >> ROUND_ACTION_SHIFT);
		if (round + 1 < PATH_ROUNDS)
			*at++ = EDGE_AGAIN;
		if (buffer_append(edges, taken, (size_t)(at - taken)) < 0)
			return -ENOMEM;
	}
	return 0;
}

enum branch_kind edge_kind(enum edge edge)
{
#define EDGE_KIND(name, kind, from, to) BRANCH_##kind,
	static const uint8_t kinds[] = {PATH_EDGES(EDGE_KIND)};
#undef EDGE_KIND

	return kinds[edge];
}

enum edge edge_find(enum branch_kind kind, uint64_t from, uint64_t to)
{
	enum edge edge = 0;

	while (edge < EDGES && (selftest_edges[edge].from != from || selftest_edges[edge].to != to ||
				edge_kind(edge) != kind))
		edge++;
	return edge;
}

struct comparison {
	struct path_difference difference;
	size_t next; /* in the expected path */
	bool after_gap, excused;
};

static void note_difference(struct comparison *c)
{
	if (!path_differs(&c->difference))
		c->difference.first = c->next;
}

static void skip_to(struct comparison *c, size_t next)
{
	if (next > c->next && !c->excused)
		note_difference(c);
	c->difference.missing += next - c->next;
	c->difference.excused += c->excused ? next - c->next : 0;
	c->next = next;
}

/* The first place in the rest of the expected path from which the decoded one goes on. NULL if there is none.
 */
static const uint8_t *find_anchor(const struct buffer *expected, size_t next, const uint8_t *decoded,
				  size_t left)
{
	size_t length = 0, choices = 0;

	/* A recursion looks the same at every depth, so its edges do not count. */
	for (; length < left && choices < ANCHOR_EDGES && decoded[length] < EDGES; length++)
		choices += decoded[length] != EDGE_DESCEND && decoded[length] != EDGE_ASCEND;
	return length ? memmem(expected->data + next, expected->size - next, decoded, length) : NULL;
}

struct path_difference path_compare(const struct buffer *expected, const struct buffer *decoded)
{
	struct comparison c = {.difference.expected = expected->size};

	for (size_t i = 0; i < decoded->size; i++) {
		uint8_t edge = decoded->data[i];

		if (edge == EDGE_GAP || edge == EDGE_EXCUSED_GAP) {
			c.after_gap = true;
			c.excused |= edge == EDGE_EXCUSED_GAP;
			continue;
		}
		if (c.after_gap || c.next == expected->size || expected->data[c.next] != edge) {
			const uint8_t *anchor =
				find_anchor(expected, c.next, decoded->data + i, decoded->size - i);

			if (!anchor) {
				note_difference(&c);
				c.difference.wrong++;
				c.after_gap = true;
				continue;
			}
			skip_to(&c, (size_t)(anchor - expected->data));
		}
		c.after_gap = c.excused = false;
		c.difference.right++;
		c.next++;
	}
	skip_to(&c, expected->size);
	return c.difference;
}
