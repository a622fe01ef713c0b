#include "daemon/code/user/memory-copier.h"

void file_query_for(const struct journal_map *map, int32_t pid, struct file_query *query)
{
	*query = (struct file_query){
		.identity = {map->device, map->inode, map->generation},
		.mappers = {{pid, map->start, map->size}},
	};
	memcpy(query->path, map->name, strnlen(map->name, sizeof(query->path) - 1));
}

/* Takes a step that leaves the helper holding an image, and keeps that. */
static struct code_result copy_image(const struct workbench *bench, const struct helper_request *request)
{
	struct helper_reply reply;
	struct code_result result = {.status = helper_call(bench->helper, request, &reply)};

	if (result.status == CODE_COPIED && digest_is_set(&reply.digest))
		result = helper_keep_image(bench->helper, bench->cache, &reply.digest);
	helper_forget(bench->helper);
	return result;
}

struct code_result memory_copy_generated(const struct workbench *bench, int32_t pid, bool with_code)
{
	struct helper_request request = {
		.step = with_code ? HELPER_READ_GENERATED : HELPER_READ_NAMES,
		.limit = bench->limit,
		.memory.pid = pid,
	};

	return copy_image(bench, &request);
}

bool memory_copy_patched(const struct workbench *bench, const struct journal_map *map, int32_t pid,
			 bool always, struct code_result *result)
{
	struct helper_request request = {
		.step = always ? HELPER_READ_WRITABLE : HELPER_READ_PATCHED,
		.limit = bench->limit,
		.memory = {pid, map->start, map->size, map->offset},
	};

	file_query_for(map, pid, &request.query);

	struct code_result copy = copy_image(bench, &request);

	/* Most processes have patched nothing, so that is assumed of one that cannot be looked at. */
	if (!always && !digest_is_set(&copy.digest) && copy.status != CODE_CHANGED)
		return false;
	*result = copy;
	return true;
}

struct code_result memory_copy_vdso(const struct workbench *bench, const struct mapper *mapper)
{
	struct helper_request request = {
		.step = HELPER_READ_VDSO,
		.limit = UINT64_MAX,
		.memory = {mapper->pid, mapper->start, mapper->size, 0},
	};

	return copy_image(bench, &request);
}
