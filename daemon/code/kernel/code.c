#include "daemon/code/kernel/code.h"

#include <malloc.h>
#include <poll.h>

#include "common/base/io.h"
#include "common/format/archive/archive.h"
#include "daemon/code/kernel/generated.h"
#include "daemon/code/kernel/hidden-bpf.h"
#include "daemon/code/kernel/image.h"
#include "daemon/code/kernel/modules.h"
#include "daemon/code/kernel/notes.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

/* A breakpoint that stays longer is a kprobe's, or a byte of some new instruction. */
#define POKE_WAIT_MAX (100 * NSEC_PER_MSEC)

enum { SCAN_ATTEMPTS = 3 };

/* What the scanner has been asked to do. */
struct orders {
	enum kernel_need need;
	uint64_t scan_from; /* if not 0, scan, and date what is found at this time */
	bool announce;      /* the journal has no mapping for the kernel proper */
	bool name_modules;
};

struct kernel_code {
	struct kernel_copier copier;
	struct kernel_modules *modules;
	struct kernel_generated *generated;
	/* Reading kallsyms is slow, and new code may be gone by the end of it. So each has a thread. */
	struct background_job scanner, reader;
	uint64_t code_id;

	pthread_mutex_t lock;
	struct orders orders;

	/* Only the scanner changes these, and so reads them without the lock. */
	pthread_mutex_t image_lock;
	enum kernel_need built_for;
	struct kernel_image *image;
	const struct kcore *kcore; /* if the image has text */
	struct its_pages thunks;
	int symbols_error;
	_Atomic int kcore_error;
};

/* Whether lockdown is why kcore cannot be opened. */
static bool kcore_is_locked_down(void)
{
	char levels[64];

	return read_line(levels, sizeof(levels), "/sys/kernel/security/lockdown") >= 0 &&
	       strstr(levels, "[confidentiality]");
}

static void open_kcore(struct kernel_code *code, enum kernel_need need)
{
	struct kernel_copier *copier = &code->copier;
	int r = 0;

	if (need == KERNEL_NEED_TEXT && !copier->kcore && (r = kcore_open(KCORE_PATH, &copier->kcore)) >= 0)
		sideband_rings_watch_filters(copier->rings, &copier->layout);
	code->kcore_error = r;
	if (r >= 0) {
		copier->text = need == KERNEL_NEED_TEXT ? CODE_COPIED : CODE_NOT_COPIED;
		return;
	}
	copier->text = kcore_is_locked_down() ? CODE_LOCKDOWN : CODE_DENIED;
	log_warning("cannot read " KCORE_PATH " (%s): kernel trace will not decode",
		    copier->text == CODE_LOCKDOWN ? "kernel lockdown" : strerror(-r));
}

/* Scans, and makes the image of the kernel proper for this need. */
static int prepare(struct kernel_code *code, enum kernel_need need, struct kernel_scan *scan)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	struct object_info info = kernel_object_info;

	kernel_notes_read_build_id(NULL, &info);

	LOCKED(&code->image_lock);
	int r = object_builder_new(&info, &builder);

	kernel_image_free(TAKE_PTR(code->image));
	code->kcore = code->copier.text == CODE_COPIED ? code->copier.kcore : NULL;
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

/* A skipped line would give its code the name of the function before. */
static bool may_have_skipped(struct kernel_code *code, const struct kernel_scan *scan)
{
	return kernel_modules_shrank(code->modules, (struct time_span){scan->modules_began, scan->ended});
}

/* Leaves a scan whose symbols of modules are complete, or absent. */
static int read_symbols(struct kernel_code *code, const struct orders *taken, struct kernel_scan *scan)
{
	bool fresh = taken->scan_from && (taken->need != code->built_for || !code->image);
	int r = fresh ? prepare(code, taken->need, scan) : kernel_scan_read(scan, NULL);

	for (int attempt = 1; r >= 0 && may_have_skipped(code, scan); attempt++) {
		if (attempt == SCAN_ATTEMPTS) {
			scan->symbol_count = 0;
			break;
		}
		kernel_scan_done(scan);
		r = kernel_scan_read(scan, NULL);
	}
	return r;
}

/* What is left out for want of memory is a gap. */
static void find_unlisted(struct kernel_code *code, const struct kernel_part *proper,
			  struct kernel_scan *scan)
{
	const struct kernel_copier *copier = &code->copier;

	if (copier->text != CODE_COPIED)
		return;
	/* Without the programs, any of them would pass for a filter. Nor is a filter of use if its end goes
	 * unseen. */
	if (hidden_bpf_add_programs(copier, scan) >= 0 && sideband_rings_see_filters(copier->rings))
		(void)hidden_bpf_add_filters(copier, scan);
	if (!code->thunks.count)
		(void)kernel_copier_find_thunks(copier, proper, &code->thunks);
	for (size_t i = 0; i < code->thunks.count; i++)
		(void)kernel_scan_add_part(
			scan, its_thunks_part(ITS_KERNEL_OWNER ITS_THUNKS_SUFFIX, code->thunks.addresses[i]));
}

static void scan_kernel(struct kernel_code *code, const struct orders *taken)
{
	CLEANUP(kernel_scan_done) struct kernel_scan scan = {0};
	int r = read_symbols(code, taken, &scan);

	if (r < 0) {
		LOCKED(&code->lock);

		code->orders.announce |= taken->announce;
		scan.symbol_count = 0;
	}
	kernel_modules_name(code->modules, &scan);
	if (r < 0 || !taken->scan_from)
		return;

	struct kernel_copy proper = {
		{MAP_KIND_KERNEL, "[kernel]", scan.text_start, .size = scan.text_end - scan.text_start},
		.code_id = code->code_id};

	if (taken->announce)
		kernel_copy_announce(&code->copier, &proper, JOURNAL_MAP, taken->scan_from);
	kernel_modules_rescan(code->modules, &scan, taken->scan_from);
	find_unlisted(code, &proper.part, &scan);
	kernel_generated_rescan(code->generated, &scan, taken->scan_from);
}

static struct orders take_orders(struct kernel_code *code)
{
	LOCKED(&code->lock);
	struct orders taken = code->orders;

	code->orders = (struct orders){.need = taken.need, .announce = taken.announce && !taken.scan_from};
	return taken;
}

static bool needs_scan(const struct orders *orders)
{
	return orders->scan_from || orders->name_modules;
}

static struct orders peek_at_orders(struct kernel_code *code)
{
	LOCKED(&code->lock);

	return code->orders;
}

static void run_scanner(void *context)
{
	struct kernel_code *code = context;
	struct orders orders = take_orders(code);

	kernel_generated_settle(code->generated);
	if (!needs_scan(&orders))
		return;

	uint64_t start = perf_clock_now();

	scan_kernel(code, &orders);
	/* The symbol table and the blank image were most of the daemon's heap. */
	malloc_trim(0);

	const struct orders next = peek_at_orders(code);

	/* A new need is no storm of changes, and the image is the wrong one until it is met. */
	if (needs_scan(&next) && next.need == orders.need)
		background_job_rest(&code->scanner, RESCAN_REST_FACTOR * (perf_clock_now() - start));
}

static void run_reader(void *context)
{
	struct kernel_code *code = context;
	bool unnamed = kernel_modules_copy(code->modules), unsettled = kernel_generated_copy(code->generated);
	LOCKED(&code->lock);

	code->orders.name_modules |= unnamed;
	if (unnamed || unsettled)
		background_job_wake(&code->scanner);
}

void kernel_code_notice(struct kernel_code *code, struct buffer *records)
{
	if (peek_at_orders(code).need != KERNEL_NEED_NOTHING &&
	    kernel_generated_notice(code->generated, records))
		background_job_wake(&code->reader);
}

void kernel_code_notice_module(struct kernel_code *code, const struct journal_module *event)
{
	if (peek_at_orders(code).need == KERNEL_NEED_NOTHING)
		return;
	kernel_modules_notice(code->modules, event);
	if (event->change == MODULE_LOADED)
		background_job_wake(&code->reader);
}

static void order_scan(struct kernel_code *code)
{
	if (code->orders.need == KERNEL_NEED_NOTHING)
		return;
	code->orders.scan_from = perf_clock_now();
	background_job_wake(&code->scanner);
}

void kernel_code_rescan(struct kernel_code *code, bool journal_was_reset)
{
	LOCKED(&code->lock);

	code->orders.announce |= journal_was_reset;
	order_scan(code);
}

void kernel_code_set_need(struct kernel_code *code, enum kernel_need need)
{
	if (need == peek_at_orders(code).need)
		return;
	open_kcore(code, need);
	if (need != KERNEL_NEED_NOTHING)
		sideband_rings_watch_modules(code->copier.rings);

	LOCKED(&code->lock);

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
	sideband_rings_drain(code->copier.rings);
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

	capture->result.status = code->kcore         ? CODE_COPIED
				 : code->kcore_error ? code->copier.text
						     : CODE_NOT_COPIED;
	if (r < 0) {
		buffer_done(&capture->frames);
		capture->result = (struct code_result){.status = CODE_UNREADABLE};
		manifest_warn(manifest, "kernel code is missing: cannot read it: %s", strerror(-r));
	} else if (capture->result.status == CODE_LOCKDOWN) {
		manifest_warn(manifest, "kernel code is missing: %s", code_status_text(CODE_LOCKDOWN));
	} else if (code->kcore_error) {
		manifest_warn(manifest, "kernel code is missing: cannot read " KCORE_PATH ": %s",
			      strerror(-code->kcore_error));
	} else if (code->kcore && !sideband_rings_see_pokes(code->copier.rings)) {
		manifest_warn(manifest,
			      "changes to kernel text were not reported, so it may differ from what ran");
	}
}

void kernel_code_capture(struct kernel_code *code, uint64_t deadline, struct manifest *manifest,
			 struct kernel_capture *capture)
{
	*capture = (struct kernel_capture){.code_id = code->code_id, .result.status = CODE_NOT_COPIED};
	if (peek_at_orders(code).need == KERNEL_NEED_NOTHING)
		return;
	if (!sideband_rings_module_source(code->copier.rings))
		manifest_warn(manifest, "modules were not followed, so their code may differ from what ran");
	background_job_flush(&code->reader, deadline);
	if (background_job_flush(&code->scanner, deadline)) {
		pthread_mutex_lock(&code->image_lock);
	} else if (pthread_mutex_trylock(&code->image_lock) != 0) {
		manifest_warn(manifest, "kernel code is missing: it was not copied in time");
		return;
	}
	capture_locked(code, manifest, capture);
	pthread_mutex_unlock(&code->image_lock);
}

int kernel_code_new(struct live_journal *journal, struct cache *cache, const struct kernel_layout *layout,
		    struct kernel_code **result)
{
	CLEANUP(kernel_code_freep) struct kernel_code *code = malloc(sizeof(*code));

	if (!code)
		return -ENOMEM;
	*code = (struct kernel_code){
		.copier = {.journal = journal, .cache = cache, .layout = *layout, .text = CODE_NOT_COPIED},
		.code_id = live_journal_new_code_id(journal),
		.image_lock = PTHREAD_MUTEX_INITIALIZER,
		.orders.announce = true,
	};
	init_urgent_mutex(&code->lock);

	int r = kernel_modules_new(&code->copier, &code->modules);

	if (r >= 0)
		r = kernel_generated_new(&code->copier, &code->generated);
	if (r >= 0)
		r = background_job_start(&code->scanner, "lb-kernel-scan", run_scanner, code);
	if (r >= 0)
		r = background_job_start(&code->reader, "lb-kernel-read", run_reader, code);
	if (r < 0)
		return r;
	*result = TAKE_PTR(code);
	return 0;
}

void kernel_code_start(struct kernel_code *code, struct sideband_rings *rings, enum kernel_need need)
{
	code->copier.rings = rings;
	kernel_code_set_need(code, need);
}

bool kernel_code_has_changed(struct kernel_code *code, const struct journal_map *map,
			     const struct digest *image, uint64_t time)
{
	return kernel_generated_has_changed(code->generated, map, image, time);
}

bool kernel_code_busy(struct kernel_code *code)
{
	return background_job_busy(&code->reader) || background_job_busy(&code->scanner);
}

void kernel_code_stop(struct kernel_code *code)
{
	if (!code)
		return;
	background_job_stop(&code->reader);
	background_job_stop(&code->scanner);
}

void kernel_code_free(struct kernel_code *code)
{
	if (!code)
		return;
	kernel_code_stop(code);
	kernel_modules_free(code->modules);
	kernel_generated_free(code->generated);
	kernel_image_free(code->image);
	its_pages_done(&code->thunks);
	kcore_free(code->copier.kcore);
	free(code);
}
