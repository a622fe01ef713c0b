/* Folded stacks, as flame graph tools read them: "comm;outer;inner WEIGHT". */
#include <inttypes.h>

#include "lib/analysis/profile.h"
#include "lib/export/export.h"
#include "lib/model/sample-weight.h"

/* Some readers take a line that starts with # for a comment, and trim a space. */
static void put_name(FILE *out, const struct name *name)
{
	for (const char *at = name->text; *at; at++) {
		bool edge = at == name->text || !at[1];

		if (*at == ';' || (edge && (*at == ' ' || *at == '#')))
			fprintf(out, "\\x%02x", *at);
		else
			putc_unlocked(*at, out);
	}
}

int export_folded(const struct export_job *job, FILE *out)
{
	CLEANUP(profile_done) struct profile profile = {0};
	CLEANUP(freep) const struct name **path = NULL;
	size_t capacity = 0;
	int r = export_is_sampled(job) ? profile_of_samples(job->reader, job->query, &profile)
				       : profile_of_trace(job->reader, job->query, &profile, job->error);

	if (r < 0)
		return r;
	if (!profile.root.total)
		job->reader->options.warn("%s: no %s pass the filters", job->reader->path,
					  export_is_sampled(job) ? "busy samples" : "timed calls");

	bool counts = export_is_sampled(job) && sampler_is_clock(&job->query->recording->manifest);

	for (const struct profile_node *node = profile.root.child; node; node = profile_next(node, true)) {
		size_t depth = 0;

		for (const struct profile_node *at = node; node->self && at->name; at = at->parent) {
			if (ARRAY_RESERVE(path, capacity, depth + 1) < 0)
				return -ENOMEM;
			path[depth++] = at->name;
		}
		while (depth--) {
			put_name(out, path[depth]);
			putc_unlocked(depth ? ';' : ' ', out);
		}
		if (node->self && fprintf(out, "%" PRIu64 "\n", counts ? node->self_samples : node->self) < 0)
			return negative_errno();
	}
	return 0;
}
