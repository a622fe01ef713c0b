#include "daemon/code/kernel-code.h"

#include <elf.h>
#include <malloc.h>
#include <poll.h>

#include "common/archive.h"
#include "daemon/clock.h"
#include "daemon/code/chore.h"
#include "daemon/code/kernel-image.h"
#include "daemon/code/kernel-notes.h"
#include "daemon/code/kernel-scan.h"
#include "daemon/log.h"

#define QUEUE_MAX (512 * KIB)
/* A trampoline is announced before its body is written, and nothing says when that is done. */
#define TRAMPOLINE_DELAY (20 * NSEC_PER_MSEC)
/* A breakpoint that stays longer is a kprobe's, or a byte of some new instruction. */
#define POKE_WAIT_MAX (100 * NSEC_PER_MSEC)

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#else
#define MACHINE EM_NONE
#endif

static const struct object_info kernel_info = {.machine = MACHINE, .word_size = sizeof(long)};

/* What the thread has been asked to do. */
struct orders {
	enum kernel_need need;
	uint64_t scan_from;  /* if not 0, scan, and date what is found at this time */
	bool announce;       /* the journal has no mapping for the kernel proper */
	struct buffer queue; /* the rings' MAP and UNMAP records */
};

struct kernel_code {
	struct live_journal *journal;
	struct cache *cache;
	struct state_rings *rings;
	struct chore chore;
	uint64_t code_id;

	pthread_mutex_t lock;
	struct orders orders;
	uint64_t unmap_missed_at; /* when the queue last had no room for one */

	/* Only the thread changes these, and so reads them without the lock. */
	pthread_mutex_t image_lock;
	enum kernel_need built_for;
	struct kernel_image *image;
	struct kcore *kcore;
	int symbols_error, kcore_error;
};

static bool unmapped_in(const struct buffer *records, const struct kernel_part *part, uint64_t since)
{
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;)
		if (record->type == JOURNAL_UNMAP && record->time >= since &&
		    ((const struct journal_map *)record)->start == part->start)
			return true;
	return false;
}

/* Whether what was just read may be whatever took the part's place. */
static bool may_be_gone(struct kernel_code *code, const struct orders *taken, const struct kernel_part *part,
			uint64_t since)
{
	if (part->kind == MAP_KIND_MODULE)
		return !kernel_module_is_live(part->name);
	state_rings_drain(code->rings);

	LOCKED(&code->lock);

	return code->unmap_missed_at >= since || unmapped_in(&taken->queue, part, since) ||
	       unmapped_in(&code->orders.queue, part, since);
}

/* Where a module's text is an allocation of its own, a hole follows it. */
static void trim_to_text(struct kernel_part *part, const uint8_t *bytes)
{
	uint64_t page_size = getpagesize();
	uint64_t size = align_up(part->symbols[part->symbol_count - 1].address + 1 - part->start, page_size);

	while (bytes && size + page_size <= part->size &&
	       (bytes[size] || memcmp(bytes + size, bytes + size + 1, page_size - 1) != 0))
		size += page_size;
	part->size = MIN(part->size, size);
}

static int build_part(const struct kernel_part *part, const uint8_t *bytes, struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	int r = object_builder_new(&kernel_info, &builder);

	if (r >= 0 && bytes)
		r = object_add_extent(builder, EXTENT_CODE, part->start, part->start, bytes, part->size);
	if (r >= 0 && part->kind != MAP_KIND_MODULE)
		r = object_add_symbol(builder, part->start, part->size, part->name, RANK_GLOBAL);
	for (size_t i = 0; r >= 0 && part->kind == MAP_KIND_MODULE && i < part->symbol_count; i++)
		r = kallsyms_add(builder, &part->symbols[i]);
	return r < 0 ? r : object_builder_finish(builder, image);
}

static enum code_status status_without_text(const struct kernel_code *code)
{
	return code->kcore_error ? CODE_DENIED : CODE_NOT_COPIED;
}

/* Whatever happens to its bytes, the part keeps its names. May reduce its size. */
static struct code_result copy_part(struct kernel_code *code, const struct orders *taken,
				    struct kernel_part *part, uint64_t since)
{
	CLEANUP(freep) uint8_t *bytes = code->kcore ? malloc(part->size) : NULL;
	CLEANUP(buffer_done) struct buffer image = {0};
	struct code_result result = {.status = CODE_COPIED};

	if (!bytes)
		result.status = status_without_text(code);
	else if (kcore_read(code->kcore, part->start, bytes, part->size) < 0)
		result.status = CODE_UNREADABLE;
	else if (may_be_gone(code, taken, part, since))
		result.status = CODE_GONE;

	const uint8_t *text = result.status == CODE_COPIED ? bytes : NULL;

	if (part->kind == MAP_KIND_MODULE && part->symbols)
		trim_to_text(part, text);

	int r = build_part(part, text, &image);

	if (r >= 0)
		r = cache_add_image(code->cache, &image, &result.digest);
	return r < 0 ? (struct code_result){.status = cache_failure(r)} : result;
}

static void announce(struct kernel_code *code, const struct kernel_part *part, uint64_t id, uint64_t time)
{
	CLEANUP(buffer_done) struct buffer record = {0};
	struct journal_map map = {
		.header = {.type = JOURNAL_MAP, .time = time},
		.pid = KERNEL_PID,
		.kind = part->kind,
		.start = part->start,
		.size = part->size,
		.offset = part->start,
		.code_id = id,
	};

	if (journal_append(&record, &map, sizeof(map), part->name, strlen(part->name) + 1) >= 0)
		live_journal_append(code->journal, record.data, record.size);
}

static void copy_queued(struct kernel_code *code, const struct orders *taken)
{
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(taken->queue.data, taken->queue.size, &offset, &record) > 0;) {
		const struct journal_map *map = (const struct journal_map *)record;
		struct kernel_part part = {map->kind, map->name, map->start, map->size, NULL, 0};

		if (record->type != JOURNAL_MAP || chore_stopping(&code->chore))
			continue;
		if (code->kcore && startswith(map->name, "bpf_trampoline"))
			poll(NULL, 0,
			     (int)(saturating_sub(record->time + TRAMPOLINE_DELAY, perf_clock_now()) /
				   NSEC_PER_MSEC));

		struct code_result result = copy_part(code, taken, &part, record->time);

		live_journal_set_code(code->journal, map->code_id, &result);
	}
}

static void open_kcore(struct kernel_code *code, enum kernel_need need)
{
	kcore_free(TAKE_PTR(code->kcore));
	code->kcore_error = need == KERNEL_NEED_TEXT ? kcore_open(KCORE_PATH, &code->kcore) : 0;
	if (code->kcore_error)
		log_warning("cannot read " KCORE_PATH " (%s): kernel trace will not decode",
			    strerror(-code->kcore_error));
}

/* Scans, and makes the image of the kernel proper for this need. */
static int prepare(struct kernel_code *code, enum kernel_need need, struct kernel_scan *scan)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	struct object_info info = kernel_info;

	kernel_notes_read_build_id(&info);

	LOCKED(&code->image_lock);
	int r = object_builder_new(&info, &builder);

	kernel_image_free(TAKE_PTR(code->image));
	open_kcore(code, need);
	if (r >= 0)
		r = kernel_scan_read(scan, builder);
	if (r >= 0)
		r = kernel_image_new(builder, scan->text_start,
				     code->kcore ? scan->text_end - scan->text_start : 0, &code->image);
	/* A failure here shows again, and is reported, at the snapshot. */
	if (r >= 0)
		(void)kernel_image_refresh(code->image, code->kcore);
	else
		log_warning("cannot read kernel addresses from /proc/kallsyms (%s): kernel code will have no "
			    "names",
			    strerror(-r));
	code->built_for = need;
	code->symbols_error = r;
	return r;
}

static void scan_kernel(struct kernel_code *code, const struct orders *taken)
{
	CLEANUP(kernel_scan_done) struct kernel_scan scan = {0};
	bool fresh = taken->need != code->built_for || !code->image;

	if ((fresh ? prepare(code, taken->need, &scan) : kernel_scan_read(&scan, NULL)) < 0) {
		LOCKED(&code->lock);

		code->orders.announce |= taken->announce;
		return;
	}
	if (taken->announce)
		announce(code,
			 &(struct kernel_part){MAP_KIND_KERNEL, "[kernel]", scan.text_start,
					       scan.text_end - scan.text_start, NULL, 0},
			 code->code_id, taken->scan_from);
	for (size_t i = 0; i < scan.part_count && !chore_stopping(&code->chore); i++) {
		struct code_result result = copy_part(code, taken, &scan.parts[i], taken->scan_from);
		uint64_t id = live_journal_new_code_id(code->journal);

		announce(code, &scan.parts[i], id, taken->scan_from);
		live_journal_set_code(code->journal, id, &result);
	}
}

static struct orders take_orders(struct kernel_code *code)
{
	LOCKED(&code->lock);
	struct orders taken = code->orders;

	code->orders = (struct orders){.need = taken.need, .announce = taken.announce && !taken.scan_from};
	return taken;
}

static bool scan_is_ordered(struct kernel_code *code)
{
	LOCKED(&code->lock);

	return code->orders.scan_from != 0;
}

static void work(void *context)
{
	struct kernel_code *code = context;
	struct orders taken = take_orders(code);
	uint64_t start = perf_clock_now();

	if (taken.scan_from) {
		scan_kernel(code, &taken);
		/* The symbol table and the blank image were most of the daemon's heap. */
		malloc_trim(0);
	}
	copy_queued(code, &taken);
	buffer_done(&taken.queue);
	if (taken.scan_from && scan_is_ordered(code))
		chore_rest(&code->chore, RESCAN_REST_FACTOR * (perf_clock_now() - start));
}

void kernel_code_notice(struct kernel_code *code, struct buffer *records)
{
	const struct journal_header *record;
	LOCKED(&code->lock);
	struct buffer *queue = &code->orders.queue;
	size_t before = queue->size;

	if (code->orders.need == KERNEL_NEED_NOTHING)
		return;
	for (size_t offset = 0; journal_next(records->data, records->size, &offset, &record) > 0;) {
		struct journal_map *map = (struct journal_map *)record;

		if ((record->type != JOURNAL_MAP && record->type != JOURNAL_UNMAP) || map->pid != KERNEL_PID)
			continue;
		if (record->type == JOURNAL_MAP)
			map->code_id = live_journal_new_code_id(code->journal);
		if ((queue->size > QUEUE_MAX || buffer_append(queue, record, record->size) < 0) &&
		    record->type == JOURNAL_UNMAP)
			code->unmap_missed_at = MAX(code->unmap_missed_at, record->time);
	}
	if (queue->size > before)
		chore_wake(&code->chore);
}

static void order_scan(struct kernel_code *code)
{
	if (code->orders.need == KERNEL_NEED_NOTHING)
		return;
	code->orders.scan_from = perf_clock_now();
	chore_wake(&code->chore);
}

void kernel_code_rescan(struct kernel_code *code, bool journal_was_reset)
{
	LOCKED(&code->lock);

	code->orders.announce |= journal_was_reset;
	order_scan(code);
}

void kernel_code_set_need(struct kernel_code *code, enum kernel_need need)
{
	LOCKED(&code->lock);

	if (need == code->orders.need)
		return;
	code->orders.need = need;
	code->orders.scan_from = 0;
	order_scan(code);
}

static int read_text(struct kernel_code *code, struct kernel_capture *capture)
{
	int r = kernel_image_refresh(code->image, code->kcore);
	uint64_t limit = perf_clock_now() + POKE_WAIT_MAX;

	/* The end of a poke is no event that could be waited for. */
	while (kernel_image_poke_in_flight(code->image, code->kcore) && perf_clock_now() < limit)
		poll(NULL, 0, 1);
	state_rings_drain(code->rings);
	return r < 0 ? r : kernel_image_export(code->image, &capture->frames, &capture->result.digest);
}

static void capture_locked(struct kernel_code *code, struct manifest *manifest,
			   struct kernel_capture *capture)
{
	if (!code->image) {
		manifest_warn(
			manifest, "kernel code has no names: %s",
			code->symbols_error == -EACCES
				? "/proc/kallsyms hides its addresses (kernel.kptr_restrict, CAP_SYSLOG)"
				: "/proc/kallsyms could not be read");
		return;
	}

	int r = read_text(code, capture);

	capture->result.status = code->kcore ? CODE_COPIED : status_without_text(code);
	if (r < 0) {
		buffer_done(&capture->frames);
		capture->result = (struct code_result){.status = CODE_UNREADABLE};
		manifest_warn(manifest, "kernel code is missing: cannot read it: %s", strerror(-r));
	} else if (code->kcore_error) {
		manifest_warn(manifest, "kernel code is missing: cannot read " KCORE_PATH ": %s",
			      strerror(-code->kcore_error));
	} else if (code->kcore && !state_rings_see_pokes(code->rings)) {
		manifest_warn(manifest,
			      "changes to kernel text were not reported, so it may differ from what ran");
	}
}

void kernel_code_capture(struct kernel_code *code, uint64_t deadline, struct manifest *manifest,
			 struct kernel_capture *capture)
{
	pthread_mutex_lock(&code->lock);
	enum kernel_need need = code->orders.need;
	pthread_mutex_unlock(&code->lock);

	*capture = (struct kernel_capture){.code_id = code->code_id, .result.status = CODE_NOT_COPIED};
	if (need == KERNEL_NEED_NOTHING)
		return;
	if (chore_flush(&code->chore, deadline)) {
		pthread_mutex_lock(&code->image_lock);
	} else if (pthread_mutex_trylock(&code->image_lock) != 0) {
		manifest_warn(manifest, "kernel code is missing: it was not copied in time");
		return;
	}
	capture_locked(code, manifest, capture);
	pthread_mutex_unlock(&code->image_lock);
}

int kernel_code_new(struct live_journal *journal, struct cache *cache, struct kernel_code **result)
{
	CLEANUP(freep) struct kernel_code *code = malloc(sizeof(*code));

	if (!code)
		return -ENOMEM;
	*code = (struct kernel_code){
		.journal = journal,
		.cache = cache,
		.code_id = live_journal_new_code_id(journal),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.image_lock = PTHREAD_MUTEX_INITIALIZER,
		.orders.announce = true,
	};

	int r = chore_start(&code->chore, "lb-kernel-code", work, code);

	if (r < 0)
		return r;
	*result = TAKE_PTR(code);
	return 0;
}

void kernel_code_start(struct kernel_code *code, struct state_rings *rings, enum kernel_need need)
{
	code->rings = rings;
	kernel_code_set_need(code, need);
}

bool kernel_code_busy(struct kernel_code *code)
{
	return chore_busy(&code->chore);
}

void kernel_code_stop(struct kernel_code *code)
{
	if (code)
		chore_stop(&code->chore);
}

void kernel_code_free(struct kernel_code *code)
{
	if (!code)
		return;
	chore_stop(&code->chore);
	buffer_done(&code->orders.queue);
	kernel_image_free(code->image);
	kcore_free(code->kcore);
	free(code);
}
