/* Each distinct name once, with a small number. */
#pragma once

#include "common/base/hashmap.h"
#include "lib/calls/calls.h"

enum name_kind { NAME_USER, NAME_KERNEL, NAME_INTERRUPT, NAME_THREAD, NAME_NOTE, NAME_KINDS };

struct name {
	uint32_t id; /* from 1 */
	enum name_kind kind;
	bool announced;   /* for a writer that defines a name at its first use */
	bool is_recorder; /* of a thread, whose text then ends in RECORDER_MARK */
	size_t length;
	char text[]; /* safe to print */
};

/* All zeros is an empty table. */
struct names {
	struct hashmap by_text, by_label;
};

/* These return NULL if memory ran out. The text must be safe to print. */
struct name *names_text(struct names *names, enum name_kind kind, const char *text);
struct name *names_call(struct names *names, const struct call *call);
struct name *names_frame(struct names *names, const struct recording *recording, const struct frame *frame);
/* All threads of one name share it, but for those of the recorder. */
struct name *names_thread(struct names *names, const struct task_name *task);
void names_done(struct names *names);

/* Of a thread's name without its mark. */
static inline size_t names_comm_length(const struct name *thread)
{
	return thread->length - (thread->is_recorder ? strlen(RECORDER_MARK) : 0);
}
