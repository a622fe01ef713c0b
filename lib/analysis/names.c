#include "lib/analysis/names.h"

#include <xxhash.h>

#include "common/base/text.h"

struct name *names_text(struct names *names, enum name_kind kind, const char *text)
{
	size_t length = strlen(text);
	uint64_t key = XXH3_64bits_withSeed(text, length, kind);
	struct name *name;

	if (HASHMAP_FIND(&names->by_text, key, name, name->kind == kind && streq(name->text, text)))
		return name;
	name = malloc(sizeof(*name) + length + 1);
	if (!name)
		return NULL;
	*name = (struct name){.id = names->by_text.count + 1, .kind = kind, .length = length};
	memcpy(name->text, text, length + 1);
	if (hashmap_put(&names->by_text, key, name) == 0)
		return name;
	free(name);
	return NULL;
}

/* For a text that stays at its address, which saves reading it again. */
static struct name *by_address(struct names *names, enum name_kind kind, const char *text)
{
	uint64_t key = (uintptr_t)text * NAME_KINDS + kind;
	struct name *name = hashmap_get(&names->by_label, key);

	if (name)
		return name;
	name = names_text(names, kind, text);
	return name && hashmap_put(&names->by_label, key, name) == 0 ? name : NULL;
}

struct name *names_call(struct names *names, const struct call *call)
{
	enum name_kind kind = call->function->in_kernel ? NAME_KERNEL : NAME_USER;

	return by_address(names,
			  call->kind == CALL_INTERRUPT || call->kind == CALL_FAULT ? NAME_INTERRUPT : kind,
			  call->function->label);
}

struct name *names_frame(struct names *names, const struct recording *recording, const struct frame *frame)
{
	return by_address(names, frame->address >= recording->manifest.kernel_start ? NAME_KERNEL : NAME_USER,
			  frame->place.label->text);
}

struct name *names_thread(struct names *names, const struct task_name *task)
{
	char text[sizeof(task->text) + sizeof(RECORDER_MARK)];
	size_t length = text_escape(text, sizeof(task->text), task->comm && *task->comm ? task->comm : "?");

	stpcpy(text + length, recorder_mark(task));

	struct name *name = names_text(names, NAME_THREAD, text);

	if (name)
		name->is_recorder = task->is_recorder;
	return name;
}

void names_done(struct names *names)
{
	hashmap_done_free(&names->by_text);
	hashmap_done(&names->by_label);
}
