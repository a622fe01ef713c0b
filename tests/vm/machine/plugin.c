/*
 * A QEMU plugin that gives each emulated CPU an Intel PT unit: it answers CPUID and the
 * trace MSRs, and reports the guest's branches and interrupts to the encoder.
 *
 * Arguments: truth=DIR, overflow=BYTES, liberties=SEED, eibrs=on, baud=RATE. See docs/test-machine.md.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

#include "console.h"
#include "encoder.h"
#include "qemu.h"

enum { MAX_CPUS = 64, VECTORS = 256, NO_VECTOR = -1, LINUX_USER32_CS = 0x23, MSR_PLATFORM_INFO = 0xce };
enum { MSR_ARCH_CAPABILITIES = 0x10a, NMI_VECTOR = 2, PAUSES_PER_YIELD = 256 };

/* A Cascade Lake's: RDCL_NO, IBRS_ALL, SKIP_L1DFL_VMENTRY and MDS_NO. */
#define ARCH_CAPABILITIES 0x2b
#define LINUX_IDT 0xfffffe0000000000ULL
#define VECTORS_WITH_ERROR_CODE (1U << 8 | 0x1fU << 10 | 1U << 17 | 1U << 21 | 3U << 29)

/* A translated block. QEMU ends one at every branch, so only its last instruction matters. */
struct block {
	uint64_t ip;
	struct branch last;
	bool writes_cr3, software_interrupt;
	int vector; /* the interrupt whose handler starts here, as of idt_generation */
	unsigned idt_generation;
};

struct vcpu {
	struct encoder encoder;
	struct CPUState *qemu;
	pthread_t thread;
	uint64_t new_breakpoint; /* of the kernel's, translated since the last block */
	GByteArray *scratch;
	const struct block *finished;  /* the block whose last instruction has just been started */
	void (*answer)(struct vcpu *); /* rewrites the result of the CPUID, RDMSR or IN just executed */
	uint32_t leaf, subleaf, pauses;
	uint64_t begun;        /* the address of the last block that was traced */
	uint64_t displacement; /* of the running block, from where it was translated */
	struct block displaced;
} __attribute__((aligned(64)));

static struct vcpu vcpus[MAX_CPUS];
static const char *truth_dir;
static uint64_t overflow_period, liberties;
static bool enhanced_ibrs;
static struct console console;
static uint64_t handlers[VECTORS];
static unsigned idt_generation;

static uint64_t get_reg(struct vcpu *v, enum reg reg)
{
	uint64_t value = 0;

	g_byte_array_set_size(v->scratch, 0);
	x86_cpu_gdb_read_register(v->qemu, v->scratch, reg);
	memcpy(&value, v->scratch->data, MIN(v->scratch->len, sizeof(value)));
	return value;
}

static void set_reg(struct vcpu *v, enum reg reg, uint64_t value)
{
	x86_cpu_gdb_write_register(v->qemu, (uint8_t *)&value, reg);
}

static void set_cpuid(struct vcpu *v, uint32_t eax, uint32_t ebx, uint32_t ecx)
{
	set_reg(v, RAX, eax);
	set_reg(v, RBX, ebx);
	set_reg(v, RCX, ecx);
	set_reg(v, RDX, 0);
}

static void answer_cpuid(struct vcpu *v)
{
	if (v->leaf == 7 && v->subleaf == 0 && enhanced_ibrs)
		set_reg(v, RDX, get_reg(v, RDX) | 1U << 26 | 1U << 29); /* IBRS and ARCH_CAPABILITIES */
	if (v->leaf == 7 && v->subleaf == 0)
		set_reg(v, RBX, get_reg(v, RBX) | 1U << 25); /* Intel PT */
	else if (v->leaf == 0x14 && v->subleaf == 0)
		set_cpuid(v, 1, 0xe, 0x7); /* PSB and CYC, IP filters, MTC; every output scheme */
	else if (v->leaf == 0x14)
		set_cpuid(v, 0x02490000 | ADDRESS_RANGES, 0x003f3fff, 0); /* a Skylake's periods */
	else if (v->leaf == 0x15)
		set_cpuid(v, 2, 2 * TSC_PER_ART, 0);
	else if (v->leaf == 0x80000007)
		set_reg(v, RDX, get_reg(v, RDX) | 1U << 8); /* invariant TSC */
}

static void answer_rdmsr(struct vcpu *v)
{
	uint32_t msr = get_reg(v, RCX);
	uint64_t platform_info = BUS_RATIO << 8, capabilities = enhanced_ibrs ? ARCH_CAPABILITIES : 0;
	const uint64_t *value = msr == MSR_PLATFORM_INFO       ? &platform_info
				: msr == MSR_ARCH_CAPABILITIES ? &capabilities
							       : encoder_msr(&v->encoder, msr);

	if (!value)
		return;
	set_reg(v, RAX, (uint32_t)*value);
	set_reg(v, RDX, *value >> 32);
}

static uint64_t read_handler(struct vcpu *v, unsigned vector)
{
	uint64_t gate[2] = {0};

	cpu_memory_rw_debug(v->qemu, LINUX_IDT + vector * sizeof(gate), gate, sizeof(gate), false);
	return (gate[0] & 0xffff) | (gate[0] >> 48) << 16 | gate[1] << 32;
}

/* The table changes only when another kernel boots. */
static void refresh_idt(struct vcpu *v)
{
	if (read_handler(v, VECTORS - 1) == __atomic_load_n(&handlers[VECTORS - 1], __ATOMIC_ACQUIRE))
		return;
	for (unsigned i = 0; i < VECTORS; i++)
		__atomic_store_n(&handlers[i], read_handler(v, i), __ATOMIC_RELEASE);
	__atomic_add_fetch(&idt_generation, 1, __ATOMIC_RELEASE);
}

static int vector_at(uint64_t ip)
{
	int vector = (int64_t)ip < 0 ? VECTORS - 1 : NO_VECTOR;

	while (vector != NO_VECTOR && handlers[vector] != ip)
		vector--;
	return vector;
}

static int vector_of(struct block *block)
{
	unsigned generation = __atomic_load_n(&idt_generation, __ATOMIC_ACQUIRE);

	if (__atomic_load_n(&block->idt_generation, __ATOMIC_ACQUIRE) != generation) {
		block->vector = vector_at(block->ip);
		__atomic_store_n(&block->idt_generation, generation, __ATOMIC_RELEASE);
	}
	return block->vector;
}

static void retire(struct vcpu *v, const struct block *block, uint64_t next_ip)
{
	if (block->writes_cr3) {
		v->encoder.cr3 = get_reg(v, CR3);
		encoder_cr3_written(&v->encoder);
	}
	encoder_branch(&v->encoder, &block->last, next_ip);
}

/* The frame that the CPU has just pushed tells where it was, and so whether the last branch ran. */
static void enter_handler(struct vcpu *v, const struct block *finished, int vector, uint64_t handler,
			  uint64_t stack)
{
	bool exception = vector < 32 && vector != NMI_VECTOR;
	bool error_code = exception && (VECTORS_WITH_ERROR_CODE >> vector & 1);
	struct {
		uint64_t ip, cs, flags, stack;
	} frame;

	cpu_memory_rw_debug(v->qemu, stack + (error_code ? 8 : 0), &frame, sizeof(frame), false);

	int outer = vector_at(frame.ip);

	/* An NMI can come before the first block of another handler has begun. */
	if (vector == NMI_VECTOR && outer != NO_VECTOR && outer != NMI_VECTOR &&
	    (finished || v->begun != frame.ip)) {
		enter_handler(v, finished, outer, frame.ip, frame.stack);
		finished = NULL;
	}
	v->encoder.compat32 = (uint16_t)frame.cs == LINUX_USER32_CS;
	if (finished && finished->software_interrupt)
		frame.ip = finished->last.ip;
	else if (finished && !(exception && frame.ip == finished->last.ip))
		retire(v, finished, frame.ip);
	if (v->encoder.starting)
		encoder_arrive(&v->encoder, frame.ip);
	v->encoder.compat32 = false;
	encoder_interrupt(&v->encoder, frame.ip, handler);
}

static void after_query(unsigned index, void *unused)
{
	struct vcpu *v = &vcpus[index];

	(void)unused;
	if (v->answer)
		v->answer(v);
	v->answer = NULL;
}

/* Processes map the same code at different addresses. The kernel's own is at one. */
static uint64_t address_of(struct vcpu *v, const struct block *block)
{
	return shares_translations() && (int64_t)block->ip >= 0 ? get_reg(v, RIP) : block->ip;
}

/*
 * QEMU can keep a translation that one CPU made while another rewrote the code. If that was of the
 * breakpoint with which the kernel patches itself, the kernel later finds none in memory, and dies or tries
 * again for ever. The patching ends only once this CPU has taken an interrupt, so its next block is in time.
 */
static void drop_stale_breakpoint(unsigned index, uint64_t address)
{
	struct CPUState *cpu = qemu_get_cpu((int)index);
	uint8_t byte;

	if (cpu_memory_rw_debug(cpu, address, &byte, 1, false) == 0 && byte != 0xcc)
		tb_flush(cpu);
}

static void on_block(unsigned index, void *data)
{
	struct vcpu *v = &vcpus[index];
	struct block *block = data;
	const struct block *finished = v->finished;

	after_query(index, NULL);
	v->finished = NULL;
	v->displacement = 0;
	if (v->new_breakpoint) {
		drop_stale_breakpoint(index, v->new_breakpoint);
		v->new_breakpoint = 0;
	}
	if (!encoder_enabled(&v->encoder) || v->encoder.in_trace_stop)
		return;
	encoder_tick(&v->encoder);

	uint64_t ip = address_of(v, block);
	int vector = vector_of(block);

	v->displacement = ip - block->ip;
	if (vector != NO_VECTOR) {
		enter_handler(v, finished, vector, ip, get_reg(v, RSP));
	} else if (finished) {
		if (finished->last.kind == FAR)
			v->encoder.compat32 = get_reg(v, CS) == LINUX_USER32_CS;
		retire(v, finished, ip);
	}
	v->begun = ip;
	encoder_arrive(&v->encoder, ip);
}

static void on_last_insn(unsigned index, void *block)
{
	struct vcpu *v = &vcpus[index];

	v->finished = block;
	if (v->displacement) {
		v->displaced = *v->finished;
		v->displaced.last.ip += v->displacement;
		v->displaced.last.next_ip += v->displacement;
		v->finished = &v->displaced;
	}
	if (v->encoder.mid_block)
		encoder_pass(&v->encoder, v->finished->last.ip);
}

/* Every CPU runs CPUID before it touches an MSR, so this is also where it is set up. */
static void on_cpuid(unsigned index, void *unused)
{
	struct vcpu *v = &vcpus[index];

	(void)unused;
	if (!v->qemu) {
		v->qemu = qemu_get_cpu((int)index);
		v->thread = pthread_self();
		v->scratch = g_byte_array_new();
		v->encoder.overflow_period = overflow_period;
		v->encoder.random = liberties * (2 * index + 1) * 0x9e3779b97f4a7c15;
		v->encoder.truth = (struct truth){.dir = truth_dir, .cpu = index};
	}
	v->leaf = get_reg(v, RAX);
	v->subleaf = get_reg(v, RCX);
	v->answer = answer_cpuid;
}

static void on_rdmsr(unsigned index, void *unused)
{
	(void)unused;
	if (vcpus[index].qemu)
		vcpus[index].answer = answer_rdmsr;
}

static void on_wrmsr(unsigned index, void *ip)
{
	struct vcpu *v = &vcpus[index];

	if (!v->qemu || (int64_t)ip >= 0)
		return;
	encoder_write_msr(&v->encoder, get_reg(v, RCX), get_reg(v, RDX) << 32 | (uint32_t)get_reg(v, RAX),
			  (uint64_t)ip);
	if (v->encoder.starting) {
		refresh_idt(v);
		v->encoder.cr3 = get_reg(v, CR3);
		v->encoder.tsc_offset = cpu_get_ticks();
		v->encoder.tsc_offset -= (int64_t)__rdtsc();
	}
}

static void answer_in(struct vcpu *v)
{
	uint64_t value = get_reg(v, RAX);

	set_reg(v, RAX, (value & ~0xffULL) | console_read(&console, get_reg(v, RDX), value));
}

static void on_in(unsigned index, void *unused)
{
	(void)unused;
	if (vcpus[index].qemu)
		vcpus[index].answer = answer_in;
}

static void on_out(unsigned index, void *unused)
{
	struct vcpu *v = &vcpus[index];

	(void)unused;
	if (v->qemu)
		console_write(&console, get_reg(v, RDX), get_reg(v, RAX));
}

/* Copies the opcode and the two bytes after it, without legacy and REX prefixes. */
static void read_opcode(const struct qemu_plugin_insn *insn, uint8_t op[3])
{
	static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
	uint8_t bytes[MAX_INSN_SIZE];
	const uint8_t *at = bytes, *end = at + copy_insn(insn, bytes);

	while (at < end && (memchr(legacy, *at, sizeof(legacy)) || (*at & 0xf0) == 0x40))
		at++;
	memset(op, 0, 3);
	memcpy(op, at, MIN(3, end - at));
}

static enum branch_kind branch_kind_of(const uint8_t op[3])
{
	static const enum branch_kind group5[8] = {
		[2] = INDIRECT_CALL, [3] = FAR, [4] = INDIRECT_JUMP, [5] = FAR};

	switch (op[0]) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return CONDITIONAL;
	case 0xe9:
	case 0xeb:
		return JUMP;
	case 0xe8:
		return CALL;
	case 0xc2:
	case 0xc3:
		return RETURN;
	case 0x9a:
	case 0xca:
	case 0xcb:
	case 0xcf:
	case 0xea:
		return FAR;
	case 0xff:
		return group5[op[1] >> 3 & 7];
	case 0x0f:
		if ((op[1] & 0xf0) == 0x80)
			return CONDITIONAL;
		return op[1] == 0x05 || op[1] == 0x07 || op[1] == 0x34 || op[1] == 0x35 ? FAR : NO_BRANCH;
	default:
		return NO_BRANCH;
	}
}

static void on_breakpoint(unsigned index, void *address)
{
	drop_stale_breakpoint(index, (uint64_t)address);
}

/* No argument says which CPU translates. */
static void note_breakpoint(uint64_t address)
{
	for (struct vcpu *v = vcpus; v < vcpus + MAX_CPUS; v++)
		if (v->qemu && pthread_equal(v->thread, pthread_self()))
			v->new_breakpoint = address;
}

/*
 * A CPU that spins waits for another, whose thread may need this core of a busy host. Not at every round, or
 * each of the kernel's short delays would last a time slice.
 */
static void on_pause(unsigned vcpu, void *unused)
{
	(void)unused;
	if (++vcpus[vcpu].pauses % PAUSES_PER_YIELD == 0)
		sched_yield();
}

static bool is_pause(const struct qemu_plugin_insn *insn)
{
	uint8_t bytes[MAX_INSN_SIZE];

	return copy_insn(insn, bytes) == 2 && bytes[0] == 0xf3 && bytes[1] == 0x90;
}

static qemu_exec_cb hook_for(const uint8_t op[3], uint64_t ip)
{
	if (op[0] == 0xcc && (int64_t)ip < 0)
		return on_breakpoint;
	if (console.baud && (op[0] == 0xec || op[0] == 0xee))
		return op[0] == 0xec ? on_in : on_out;
	if (op[0] != 0x0f)
		return NULL;
	switch (op[1]) {
	case 0xa2:
		return on_cpuid;
	case 0x32:
		return on_rdmsr;
	case 0x30:
		return on_wrmsr;
	default:
		return NULL;
	}
}

static void on_translate(uint64_t id, struct qemu_plugin_tb *tb)
{
	struct block *block = g_new0(struct block, 1); /* lives as long as QEMU */
	struct qemu_plugin_insn *insn = NULL;
	bool follows_query = false;
	uint8_t op[3] = {0};

	(void)id;
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		insn = qemu_plugin_tb_get_insn(tb, i);
		read_opcode(insn, op);
		if (follows_query)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, after_query, RW_REGS, NULL);

		uint64_t ip = qemu_plugin_insn_vaddr(insn);
		qemu_exec_cb hook = is_pause(insn) ? on_pause : hook_for(op, ip);

		if (hook)
			qemu_plugin_register_vcpu_insn_exec_cb(insn, hook, RW_REGS, (void *)ip);
		if (hook == on_breakpoint)
			note_breakpoint(ip);
		follows_query = hook == on_cpuid || hook == on_rdmsr || hook == on_in;
	}
	block->ip = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(tb, 0));
	block->last.kind = branch_kind_of(op);
	block->last.ip = qemu_plugin_insn_vaddr(insn);
	block->last.next_ip = block->last.ip + qemu_plugin_insn_size(insn);
	block->writes_cr3 = op[0] == 0x0f && op[1] == 0x22 && (op[2] >> 3 & 7) == 3;
	block->software_interrupt = op[0] == 0xcc || op[0] == 0xcd || op[0] == 0xf1;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, RW_REGS, block);
	qemu_plugin_register_vcpu_insn_exec_cb(insn, on_last_insn, NO_REGS, block);
}

/* In a suspend to memory, the processor has no power. QEMU lets the TSC run on. */
static void on_wakeup(struct notifier *notifier, void *reason)
{
	(void)notifier;
	(void)reason;
	for (struct vcpu *v = vcpus; v < vcpus + MAX_CPUS; v++) {
		encoder_power_off(&v->encoder);
		v->finished = NULL;
	}

	int64_t ticks = cpu_get_ticks();

	timers_state.ticks_offset -= ticks;
	timers_state.previous_ticks = 0;
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	static struct notifier wakeup = {.notify = on_wakeup};

	(void)info;
	for (int i = 0; i < argc; i++) {
		if (g_str_has_prefix(argv[i], "truth=")) {
			truth_dir = g_strdup(strchr(argv[i], '=') + 1);
		} else if (g_str_has_prefix(argv[i], "overflow=")) {
			overflow_period = strtoull(strchr(argv[i], '=') + 1, NULL, 0);
		} else if (g_str_has_prefix(argv[i], "liberties=")) {
			liberties = strtoull(strchr(argv[i], '=') + 1, NULL, 0);
		} else if (g_str_has_prefix(argv[i], "baud=")) {
			console.baud = strtoull(strchr(argv[i], '=') + 1, NULL, 0);
		} else if (g_str_equal(argv[i], "eibrs=on")) {
			enhanced_ibrs = true;
		} else {
			fprintf(stderr, "ptvm: unknown plugin argument %s\n", argv[i]);
			return -1;
		}
	}
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
	qemu_register_wakeup_notifier(&wakeup);
	return 0;
}
