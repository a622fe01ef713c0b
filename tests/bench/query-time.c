/*
 * usage: query-time SNAPSHOT FUNCTION
 * Opens a recording once, as a viewer would, and times the call trees of queries that are spread over it.
 * Prints a line for each kind of query: its name, then the median and the longest in seconds, then the same
 * in CPU time.
 */
#include <err.h>
#include <time.h>

#include "lib/analysis/calls/list.h"
#include "lib/analysis/calls/tree.h"

enum { QUERIES = 21 };

struct timings {
	double wall[QUERIES], cpu[QUERIES];
};

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / NSEC_PER_SEC;
}

static void time_tree(struct reader *reader, const struct query *query, struct timings *timings, size_t index)
{
	double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
	struct call_tree *tree = NULL;
	struct error error = {0};

	if (call_tree_make(reader, query, &(struct tree_options){0}, &tree, &error) < 0)
		errx(1, "%s", error.text);
	if (!tree->count)
		errx(1, "a query gave no calls");
	call_tree_free(tree);
	timings->wall[index] = seconds(CLOCK_MONOTONIC) - wall;
	timings->cpu[index] = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
}

static int compare_seconds(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static void report(const char *name, struct timings *timings)
{
	qsort(timings->wall, QUERIES, sizeof(double), compare_seconds);
	qsort(timings->cpu, QUERIES, sizeof(double), compare_seconds);
	printf("%s\t%.6f\t%.6f\t%.6f\t%.6f\n", name, timings->wall[QUERIES / 2], timings->wall[QUERIES - 1],
	       timings->cpu[QUERIES / 2], timings->cpu[QUERIES - 1]);
}

/* `cpus` is NULL for all. The times lie in the window of the first CPU, and follow in no order. */
static void time_milliseconds(struct reader *reader, const char *name, const struct cpu_mask *cpus)
{
	struct time_span window = calls_totals(reader->calls, 0)->window;
	struct query query = query_all(reader->recording);
	struct timings timings;

	query.cpus = cpus;
	for (size_t i = 0; i < QUERIES; i++) {
		query.from = window.from + (window.until - window.from) / QUERIES * (i * 8 % QUERIES);
		query.until = query.from + NSEC_PER_MSEC;
		time_tree(reader, &query, &timings, i);
	}
	report(name, &timings);
}

static void time_calls(struct reader *reader, const struct call_list *list)
{
	struct query query = query_all(reader->recording);
	struct timings timings;

	for (size_t i = 0; i < QUERIES; i++) {
		query.call = &list->records[(i * 8 % QUERIES) * list->count / QUERIES].id;
		time_tree(reader, &query, &timings, i);
	}
	report("one call", &timings);
}

int main(int argc, char **argv)
{
	CLEANUP(reader_freep) struct reader *reader = NULL;
	CLEANUP(call_list_done) struct call_list list = {0};
	struct cpu_mask first_cpu = {0};
	struct error error = {0};

	if (argc != 3)
		errx(2, "usage: query-time SNAPSHOT FUNCTION");
	if (reader_open(argv[1], &(struct reader_options){0}, &reader, &error) < 0)
		errx(1, "%s", error.text);

	const struct query all = query_all(reader->recording);

	if (call_list_find(reader, &all, (struct call_subject){.name = argv[2]}, &list, &error) < 0)
		errx(1, "%s", error.text);
	cpu_mask_add(&first_cpu, reader->recording->manifest.cpus[0].cpu);
	time_milliseconds(reader, "1 ms", NULL);
	time_milliseconds(reader, "1 ms of one CPU", &first_cpu);
	time_calls(reader, &list);
	return 0;
}
