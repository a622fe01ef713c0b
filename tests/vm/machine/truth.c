#include "truth.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static FILE *open_for_append(const struct truth *truth, const char *name)
{
	g_autofree char *path = g_strdup_printf("%s/%s%u", truth->dir, name, truth->cpu);
	FILE *file = fopen(path, "a");

	if (!file && errno != ENOENT)
		g_error("cannot write %s: %s", path, g_strerror(errno));
	return file;
}

static void close_checked(FILE **file)
{
	if (*file && (ferror(*file) || fclose(*file)))
		g_error("cannot write the truth: %s", g_strerror(errno));
	*file = NULL;
}

void truth_start(struct truth *truth)
{
	if (!truth->dir)
		return;
	truth->stops = open_for_append(truth, "stops");
	if (truth->stops)
		truth->branches = open_for_append(truth, "cpu");
}

void truth_take_back(struct truth *truth, uint64_t count)
{
	FILE *file = truth->branches;

	if (file &&
	    (fflush(file) || ftruncate(fileno(file), ftell(file) - (long)(2 * sizeof(uint64_t) * count)) ||
	     fseek(file, 0, SEEK_END)))
		g_error("cannot write the truth: %s", g_strerror(errno));
}

void truth_stop(struct truth *truth)
{
	if (truth->branches)
		fprintf(truth->stops, "%ld\n", ftell(truth->branches));
	close_checked(&truth->branches);
	close_checked(&truth->stops);
}
