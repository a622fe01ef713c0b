/* Crashes the kernel on request, in ways that leave its own backtrace of no use. */
#include <asm/apic.h>
#include <asm/nmi.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/task_stack.h>

static void (*volatile callback)(void);
static int deaf_cpu = -1;
static bool deaf;

/* Overwrites every return address. Its call is a tail call, so that leaves none on the stack either. */
static noinline __noclone void wrecker_culprit(void)
{
	volatile unsigned long *word = (unsigned long *)current_stack_pointer;
	unsigned long *end = (unsigned long *)current_pt_regs();

	while (word < end)
		*word++ = 0x4141414141414141;
	callback();
}

static int wrecker_call(const char *text, const struct kernel_param *parameter __always_unused)
{
	unsigned long address = 0;
	int r = kstrtoul(text, 16, &address);

	callback = (void (*)(void))address;
	if (r == 0)
		wrecker_culprit();
	return r;
}
module_param_call(call, wrecker_call, NULL, NULL, 0200);

/* Inside one NMI, a CPU cannot take the one with which the crashing CPU stops the others. */
static int wrecker_stay_in_nmi(unsigned type __always_unused, struct pt_regs *registers __always_unused)
{
	if (smp_processor_id() != READ_ONCE(deaf_cpu))
		return NMI_DONE;
	WRITE_ONCE(deaf, true);
	for (;;)
		native_halt();
}

/* With a deaf CPU hardly anything works, so the crash follows in the same call. */
static int wrecker_deafen(const char *text, const struct kernel_param *parameter __always_unused)
{
	int r = kstrtoint(text, 10, &deaf_cpu);

	if (r == 0)
		r = register_nmi_handler(NMI_LOCAL, wrecker_stay_in_nmi, NMI_FLAG_FIRST, "wrecker");
	if (r != 0)
		return r;
	apic->send_IPI_mask(cpumask_of(deaf_cpu), NMI_VECTOR);
	while (!READ_ONCE(deaf))
		cpu_relax();
	panic("CPU %d is deaf", deaf_cpu);
}
module_param_call(deafen, wrecker_deafen, NULL, NULL, 0200);

static int wrecker_at_ioctl(struct kprobe *probe __always_unused, struct pt_regs *registers)
{
	if ((unsigned)regs_get_kernel_argument(registers, 1) == PERF_EVENT_IOC_ENABLE)
		panic("in the middle of a snapshot");
	return 0;
}

/* Panics when a frozen trace is about to be resumed. */
static int wrecker_ambush(const char *text __always_unused,
			  const struct kernel_param *parameter __always_unused)
{
	static struct kprobe probe = {.symbol_name = "perf_ioctl", .pre_handler = wrecker_at_ioctl};

	return register_kprobe(&probe);
}
module_param_call(ambush, wrecker_ambush, NULL, NULL, 0200);

MODULE_DESCRIPTION("Crashes the kernel on request");
MODULE_LICENSE("GPL");
