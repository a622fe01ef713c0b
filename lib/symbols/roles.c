#include "lib/symbols/roles.h"

#include <fnmatch.h>

/*
 * A name has the role of the first rule that gives one, and the traits of all. An entry or a handler without
 * an event has one that is made of what the last star matched.
 */
struct rule {
	const char *pattern;
	enum role role;
	const char *event;
	unsigned traits;
};

static const struct rule kernel_rules[] = {
	{"*_return_thunk", .role = ROLE_LABEL, .traits = NAME_RETURN_THUNK},
	{"__x86_return_skl", .role = ROLE_LABEL},
	{"srso_*", .role = ROLE_LABEL},
	{"__x86_indirect_*thunk*", .role = ROLE_STUB},
	{"__SCT__*", .role = ROLE_STUB},
	{TASK_SWITCH_FUNCTION, .role = ROLE_LABEL},
	{"*restore_regs_and_return_to_*", .role = ROLE_LABEL},
	{"native_iret", .role = ROLE_LABEL},
	{"native_irq_return_*", .role = ROLE_LABEL},
	{"common_interrupt_return", .role = ROLE_LABEL},
	{"error_return", .role = ROLE_LABEL},
	{"kprobe_*insn_page", .role = ROLE_LABEL},
	{"clear_bhb_loop", .role = ROLE_LOCAL_CALLS},
	{"entry_SYS[CE]*", .role = ROLE_SYSCALL_ENTRY, .event = "syscall"},
	{"entry_INT80_*", .role = ROLE_SYSCALL_ENTRY, .event = "syscall"},
	{"asm_int80_emulation", .role = ROLE_SYSCALL_ENTRY, .event = "syscall"},
	{"asm_sysvec_apic_timer_interrupt", .role = ROLE_INTERRUPT_ENTRY, .event = "timer interrupt"},
	{"asm_sysvec_*", .role = ROLE_INTERRUPT_ENTRY},
	{"asm_common_interrupt", .role = ROLE_INTERRUPT_ENTRY, .event = "device interrupt"},
	{"irq_entries_start", .role = ROLE_INTERRUPT_ENTRY, .event = "device interrupt"},
	{"asm_spurious_interrupt", .role = ROLE_INTERRUPT_ENTRY, .event = "spurious interrupt"},
	{"spurious_entries_start", .role = ROLE_INTERRUPT_ENTRY, .event = "spurious interrupt"},
	{"asm_exc_nmi", .role = ROLE_INTERRUPT_ENTRY, .event = "NMI"},
	{"asm_exc_int3", .role = ROLE_FAULT_ENTRY, .event = "breakpoint"},
	{"asm_exc_*", .role = ROLE_FAULT_ENTRY},
	{"asm_fred_entrypoint_*", .role = ROLE_SHARED_ENTRY, .event = "syscall"},
	{"asm_fred_exit_user", .role = ROLE_LABEL},
	{"fred_sysvec_apic_timer_interrupt", .role = ROLE_INTERRUPT_HANDLER, .event = "timer interrupt"},
	{"fred_sysvec_*", .role = ROLE_INTERRUPT_HANDLER},
	{"common_interrupt", .role = ROLE_INTERRUPT_HANDLER, .event = "device interrupt"},
	{"fred_exc_nmi", .role = ROLE_INTERRUPT_HANDLER, .event = "NMI"},
	{"exc_int3", .role = ROLE_FAULT_HANDLER, .event = "breakpoint"},
	{"exc_*", .role = ROLE_FAULT_HANDLER},
	{"__x64_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__ia32_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__ia32_compat_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__x64_compat_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__se_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__se_compat_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__do_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__do_compat_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__schedule", .role = ROLE_SCHEDULER},
	{"do_task_dead", .role = ROLE_EXIT},
	{"ret_from_fork*", .role = ROLE_TASK_START},
	{"secondary_startup_64*", .role = ROLE_ROOT},
	{"common_startup_64", .role = ROLE_ROOT},
	/* arm64 */
	{"vectors", .role = ROLE_SHARED_ENTRY, .event = "syscall"},
	{"__bp_harden_el1_vectors", .role = ROLE_SHARED_ENTRY, .event = "syscall"},
	{"ret_to_user", .role = ROLE_LABEL},
	{"ret_to_kernel", .role = ROLE_LABEL},
	{"el[01][ht]_*_[fi][ir]q_handler", .role = ROLE_INTERRUPT_HANDLER, .event = "device interrupt"},
	{"arch_timer_*handler*", .role = ROLE_INTERRUPT_HANDLER, .event = "timer interrupt"},
	{"ipi_handler", .role = ROLE_INTERRUPT_HANDLER, .event = "inter-processor interrupt"},
	{"armpmu_dispatch_irq", .role = ROLE_INTERRUPT_HANDLER, .event = "PMU interrupt"},
	{"do_mem_abort", .role = ROLE_FAULT_HANDLER, .event = "page fault"},
	{"el[01]_undef", .role = ROLE_FAULT_HANDLER, .event = "undefined instruction"},
	{"el[01]_dbg", .role = ROLE_FAULT_HANDLER, .event = "breakpoint"},
	{"el[01]_br[ek]*", .role = ROLE_FAULT_HANDLER, .event = "breakpoint"},
	{"el[01]_softstp", .role = ROLE_FAULT_HANDLER, .event = "single step"},
	{"el[01]_watchpt", .role = ROLE_FAULT_HANDLER, .event = "watchpoint"},
	{"el0_*_acc", .role = ROLE_FAULT_HANDLER, .event = "vector register access"},
	{"el0_fpsimd_exc", .role = ROLE_FAULT_HANDLER, .event = "floating-point exception"},
	{"el0_sys", .role = ROLE_FAULT_HANDLER, .event = "system register access"},
	{"el[01]_pc", .role = ROLE_FAULT_HANDLER, .event = "misaligned instruction"},
	{"el0_sp", .role = ROLE_FAULT_HANDLER, .event = "misaligned stack"},
	{"el[01]_bti", .role = ROLE_FAULT_HANDLER, .event = "bad branch target"},
	{"el[01]_fpac", .role = ROLE_FAULT_HANDLER, .event = "bad pointer signature"},
	{"el[01][ht]_*_error_handler", .role = ROLE_FAULT_HANDLER, .event = "system error"},
	{"__arm64_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__arm64_compat_sys_*", .role = ROLE_SYSCALL_HANDLER},
	{"__secondary_switched", .role = ROLE_ROOT},
	{"__primary_switched", .role = ROLE_ROOT},
	/* No role, so leading underscores do not count. */
	{"do_syscall_64", .traits = NAME_PLUMBING},
	{"x64_sys_call", .traits = NAME_PLUMBING},
	{"sysvec_*", .traits = NAME_PLUMBING},
	{"common_interrupt", .traits = NAME_PLUMBING},
	{"irq_exit_rcu", .traits = NAME_PLUMBING},
	{"do_softirq", .traits = NAME_PLUMBING},
	{"exc_page_fault", .traits = NAME_PLUMBING},
	{"el[01]*", .traits = NAME_PLUMBING},
	{"do_el0_svc*", .traits = NAME_PLUMBING},
	{"invoke_syscall*", .traits = NAME_PLUMBING},
	{"do_interrupt_handler", .traits = NAME_PLUMBING},
	{"call_on_irq_stack", .traits = NAME_PLUMBING},
	{"schedule", .traits = NAME_SLEEPS},
	{"schedule_idle", .traits = NAME_SLEEPS},
	{"schedule_timeout*", .traits = NAME_SLEEPS},
	{"schedule_hrtimeout*", .traits = NAME_SLEEPS},
	{"schedule_preempt_disabled", .traits = NAME_SLEEPS},
	{"preempt_schedule*", .traits = NAME_PREEMPTS},
	{"cond_resched", .traits = NAME_PREEMPTS},
	{"exit_to_user_mode*", .traits = NAME_PREEMPTS},
	{"syscall_exit_to_user_mode*", .traits = NAME_PREEMPTS},
	{"do_notify_resume", .traits = NAME_PREEMPTS},
	{"irqentry_exit*", .traits = NAME_PREEMPTS},
	{"raw_irqentry_exit*", .traits = NAME_PREEMPTS},
	{"*schedule*", .traits = NAME_SCHEDULES},
	{"panic", .traits = NAME_PANICS},
	{"printk", .traits = NAME_PRINTS},
	{"*ftrace*", .traits = NAME_PROBES},
	{"*[ku]probe*", .traits = NAME_PROBES},
	{"*kretprobe*", .traits = NAME_PROBES},
	{"*rethook*", .traits = NAME_PROBES},
	{"aggr_pre_handler", .traits = NAME_PROBES},
	{"handler_chain", .traits = NAME_PROBES},
	{"traceiter_*", .traits = NAME_PROBES},
	{"perf_trace_*", .traits = NAME_PROBES},
	{"*trace_call_bpf*", .traits = NAME_PROBES},
	{0},
};

static const struct rule user_rules[] = {
	{"*@plt", .role = ROLE_PLT},
	{"__x86_return_thunk", .role = ROLE_LABEL},
	{"__x86_indirect_thunk*", .role = ROLE_STUB},
	{"*setjmp", .role = ROLE_SETJMP},
	{"*longjmp*", .role = ROLE_UNWINDER},
	{"_Unwind_RaiseException", .role = ROLE_UNWINDER},
	{"_Unwind_Resume*", .role = ROLE_UNWINDER},
	{"_Unwind_ForcedUnwind", .role = ROLE_UNWINDER},
	{"swapcontext", .role = ROLE_SWAP_CONTEXT},
	{"setcontext", .role = ROLE_SET_CONTEXT},
	{"_[eE]xit", .role = ROLE_EXIT},
	{"_start", .role = ROLE_ROOT},
	{"*_return_thunk", .traits = NAME_RETURN_THUNK},
	{"*setjmp*", .traits = NAME_MAY_RETURN_TWICE},
	{0},
};

static bool matches(const struct rule *rule, const char *name)
{
	const char *pattern = rule->pattern;

	while (!rule->role && *pattern != '*' && *name == '_')
		name++;
	/* Thousands of names meet every rule, and nearly all part from it before fnmatch() is needed. */
	while (*pattern && *pattern == *name && *pattern != '*' && *pattern != '[') {
		pattern++;
		name++;
	}
	return *pattern == '*' || *pattern == '[' ? fnmatch(pattern, name, 0) == 0 : *pattern == *name;
}

/* The last of the table if there is none. */
static const struct rule *rule_of_role(const struct rule *rule, const char *name)
{
	while (rule->pattern && !(rule->role && matches(rule, name)))
		rule++;
	return rule;
}

enum role role_of_name(const char *name, bool in_kernel)
{
	return rule_of_role(in_kernel ? kernel_rules : user_rules, name)->role;
}

unsigned traits_of_name(const char *name, bool in_kernel, unsigned traits)
{
	unsigned found = 0;

	for (const struct rule *rule = in_kernel ? kernel_rules : user_rules; rule->pattern; rule++)
		if (rule->traits & traits & ~found && matches(rule, name))
			found |= rule->traits & traits;
	return found;
}

static const char *under_last_star(const struct rule *rule, const char *name)
{
	return name + strlen(rule->pattern) - 1;
}

void event_of_name(const char *name, char *out, size_t size)
{
	const struct rule *rule = rule_of_role(kernel_rules, name);
	bool is_interrupt = rule->role == ROLE_INTERRUPT_ENTRY || rule->role == ROLE_INTERRUPT_HANDLER;

	if (rule->event || rule->role < ROLE_SYSCALL_ENTRY || rule->role > ROLE_SYSCALL_HANDLER) {
		snprintf(out, size, "%s", rule->event ?: "");
		return;
	}
	snprintf(out, size, "%s%s", under_last_star(rule, name), is_interrupt ? " interrupt" : "");
	for (char *at = out; rule->role != ROLE_SYSCALL_HANDLER && *at; at++)
		*at = *at == '_' ? ' ' : *at;
}

static bool is_syscall_entry(const char *name)
{
	static const char *const patterns[] = {"entry_SYS*",
					       "syscall_return_via_sysret",
					       "sysret32_from_system_call",
					       "do_syscall_64",
					       "*do_fast_syscall_32",
					       "do_SYSENTER_32",
					       "do_int80_*",
					       "*int80_emulation",
					       "x64_sys_call",
					       "x32_sys_call",
					       "ia32_sys_call",
					       "*el0_svc*",
					       "invoke_syscall*"};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], name, 0) == 0)
			return true;
	return false;
}

enum syscall_part syscall_of_name(const char *name, char out[static SYSCALL_NAME_MAX])
{
	static const char *const bodies[][2] = {
		{"ksys_read", "read"},         {"ksys_write", "write"}, {"ksys_pread64", "pread64"},
		{"ksys_pwrite64", "pwrite64"}, {"ksys_lseek", "lseek"}, {"ksys_mmap_pgoff", "mmap"},
	};
	const struct rule *rule = rule_of_role(kernel_rules, name);

	if (rule->role == ROLE_SYSCALL_HANDLER) {
		name = under_last_star(rule, name);
		/* Without the compiler's suffix, such as .isra.0 */
		snprintf(out, SYSCALL_NAME_MAX, "%.*s", (int)strcspn(name, "."), name);
		return SYSCALL_PART_HANDLER;
	}
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		if (streq(name, bodies[i][0])) {
			snprintf(out, SYSCALL_NAME_MAX, "%s", bodies[i][1]);
			return SYSCALL_PART_BODY;
		}
	}
	return rule->role == ROLE_SYSCALL_ENTRY || is_syscall_entry(name) ? SYSCALL_PART_ENTRY
									  : SYSCALL_PART_NONE;
}
