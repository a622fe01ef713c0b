/*
 * Holds decoded branches against the branches that the emulated CPUs really took.
 *
 * usage: DECODER | check-branches [--coverage] TRUTH_DIR
 *
 * Input lines start with `[CPU]` and hold `FROM => TO` in hexadecimal. A branch from or to 0 marks a gap and
 * is skipped. Each CPU's branches are cut into the longest runs that occur in its truth file, in order.
 * docs/test-machine.md explains the verdict. This judges the product, so it shares no code with it.
 */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { MAX_CPUS = 1024, MAX_FAULTS = 1000 };

struct branch {
	uint64_t from, to;
};

struct branches {
	struct branch *at;
	size_t count, capacity;
};

/* A stretch of the truth, in branches. */
struct run {
	size_t start, length;
};

struct tally {
	size_t runs, wrong, matched;
	size_t start, end; /* of the first and the last run */
};

/* Input. */

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static uint64_t hex_value(const char *text)
{
	uint64_t value = 0;

	for (; hex_digit(*text) >= 0; text++)
		value = value << 4 | hex_digit(*text);
	return value;
}

/* Reads the hexadecimal words around an arrow. The line's `]` ends the walk to the left at the latest. */
static bool parse_arrow(const char *arrow, struct branch *branch)
{
	const char *from_end = arrow, *from, *to = arrow + 2;

	while (isspace((unsigned char)from_end[-1]))
		from_end--;
	for (from = from_end; hex_digit(from[-1]) >= 0;)
		from--;
	while (isspace((unsigned char)*to))
		to++;
	if (from_end == arrow || from == from_end || isalnum((unsigned char)from[-1]) || from[-1] == '_')
		return false;
	if (to == arrow + 2 || hex_digit(*to) < 0)
		return false;
	*branch = (struct branch){hex_value(from), hex_value(to)};
	return true;
}

static bool parse_line(char *line, unsigned long *cpu, struct branch *branch)
{
	while (isspace((unsigned char)*line))
		line++;
	if (line[0] != '[' || !isdigit((unsigned char)line[1]))
		return false;
	*cpu = strtoul(line + 1, &line, 10);
	if (*line != ']')
		return false;
	while ((line = strstr(line + 1, "=>")))
		if (parse_arrow(line, branch))
			return true;
	return false;
}

static void append(struct branches *list, struct branch branch)
{
	if (list->count == list->capacity) {
		list->capacity = 2 * list->capacity + 4096;
		list->at = reallocarray(list->at, list->capacity, sizeof(branch));
		if (!list->at)
			err(1, "cannot hold the input");
	}
	list->at[list->count++] = branch;
}

/* Returns whether there was any branch. */
static bool read_decoded(struct branches by_cpu[MAX_CPUS])
{
	char *line = NULL;
	size_t size = 0;
	bool any = false;

	while (getline(&line, &size, stdin) >= 0) {
		struct branch branch;
		unsigned long cpu;

		if (!parse_line(line, &cpu, &branch) || !branch.from || !branch.to)
			continue;
		if (cpu >= MAX_CPUS)
			errx(1, "no truth for cpu%lu", cpu);
		append(&by_cpu[cpu], branch);
		any = true;
	}
	free(line);
	return any;
}

/* The truth. */

static FILE *open_truth_file(const char *dir, const char *name, unsigned cpu)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s%u", dir, name, cpu);
	FILE *file = fopen(path, "r");

	if (!file && errno != ENOENT)
		err(1, "%s", path);
	return file;
}

static struct branches map_truth(const char *dir, unsigned cpu)
{
	FILE *file = open_truth_file(dir, "cpu", cpu);
	struct branches truth = {0};
	struct stat st;

	if (!file)
		return truth;
	if (fstat(fileno(file), &st) < 0)
		err(1, "cpu%u in %s", cpu, dir);
	truth.count = st.st_size / sizeof(struct branch);
	if (truth.count)
		truth.at = mmap(NULL, st.st_size, PROT_READ, MAP_SHARED, fileno(file), 0);
	if (truth.at == MAP_FAILED)
		err(1, "cannot map cpu%u in %s", cpu, dir);
	fclose(file);
	return truth;
}

/* Where tracing first stopped at or after position; the truth's end if it never did. */
static size_t next_stop(const char *dir, unsigned cpu, size_t position, size_t truth_end)
{
	FILE *file = open_truth_file(dir, "stops", cpu);
	size_t next = truth_end;
	char line[32];

	if (!file)
		errx(1, "no stops for cpu%u in %s", cpu, dir);
	while (fgets(line, sizeof(line), file)) {
		size_t stop = strtoull(line, NULL, 10) / sizeof(struct branch);

		if (stop >= position && stop < next)
			next = stop;
	}
	fclose(file);
	return next;
}

/* Matching, by Knuth, Morris and Pratt: traces are full of loops, on which a plain search is quadratic. */

static bool same(struct branch a, struct branch b)
{
	return a.from == b.from && a.to == b.to;
}

/* The longest prefix of pattern that is matched once next follows its first `matched` branches. */
static size_t advance(const struct branch *pattern, const size_t *border, size_t matched, struct branch next)
{
	while (matched && !same(pattern[matched], next))
		matched = border[matched - 1];
	return matched + same(pattern[matched], next);
}

/* The first place at or after start that holds the longest prefix of pattern. border has room for count. */
static struct run longest_run(const struct branches *truth, size_t start, const struct branch *pattern,
			      size_t count, size_t *border)
{
	struct run best = {start, 0};
	size_t matched = 0;

	for (size_t i = start; i < truth->count && best.length < count; i++) {
		matched = advance(pattern, border, matched, truth->at[i]);
		if (matched <= best.length)
			continue;
		/* The table grows with the match, so that a short run does not pay for a long pattern. */
		border[matched - 1] =
			matched == 1 ? 0 : advance(pattern, border, border[matched - 2], truth->at[i]);
		best = (struct run){i + 1 - matched, matched};
	}
	return best;
}

static struct tally compare(const struct branches *truth, const struct branches *decoded)
{
	size_t *border = calloc(decoded->count + 1, sizeof(*border));
	struct tally t = {0};

	if (!border)
		err(1, "cannot compare");
	for (size_t done = 0; done < decoded->count && t.runs + t.wrong < MAX_FAULTS;
	     done = t.matched + t.wrong) {
		struct run run = longest_run(truth, t.end, decoded->at + done, decoded->count - done, border);

		if (!run.length) {
			t.wrong++;
			continue;
		}
		if (!t.runs++)
			t.start = run.start;
		t.end = run.start + run.length;
		t.matched += run.length;
	}
	free(border);
	return t;
}

/* Prints the CPU's line, if it was traced or decoded, and returns whether it is exact. */
static bool judge_cpu(const char *dir, unsigned cpu, const struct branches *decoded, bool coverage)
{
	struct branches truth = map_truth(dir, cpu);

	if (!truth.count && decoded->count)
		errx(1, "no truth for cpu%u in %s", cpu, dir);
	if (!truth.count)
		return true;

	struct tally t = compare(&truth, decoded);
	size_t short_by = next_stop(dir, cpu, t.end, truth.count) - t.end;

	printf("cpu%u: %zu branches, %zu runs, %zu wrong, %zu short", cpu, decoded->count, t.runs, t.wrong,
	       short_by);
	if (coverage) {
		/* Rounded down, so that 100.00 means all. */
		size_t share = t.runs ? t.matched * 10000 / (t.end - t.start) : 0;

		printf(", %zu.%02zu%% decoded", share / 100, share % 100);
	}
	puts(t.runs + t.wrong >= MAX_FAULTS ? " (stopped counting)" : "");
	munmap(truth.at, truth.count * sizeof(struct branch));
	return t.runs == 1 && !t.wrong && !short_by;
}

int main(int argc, char **argv)
{
	static struct branches by_cpu[MAX_CPUS];
	bool coverage = argc > 1 && strcmp(argv[1], "--coverage") == 0;

	if (argc != 2 + coverage || argv[argc - 1][0] == '-') {
		fputs("usage: DECODER | check-branches [--coverage] TRUTH_DIR\n", stderr);
		return 2;
	}

	bool exact = read_decoded(by_cpu);

	for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
		exact &= judge_cpu(argv[argc - 1], cpu, &by_cpu[cpu], coverage);
	puts(exact ? "exact" : "not exact");
	return !exact;
}
