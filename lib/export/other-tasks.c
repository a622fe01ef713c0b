#include "lib/export/other-tasks.h"

#include "lib/model/oops.h"

static int hide_text(char **text)
{
	if (!*text || !**text)
		return 0;
	free(*text);
	*text = strdup("(trimmed)");
	return *text ? 0 : -ENOMEM;
}

static int hide_other_tasks(struct manifest *manifest)
{
	size_t count = manifest->warning_count;

	while (manifest->warning_count)
		free(manifest->warnings[--manifest->warning_count]);
	free(TAKE_PTR(manifest->trigger.detail));
	free(TAKE_PTR(manifest->trigger.log));
	manifest_drop_victim(manifest);
	if (hide_text(&manifest->recorder.scope) < 0 || hide_text(&manifest->recorder.filter) < 0 ||
	    hide_text(&manifest->crash.message) < 0)
		return -ENOMEM;
	if (!count)
		return 0;
	return manifest_warn(manifest, "the original has warnings, which may name other tasks");
}

int manifest_to_pass_on(const struct query *query, struct manifest *copy, struct error *error)
{
	struct manifest without_cpus = query->recording->manifest;

	without_cpus.cpu_count = 0;

	json_auto_t *json = manifest_to_json(&without_cpus);
	CLEANUP(freep) char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
	int r = text ? manifest_parse(text, strlen(text), copy, error) : -ENOMEM;

	if (r < 0)
		return r;
	copy->cause.register_count = 0;
	if (copy->trigger.log)
		oops_drop_registers(copy->trigger.log);
	return query_chooses_tasks(query) ? hide_other_tasks(copy) : 0;
}
