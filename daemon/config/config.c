#include "daemon/config/config.h"

#include "daemon/config/keys.h"

static int load(const struct config_origin *origin, bool had_file, struct config *config, struct error *error)
{
	static const struct ini_schema schema = {
		.default_path = CONFIG_DEFAULT_PATH,
		.section = "Recorder",
		.keys = recorder_keys,
		.kind = "Trigger",
		.kind_keys = trigger_keys,
		.find = trigger_config_find,
	};
	struct config loaded;

	memset(&loaded, 0, sizeof(loaded));
	keys_set_defaults(recorder_keys, &loaded);
	trigger_config_add_built_in(&loaded);

	int r = ini_load(&schema, origin, had_file, &loaded, error);

	loaded.given.file = r > 0;
	if (r < 0 || (r = trigger_config_finish(&loaded, error)) < 0)
		return r;
	memcpy(config, &loaded, sizeof(loaded));
	return 0;
}

int config_load(const struct config_origin *origin, struct config *config, struct error *error)
{
	return load(origin, false, config, error);
}

/* 0 is no limit. */
static bool is_lower(uint64_t limit, uint64_t old)
{
	return limit && (limit < old || !old);
}

static bool keeps_more_free(uint64_t keep_free, uint64_t old)
{
	/* auto is anything up to 1 GiB. */
	return keep_free != old &&
	       (keep_free == KEEP_FREE_AUTO ? GIB : keep_free) > (old == KEEP_FREE_AUTO ? 0 : old);
}

/* A limit is tightened only on purpose: not by a file that was cut short, nor by one meant for another
 * folder. */
static int check_limit(const char *key, bool tightens, bool given, bool moves, struct error *error)
{
	if (tightens && !given)
		return error_set(error, -EINVAL,
				 "%s= is gone, and its default would delete more: write that out, or restart",
				 key);
	if (tightens && moves)
		return error_set(error, -EINVAL,
				 "%s= would delete from the old folder, which is in use until a restart",
				 key);
	return 0;
}

static int check_trigger_limits(const struct config *old, const struct trigger_config *now, bool moves,
				struct error *error)
{
	for (const struct trigger_config *was = old->triggers; was < old->triggers + old->trigger_count;
	     was++)
		if (streq(was->name, now->name) && (check_limit("MaxFiles", now->max_files < was->max_files,
								now->max_files_given, moves, error) < 0 ||
						    check_limit("MaxUse", now->max_use < was->max_use,
								now->max_use_given, moves, error) < 0))
			return error_wrap(error, -EINVAL, "[Trigger %s]", now->name);
	return 0;
}

static int check_limits(const struct config *old, const struct config *now, struct error *error)
{
	bool store_moves = !streq(now->store, old->store);
	const struct {
		const char *key;
		bool tightens, given, moves;
	} limits[] = {
		{"MaxFiles", is_lower(now->max_files, old->max_files), now->given.max_files, store_moves},
		{"MaxUse", is_lower(now->max_use, old->max_use), now->given.max_use, store_moves},
		{"KeepFree", keeps_more_free(now->keep_free, old->keep_free), now->given.keep_free,
		 store_moves},
		{"CacheMax", now->cache_max < old->cache_max, now->given.cache_max,
		 !streq(now->cache, old->cache)},
	};
	int r = 0;

	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(limits); i++)
		r = check_limit(limits[i].key, limits[i].tightens, limits[i].given, limits[i].moves, error);
	for (size_t i = 0; r >= 0 && i < now->trigger_count; i++)
		r = check_trigger_limits(old, &now->triggers[i], store_moves, error);
	return r;
}

int config_reload(const struct config_origin *origin, const struct config *old, struct config *config,
		  struct error *error)
{
	struct config loaded;
	int r = load(origin, old->given.file, &loaded, error);

	if (r < 0 || (r = check_limits(old, &loaded, error)) < 0)
		return r;
	memcpy(config, &loaded, sizeof(loaded));
	return 0;
}

int hook_command_parse(const char *line, struct words *command, struct error *error)
{
	struct words parsed;
	int r = words_split(line, &parsed, error);

	if (r < 0)
		return r;
	if (parsed.count > HOOK_WORDS_MAX)
		return error_set(error, -EINVAL, "more than %d words", HOOK_WORDS_MAX);
	if (*parsed.text != '/')
		return error_set(error, -EINVAL, "expected a program's absolute path, and its arguments");
	*command = parsed;
	return 0;
}
