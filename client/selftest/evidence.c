#include "client/selftest/evidence.h"

#include <fcntl.h>

#include "common/base/hashmap.h"
#include "common/base/io.h"
#include "common/base/text.h"
#include "common/elf/its-thunks.h"

#define SUFFIX ".lbk"
#define PROGRAM "lookback"

/* What it does not know to be harmless, it drops. */
struct sieve {
	const struct workload_account *account;
	struct hashmap code_ids; /* of the maps that are kept */
	struct buffer digests;   /* likewise */
	uint64_t kernel_start, kernel_end;
	struct buffer journal;
};

static void sieve_done(struct sieve *sieve)
{
	hashmap_done(&sieve->code_ids);
	buffer_done(&sieve->digests);
	buffer_done(&sieve->journal);
}

/* Not libraries, modules or BPF programs: any of them may be the user's own. */
static bool keeps_map(const struct sieve *sieve, const struct journal_map *map)
{
	if (map->pid == KERNEL_PID)
		return map->kind == MAP_KIND_KERNEL || map->kind == MAP_KIND_THUNKS;
	return map->pid == sieve->account->pid && sieve->account->path_address - map->start < map->size;
}

static int note_map(struct sieve *sieve, const struct journal_map *map)
{
	if (map->kind == MAP_KIND_KERNEL) {
		sieve->kernel_start = MIN(sieve->kernel_start, map->start);
		sieve->kernel_end = MAX(sieve->kernel_end, map->start + map->size);
	}
	return hashmap_put(&sieve->code_ids, map->code_id, sieve);
}

static int sift_task(struct sieve *sieve, const struct journal_task *task)
{
	struct journal_task sifted = {task->header, task->pid, task->tid, .comm = PROGRAM};

	if (task->pid != sieve->account->pid)
		return 0;
	if (sifted.header.type == JOURNAL_FORK)
		sifted.header.type = JOURNAL_PROCESS;
	return journal_append(&sieve->journal, &sifted, sizeof(sifted), NULL, 0);
}

static int sift_map(struct sieve *sieve, const struct journal_map *map)
{
	/* A page of thunks is named after its module. */
	const char *name = map->kind == MAP_KIND_KERNEL   ? map->name
			   : map->kind == MAP_KIND_THUNKS ? ITS_THUNKS_SUFFIX
							  : PROGRAM;
	struct journal_map sifted = *map;

	if (!keeps_map(sieve, map))
		return 0;
	sifted.device = sifted.inode = sifted.generation = 0;
	return journal_append(&sieve->journal, &sifted, sizeof(sifted), name, strlen(name) + 1);
}

static int sift(struct sieve *sieve, const struct journal_header *record)
{
	const struct journal_code *code = (const void *)record;
	const struct journal_poke *poke = (const void *)record;

	switch (record->type) {
	case JOURNAL_PROCESS:
	case JOURNAL_FORK:
	case JOURNAL_EXEC:
		return sift_task(sieve, (const void *)record);
	case JOURNAL_MAP:
		return sift_map(sieve, (const void *)record);
	case JOURNAL_CODE:
		if (!hashmap_get(&sieve->code_ids, code->id))
			return 0;
		if (buffer_append(&sieve->digests, code->digest, DIGEST_SIZE) < 0)
			return -ENOMEM;
		break;
	case JOURNAL_POKE:
		if (poke->address < sieve->kernel_start || poke->address >= sieve->kernel_end)
			return 0;
		break;
	case JOURNAL_HORIZON:
	case JOURNAL_LOST:
	case JOURNAL_PAUSE:
		break;
	default:
		return 0;
	}
	return buffer_append(&sieve->journal, record, record->size);
}

static void sift_images(const struct sieve *sieve, struct snapshot_parts *parts)
{
	size_t kept = 0;

	for (struct snapshot_image *image = parts->images; image < parts->images + parts->image_count;
	     image++)
		if (sieve->digests.size &&
		    memmem(sieve->digests.data, sieve->digests.size, image->digest, DIGEST_SIZE))
			parts->images[kept++] = *image;
		else
			buffer_done(&image->bytes);
	parts->image_count = kept;
}

int evidence_take(struct reading *reading, const struct workload_account *account, unsigned trim_flags,
		  struct snapshot_parts *parts)
{
	CLEANUP(sieve_done) struct sieve sieve = {.account = account, .kernel_start = UINT64_MAX};
	const struct journal_header *record;
	int r = trim_recording(reading->reader, &reading->query, trim_flags, parts, &reading->error);

	for (size_t at = 0;
	     r >= 0 && journal_next(parts->journal.data, parts->journal.size, &at, &record) > 0;)
		if (record->type == JOURNAL_MAP && keeps_map(&sieve, (const void *)record))
			r = note_map(&sieve, (const void *)record);
	for (size_t at = 0;
	     r >= 0 && journal_next(parts->journal.data, parts->journal.size, &at, &record) > 0;)
		r = sift(&sieve, record);
	if (r < 0)
		return r;
	sift_images(&sieve, parts);
	buffer_done(&parts->journal);
	parts->journal = sieve.journal;
	sieve.journal = (struct buffer){0};
	free(TAKE_PTR(parts->manifest.host));
	free(TAKE_PTR(parts->manifest.boot_id));
	return 0;
}

int evidence_write(struct snapshot_parts *parts, const json_t *report, char path[static PATH_MAX],
		   struct error *error)
{
	snprintf(path, PATH_MAX, "%s/lookback-selftest-XXXXXX" SUFFIX, scratch_folder());
	parts->selftest = text_json_dumps(report, JSON_INDENT(1));
	if (!parts->selftest)
		return error_set(error, -ENOMEM, "%m");

	CLEANUP(closep) int fd = mkostemps(path, strlen(SUFFIX), O_CLOEXEC);

	if (fd < 0)
		return error_set(error, negative_errno(), "cannot create %s: %m", path);

	int r = snapshot_write(parts, fd, error);

	if (r < 0)
		unlink(path);
	return r;
}
