#include "daemon/sideband/live-journal.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <sys/mman.h>

#include "common/base/text.h"
#include "common/format/journal/history.h"
#include "daemon/sideband/journal-shrink.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

/* A record is in its ring within this long after its time. */
#define SETTLE_TIME (10 * NSEC_PER_MSEC)

struct live_journal {
	struct journal_area *area;
	size_t size;
	int map_fd;
	uint32_t map_id;
	int map_error; /* why the area is on the heap, or 0 */
	struct background_job compactor;
	journal_overflow_handler *on_overflow;
	void *context;
	_Atomic uint64_t settled;

	pthread_mutex_t lock;
	pthread_cond_t compacted;
	uint64_t compact_at; /* the length at which compaction starts */
	uint64_t wanted;     /* the largest record that waits for room */
	uint64_t horizon, last_code_id, compactions, sheds, resets;
	struct journal_copy *copies;
};

static uint8_t *half_of(const struct live_journal *journal, unsigned half)
{
	return (uint8_t *)journal->area + journal_area_offset(journal->area, half);
}

static uint8_t *active_half(const struct live_journal *journal)
{
	return half_of(journal, journal_area_active(journal->area->state));
}

static uint64_t committed(const struct live_journal *journal)
{
	return journal_area_length(journal->area->state);
}

static void commit(struct live_journal *journal, unsigned half, uint64_t length)
{
	assert(half < 2 && length % 8 == 0 && length <= journal->area->half_size);
	__atomic_store_n(&journal->area->state, length | half, __ATOMIC_RELEASE);
}

/* After an overflow, the machine is unknown until a rescan ends the lost span. Returns when that begins. */
static uint64_t start_afresh(struct live_journal *journal, unsigned half, bool overflowed)
{
	uint64_t now = perf_clock_now();
	const struct {
		struct journal_header horizon;
		struct journal_span lost;
	} start = {{JOURNAL_HORIZON, sizeof(start.horizon), now},
		   {{JOURNAL_LOST, sizeof(start.lost), now}, .until = TIME_NEVER, .cpu = -1}};

	memcpy(half_of(journal, half), &start, sizeof(start));
	commit(journal, half, overflowed ? sizeof(start) : sizeof(start.horizon));
	journal->horizon = now;
	journal->compact_at = journal->area->half_size / 4 * 3;
	return now;
}

/* Makes the other half active, with the compacted records and whatever came after the first `covered`. */
static int flip(struct live_journal *journal, const struct buffer *compacted, uint64_t covered)
{
	uint64_t half_size = journal->area->half_size, late = committed(journal) - covered;
	uint64_t length = compacted->size + late;
	unsigned other = !journal_area_active(journal->area->state);

	if (length > half_size)
		return -ENOSPC;
	memcpy(half_of(journal, other), compacted->data, compacted->size);
	memcpy(half_of(journal, other) + compacted->size, active_half(journal) + covered, late);
	commit(journal, other, length);
	journal->compact_at = MAX(half_size / 4 * 3, (compacted->size + half_size) / 2);
	return late || length + journal->wanted <= half_size ? 0 : -ENOSPC;
}

static void compact(void *context)
{
	struct live_journal *journal = context;
	struct shrunk_journal shrunk = {0};
	LOCKED(&journal->lock);
	const uint8_t *records = active_half(journal);
	uint64_t covered = committed(journal), half_size = journal->area->half_size;
	uint64_t now = perf_clock_now(), told = journal->settled,
		 settled = saturating_sub(MIN(told, now), SETTLE_TIME);

	if (covered < journal->compact_at && covered + journal->wanted <= half_size)
		return;
	/* Committed records never change, so appending goes on meanwhile. */
	pthread_mutex_unlock(&journal->lock);
	int r = journal_shrink(records, covered, half_size, settled, &shrunk);
	pthread_mutex_lock(&journal->lock);

	if (r >= 0)
		r = flip(journal, &shrunk.records, covered);
	buffer_done(&shrunk.records);
	journal->horizon = shrunk.horizon;
	journal->wanted = 0;
	journal->compactions++;
	if (r >= 0 && shrunk.shed && !journal->sheds++)
		log_warning(
			"the journal (%s) is too small for the largest processes, which lose names: raise "
			"JournalSize",
			TEXT_SIZE(journal->size));
	if (r < 0) {
		if (!journal->resets++)
			log_warning(
				"the journal (%s) cannot hold this machine's tasks, and starts afresh: %s",
				TEXT_SIZE(journal->size), strerror(-r));
		journal->on_overflow(journal->context,
				     start_afresh(journal, !journal_area_active(journal->area->state), true),
				     true);
	} else if (shrunk.lost_since) {
		journal->on_overflow(journal->context, shrunk.lost_since, false);
	}
	pthread_cond_broadcast(&journal->compacted);
}

static size_t whole_records_within(const uint8_t *records, size_t size, size_t room)
{
	size_t fit = 0;

	if (size <= room)
		return size;
	while (fit + ((const struct journal_header *)(records + fit))->size <= room)
		fit += ((const struct journal_header *)(records + fit))->size;
	return fit;
}

static void append_locked(struct live_journal *journal, const uint8_t *records, size_t size)
{
	while (size) {
		uint64_t length = committed(journal);
		size_t fit = whole_records_within(records, size, journal->area->half_size - length);

		memcpy(active_half(journal) + length, records, fit);
		commit(journal, journal_area_active(journal->area->state), length + fit);
		records += fit;
		size -= fit;
		if (size || length + fit >= journal->compact_at)
			background_job_wake(&journal->compactor);
		/* No record of the kernel's is this large, and one that was could wait for ever. */
		if (size && ((const struct journal_header *)records)->size > journal->area->half_size / 2)
			return;
		if (size) {
			journal->wanted =
				MAX(journal->wanted, ((const struct journal_header *)records)->size);
			pthread_cond_wait(&journal->compacted, &journal->lock);
		}
	}
}

void live_journal_append(struct live_journal *journal, const void *records, size_t size)
{
	LOCKED(&journal->lock);

	append_locked(journal, records, size);
}

void live_journal_await_room(struct live_journal *journal)
{
	LOCKED(&journal->lock);

	while (committed(journal) > (journal->compact_at + journal->area->half_size) / 2) {
		background_job_wake(&journal->compactor);
		pthread_cond_wait(&journal->compacted, &journal->lock);
	}
}

void live_journal_settle(struct live_journal *journal, uint64_t time)
{
	journal->settled = time;
}

uint64_t live_journal_new_code_id(struct live_journal *journal)
{
	return __atomic_add_fetch(&journal->last_code_id, 1, __ATOMIC_RELAXED);
}

void live_journal_set_code(struct live_journal *journal, uint64_t id, const struct code_result *result)
{
	struct journal_code code = code_record(id, perf_clock_now(), result);
	LOCKED(&journal->lock);

	append_locked(journal, (const uint8_t *)&code, sizeof(code));
	/* A copy that misses the record takes the code for not copied, which is safe. */
	for (struct journal_copy *copy = journal->copies; copy; copy = copy->next)
		if (copy->later_code.size < journal->area->half_size)
			(void)buffer_append(&copy->later_code, &code, sizeof(code));
}

int live_journal_attach(struct live_journal *journal, struct journal_copy *copy)
{
	LOCKED(&journal->lock);
	int r = buffer_append(&copy->records, active_half(journal), committed(journal));

	if (r < 0)
		return r;
	copy->next = journal->copies;
	journal->copies = copy;
	return 0;
}

void live_journal_detach(struct live_journal *journal, struct journal_copy *copy)
{
	LOCKED(&journal->lock);

	for (struct journal_copy **link = &journal->copies; *link; link = &(*link)->next)
		if (*link == copy) {
			*link = copy->next;
			return;
		}
}

int live_journal_present(struct live_journal *journal, struct buffer *records)
{
	CLEANUP(buffer_done) struct buffer all = {0};
	CLEANUP(history_freep) struct history *history = NULL;

	pthread_mutex_lock(&journal->lock);
	int r = buffer_append(&all, active_half(journal), committed(journal));
	pthread_mutex_unlock(&journal->lock);
	if (r >= 0)
		r = history_new_for_compaction(all.data, all.size, &history);
	return r < 0 ? r : history_compact(history, perf_clock_now(), records);
}

/* kdump drops a process's own memory, but keeps a BPF array. */
static void *map_bpf_array(struct live_journal *journal)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	CLEANUP(closep)
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, JOURNAL_AREA_NAME, sizeof(uint32_t), journal->size, 1,
				&options);
	void *memory =
		fd < 0 ? MAP_FAILED : mmap(NULL, journal->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct bpf_map_info info = {0};
	uint32_t size = sizeof(info);

	if (memory == MAP_FAILED) {
		journal->map_error = negative_errno();
		return memory;
	}
	if (bpf_obj_get_info_by_fd(fd, &info, &size) == 0)
		journal->map_id = info.id;
	journal->map_fd = take_fd(&fd);
	return memory;
}

int live_journal_new(uint64_t size, journal_overflow_handler *on_overflow, void *context,
		     struct live_journal **result, struct error *error)
{
	if (size < LIVE_JOURNAL_MIN || size > GIB)
		return error_set(error, -EINVAL, "the journal's size must be from %s to 1 GiB, not %s",
				 TEXT_SIZE(LIVE_JOURNAL_MIN), TEXT_SIZE(size));

	CLEANUP(live_journal_freep) struct live_journal *journal = malloc(sizeof(*journal));

	if (!journal)
		return error_set(error, -ENOMEM, "cannot make the journal: %m");
	*journal = (struct live_journal){
		.size = size - size % (uint64_t)getpagesize(),
		.map_fd = -1,
		.on_overflow = on_overflow,
		.context = context,
		.settled = TIME_NEVER,
		.compacted = PTHREAD_COND_INITIALIZER,
	};
	init_urgent_mutex(&journal->lock);

	void *memory = map_bpf_array(journal);

	if (memory == MAP_FAILED)
		memory =
			mmap(NULL, journal->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return error_set(error, negative_errno(), "cannot allocate %s for the journal: %m",
				 TEXT_SIZE(size));
	journal->area = memory;
	*journal->area = (struct journal_area){
		.magic = JOURNAL_AREA_MAGIC,
		.version = JOURNAL_AREA_VERSION,
		.header_size = sizeof(struct journal_area),
		.instance = perf_clock_now(),
		.half_size = (journal->size - sizeof(struct journal_area)) / 16 * 8,
	};
	start_afresh(journal, 0, false);

	int r = background_job_start(&journal->compactor, "lb-compact", compact, journal);

	if (r < 0)
		return error_set(error, r, "cannot start the journal's thread: %m");
	*result = TAKE_PTR(journal);
	return 0;
}

void live_journal_free(struct live_journal *journal)
{
	if (!journal)
		return;
	background_job_stop(&journal->compactor);
	if (journal->area)
		munmap(journal->area, journal->size);
	closep(&journal->map_fd);
	free(journal);
}

const struct journal_area *live_journal_area(const struct live_journal *journal)
{
	return journal->area;
}

uint32_t live_journal_map_id(const struct live_journal *journal)
{
	return journal->map_id;
}

json_t *live_journal_status(struct live_journal *journal)
{
	LOCKED(&journal->lock);

	return json_pack("{s:s, s:s*, s:I, s:I, s:I, s:I, s:I, s:I}", "memory",
			 journal->map_error ? "heap" : "bpf", "why",
			 journal->map_error ? strerror(-journal->map_error) : NULL, "bytes",
			 (json_int_t)committed(journal), "max_bytes", (json_int_t)journal->area->half_size,
			 "covers_ns", (json_int_t)saturating_sub(perf_clock_now(), journal->horizon),
			 "compactions", (json_int_t)journal->compactions, "sheds", (json_int_t)journal->sheds,
			 "resets", (json_int_t)journal->resets);
}
