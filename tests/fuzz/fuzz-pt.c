/* Intel PT with its code, through the decoder, the packet listing and the call replay. */
#include "tests/unit/pt-fixture.h"

#include "lib/trace/format.h"
#include "tests/fuzz/fuzz.h"

enum { PID = 7, FUNCTION_SIZE = 24 };

/* Those that the decoder or the call rules treat in a way of their own, among plain ones. */
static const char *const names[] = {
	"main",
	"__switch_to",
	"work",
	"__switch_to_asm",
	"__x86_return_thunk",
	"work.cold",
	"ret_from_fork",
	"__x86_indirect_thunk_rax",
	"entry_SYSCALL_64",
	"__x64_sys_read",
	"asm_exc_page_fault",
	"puts@plt",
	"asm_sysvec_apic_timer_interrupt",
	"error_entry",
	"_dl_runtime_resolve_xsavec",
	"__restore_rt",
	"swapgs_restore_regs_and_return_to_usermode",
	"arch_do_signal_or_restart",
	"__x64_sys_rt_sigreturn",
	"swapcontext",
	"__x64_sys_execve",
	"__schedule",
	"leaf",
};

static void add_region(struct fixture *f, const struct pt_case *c, size_t index, const uint8_t *code,
		       size_t size)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	bool in_kernel = c->addresses[index] >= f->manifest.kernel_start;
	struct journal_map *map =
		fixture_map(f, 1, in_kernel ? KERNEL_PID : PID, c->addresses[index], code, size, "replaced");
	struct buffer *image = &f->images[f->image_count - 1];

	map->flags = !in_kernel && c->flags & CASE_MUTABLE ? MAP_FLAG_MUTABLE : 0;
	assert_int_equal(object_builder_new(&(struct object_info){.word_size = 8}, &builder), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, 0, 0, code, size), 0);
	for (size_t at = 0, name = c->first_name; at < size; at += FUNCTION_SIZE, name++)
		assert_int_equal(
			object_add_symbol(builder, at, 0, names[name % ARRAY_SIZE(names)], RANK_GLOBAL), 0);
	buffer_done(image);
	assert_int_equal(object_builder_finish(builder, image), 0);
}

static void describe_machine(struct fixture *f, const struct pt_case *c)
{
	struct manifest *manifest = &f->manifest;

	manifest->kernel_start = 1ULL << 63;
	manifest->trigger.time = PT_CASE_EPOCH + c->trigger;
	manifest->recorder.kernel = !(c->flags & CASE_USER_ONLY);
	manifest->recorder.user = true;
	manifest->tsc.reference = PT_CASE_EPOCH;
	manifest->pt.model = c->model;
	manifest->pt.tsc = !(c->flags & CASE_UNTIMED);
	manifest->pt.mtc = c->flags & CASE_MTC;
	manifest->pt.cyc = c->flags & CASE_CYC;
	manifest->pt.return_compression = c->flags & CASE_RETURN_COMPRESSION;
	manifest->pt.mtc_period = c->mtc_period & 15;
	manifest->pt.ranges[0] = (struct pt_range){c->addresses[0], c->addresses[0] + c->sizes[0] / 2};
	manifest->pt.range_count = !!(c->flags & CASE_FILTERED);
	f->unfrozen = c->flags & CASE_UNFROZEN;
}

static void add_tasks(struct fixture *f, const struct pt_case *c,
		      struct task_switch switches[static PT_SWITCHES])
{
	static const struct task_id tasks[PT_SWITCHES] = {
		{PID, PID}, {PID, PID + 1}, {PID, PID}, {0, 0}, {TASK_UNKNOWN, TASK_UNKNOWN}, {PID, PID + 1}};
	uint64_t time = PT_CASE_EPOCH;

	add_task(&f->journal, JOURNAL_PROCESS, 1, PID, PID, "program");
	add_fork(&f->journal, 2, PID, PID + 1, PID);
	switches[0] = (struct task_switch){.task = tasks[0]};
	for (size_t i = 1; i < PT_SWITCHES; time = switches[i++].in_time)
		switches[i] =
			(struct task_switch){time + c->switch_delays[i],
					     time + c->switch_delays[i] + c->switch_delays[0], tasks[i]};
	f->switches = switches;
	f->switch_count = PT_SWITCHES;
}

static int read_packet(void *context UNUSED, uint64_t offset UNUSED, const char *text)
{
	assert(*text);
	return 0;
}

static void decode(const struct fixture *f, const uint8_t *trace, size_t size)
{
	CLEANUP(decoded_done)
	struct decoded whole = decode_bytes(f, trace, size, (struct flow_options){.threads = 1});
	CLEANUP(decoded_done)
	struct decoded counted =
		decode_bytes(f, trace, size, (struct flow_options){.threads = 1, .skip_ranges = true});

	assert(whole.totals.instructions == counted.totals.instructions);
	assert(whole.totals.branches == counted.totals.branches);
	assert(whole.totals.first_sync + whole.totals.decoded_bytes <= size);
	assert(count_gaps(&whole, GAP_NONE) == count_gaps(&counted, GAP_NONE));
	fuzz_calls(whole.recording);
	if (size % 8 == 0)
		trace_list_packets(whole.recording, whole.recording->cpus,
				   &(struct packet_visitor){NULL, read_packet});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct task_switch switches[PT_SWITCHES];
	size_t used = sizeof(struct pt_case);
	struct pt_case c;

	if (size < used)
		return 0;
	memcpy(&c, data, sizeof(c));

	CLEANUP(fixture_done) struct fixture f;

	fixture_init(&f);
	describe_machine(&f, &c);
	add_tasks(&f, &c, switches);
	for (size_t i = 0; i < PT_REGIONS && c.sizes[i] && c.sizes[i] < size - used; used += c.sizes[i++])
		add_region(&f, &c, i, data + used, c.sizes[i]);
	if (c.poke_time)
		add_poke(&f.journal, PT_CASE_EPOCH + c.poke_time, c.addresses[PT_REGIONS - 1] + c.poke_offset,
			 sizeof(c.poke[0]), sizeof(c.poke[1]), c.poke);
	if (used < size)
		decode(&f, data + used, size - used);
	return 0;
}
