/* Names for addresses. A name is right or absent, never a guess. One symbolizer for each thread. */
#pragma once

#include "lib/model/task-name.h"
#include "lib/symbols/debug-info.h"

/* Text that is safe to print. */
struct label {
	const char *signature; /* of a mangled symbol, with parameters and not escaped; else NULL */
	size_t length;
	char text[];
};

enum { LABEL_MAX = 1024 };

/* Valid until the next lookup; what it points to lasts as long as the symbolizer. */
struct place {
	const struct mapping *mapping; /* NULL if none is known */
	/*
	 * As the linker knew it, and not escaped; NULL if there is none. The pointer identifies the function:
	 * it is the same in every process and symbolizer, and differs between functions of one name.
	 */
	const char *symbol;
	const struct label *label; /* the demangled symbol, else "[object]", else "[unknown]" */
	uint64_t offset;           /* in the symbol, else in the object, else 0 */
};

struct symbolizer;

int symbolizer_new(struct recording *recording, struct symbolizer **symbolizer);
void symbolizer_free(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer *, symbolizer_free)
/* Lets it use debug files too. Before the first lookup; `debug` must outlive it. */
void symbolizer_use_debug_info(struct symbolizer *symbolizer, struct debug_info *debug);

/* pid is ignored for a kernel address. */
const struct place *symbolize(struct symbolizer *symbolizer, int32_t pid, uint64_t address, uint64_t time);
struct source_place symbolize_source(struct symbolizer *symbolizer, int32_t pid, uint64_t address,
				     uint64_t time);

#define INLINED_MARK " (inlined)"

/* The name of an inlined function, which ends in the mark. All its copies share the label. */
const struct label *symbolize_inlined(struct symbolizer *symbolizer, const struct source_scope *scope);

/* Goes from an inlined function to its caller, at the line of the call. */
static inline struct source_place source_place_outward(struct source_place place)
{
	return (struct source_place){place.scope->call, place.scope->caller};
}

/* code_find_for_flow(), through the symbolizer's cache. Valid until the next lookup. */
const struct code_region *symbolizer_code(struct symbolizer *symbolizer, int32_t pid, uint64_t address,
					  uint64_t time);

struct frame {
	uint64_t address;
	struct place place;
	bool is_mark;    /* no frame, but "[skipped]" for missing callers, or as the last one "[cut]" */
	bool is_return;  /* its address is behind the call */
	bool is_inlined; /* in the next frame, whose address it has; its offset is 0 */
};

enum { FRAMES_MAX = 256 };

/* A sample's call chain, innermost first, and never empty. Returns how many frames there are. */
size_t symbolize_sample(struct symbolizer *symbolizer, const struct perf_sample *sample,
			struct frame frames[static FRAMES_MAX]);

/* Of the instruction at which a frame of that sample stands. */
struct source_place symbolize_frame(struct symbolizer *symbolizer, const struct perf_sample *sample,
				    const struct frame *frame);
/* Puts the inlined functions before each frame. Returns how many frames there are then. */
size_t symbolize_add_inlined(struct symbolizer *symbolizer, const struct perf_sample *sample,
			     struct frame frames[static FRAMES_MAX], size_t count);

static inline size_t symbolize_sample_inlined(struct symbolizer *symbolizer, const struct perf_sample *sample,
					      struct frame frames[static FRAMES_MAX])
{
	return symbolize_add_inlined(symbolizer, sample, frames,
				     symbolize_sample(symbolizer, sample, frames));
}

static inline bool caller_is_missing(const struct frame *frames, size_t count, size_t index)
{
	return index + 1 < count && frames[index + 1].is_mark;
}
