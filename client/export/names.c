#include "client/export/names.h"

#include <xxhash.h>

#include "common/text.h"

struct name *names_text(struct names *names, enum name_kind kind, const char *text)
{
	size_t length = strlen(text);
	uint64_t key = XXH3_64bits_withSeed(text, length, kind);
	struct name *name;

	while ((name = hashmap_get(&names->by_text, key)) && (name->kind != kind || !streq(name->text, text)))
		key++;
	if (name)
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

struct name *names_label(struct names *names, enum name_kind kind, const struct label *label)
{
	uint64_t key = (uintptr_t)label * NAME_KINDS + kind;
	struct name *name = hashmap_get(&names->by_label, key);

	if (name)
		return name;
	name = names_text(names, kind, label->text);
	return name && hashmap_put(&names->by_label, key, name) == 0 ? name : NULL;
}

struct name *names_thread(struct names *names, const struct task_name *task)
{
	const char *comm = task->comm && *task->comm ? task->comm : "?";

	return names_text(names, NAME_THREAD, task->task.tid == 0 ? "idle" : TEXT(comm));
}

void names_done(struct names *names)
{
	hashmap_done_free(&names->by_text);
	hashmap_done(&names->by_label);
}
