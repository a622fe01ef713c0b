/* The parts of QEMU 7.2 and 10.0 that the trace unit calls. Debian ships no header for them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The public plugin interface. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
typedef void (*qemu_exec_cb)(unsigned vcpu, void *data);
enum { NO_REGS = 0, RW_REGS = 2 }; /* what a callback may touch */

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*cb)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb, qemu_exec_cb cb, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn, qemu_exec_cb cb, int flags,
					    void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);

/*
 * Internals that Debian's builds export. The public interface cannot write
 * registers or memory before QEMU 10.1.
 */
struct CPUState;
struct CPUState *qemu_get_cpu(int index);
int x86_cpu_gdb_read_register(struct CPUState *cpu, GByteArray *out, int reg);
int x86_cpu_gdb_write_register(struct CPUState *cpu, uint8_t *in, int reg);
int cpu_memory_rw_debug(struct CPUState *cpu, uint64_t vaddr, void *buf, size_t len, bool write);
void cpu_physical_memory_rw(uint64_t paddr, void *buf, uint64_t len, bool write);
int64_t cpu_get_ticks(void);
void tb_flush(struct CPUState *cpu);

struct notifier {
	void (*notify)(struct notifier *notifier, void *data);
	void *links[2];
};

/* It is called after the machine's reset, before any CPU runs again. */
void qemu_register_wakeup_notifier(struct notifier *notifier);

/* The start of QEMU's. The guest's TSC is the host's plus the offset, and never less than before. */
extern struct timers_state {
	int64_t previous_ticks, ticks_offset;
} timers_state;

/* Register numbers of the gdb stub. */
enum reg { RAX = 0, RBX = 1, RCX = 2, RDX = 3, RSP = 7, RIP = 16, CS = 18, CR3 = 29 };

/* In qemu-versions.c. */
enum { MAX_INSN_SIZE = 15 };
size_t copy_insn(const struct qemu_plugin_insn *insn, uint8_t bytes[MAX_INSN_SIZE]);
/* Whether one translation of a page runs at every address where that page is mapped. */
bool shares_translations(void);
