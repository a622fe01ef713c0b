/* An opened recording, with all that queries of it share. Open it once and ask it often, from one thread. */
#pragma once

#include "lib/calls/calls.h"
#include "lib/input/samples.h"
#include "lib/model/coverage.h"

/* All zeros is a good choice. What it points to must outlive the reader. */
struct reader_options {
	const char *symfs;  /* a root to search for debug files and perf's binaries, before "/" */
	const char *source; /* a folder with the sources that were compiled */
	enum flow_decoder decoder;
	unsigned threads;    /* 0: one for each CPU of this machine */
	bool holds_samples;  /* all in recording->cpus, not read again for each visit */
	bool keeps_recorder; /* its own calls after the trigger */
	/* Told, unescaped, of what could not be used. */
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
	/* Told how many bytes of trace a pass has decoded. */
	void (*progress)(uint64_t done, uint64_t total);
	/* Asked now and then. If it says yes, the work ends with -ECANCELED. */
	bool (*is_cancelled)(void);
};

struct reader {
	char *path;
	struct reader_options options;
	struct recording *recording;
	struct debug_info *debug;
	struct symbolizer *symbolizer;
	struct unwinder *unwinder;
	struct calls *calls; /* with their index; NULL until a query needs them */
	struct query all;
	struct summary *summary; /* of that query; likewise */
};

/* Opens and verifies the file. What is broken in it is no failure, but in recording->damage. */
int reader_open(const char *path, const struct reader_options *options, struct reader **result,
		struct error *error);
void reader_free(struct reader *reader);
DEFINE_CLEANUP(struct reader *, reader_free)

/* Fails if some answer so far was "not known" only for want of memory, or because of a limit. */
int reader_check(const struct reader *reader, struct error *error);

static inline bool reader_is_cancelled(const struct reader *reader)
{
	return reader->options.is_cancelled && reader->options.is_cancelled();
}

/* Of one kind and the names, in the query's time. Of a trace it is exact once that has been decoded. */
void reader_coverage(struct reader *reader, const struct query *query, enum knowledge kind,
		     struct coverage *coverage);

/* For all CPUs. */
struct flow_options reader_flow_options(const struct reader *reader);
/* Decodes the query's CPUs one after the other. Its time and its tasks are the visitor's to check. */
int reader_decode(struct reader *reader, const struct query *query, const struct flow_visitor *visitor,
		  struct error *error);

/* Makes the first pass, unless that has been done. reader->calls is then set. */
int reader_index_calls(struct reader *reader, struct error *error);
/* Likewise for reader->summary, which shares the first pass if that is still to be made. */
int reader_summarize(struct reader *reader, struct error *error);
/* As calls_replay(), after that. */
int reader_replay(struct reader *reader, const struct query *query, const struct call_visitor *visitor,
		  struct error *error);
/* In the first pass itself if that is still to be made, so the visitor must be fit for it. */
int reader_visit_every_call(struct reader *reader, const struct call_visitor *visitor, struct error *error);
/* A quicker first pass, which leaves no index and is the caller's to free. */
int reader_outline_calls(struct reader *reader, struct calls **calls, struct error *error);

/* As samples_visit(), for each of the query's CPUs. Its time and its tasks are the visitor's to check. */
int reader_visit_cpus(struct reader *reader, const struct query *query, enum stream_kind kind,
		      samples_visitor *visit, void *context);
