/* Makes trouble that the kernel survives, on request. */
#include <asm/msr.h>
#include <asm/perf_event.h>
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/sched/clock.h>

static int *volatile nowhere;
static volatile int work;
static bool deaf;

#define STEP(name) static noinline __noclone void name(unsigned milliseconds)

STEP(trouble_warn)
{
	WARN_ON(milliseconds < UINT_MAX);
}

STEP(trouble_oops)
{
	*nowhere = (int)milliseconds;
}

STEP(trouble_spin)
{
	u64 end = local_clock() + (u64)milliseconds * NSEC_PER_MSEC;

	preempt_disable();
	while (local_clock() < end)
		for (int i = 0; i < 1000; i++)
			work++;
	preempt_enable();
}

/* It ends sooner if the parameter `deaf` is cleared. */
STEP(trouble_deafen)
{
	u64 end = local_clock() + (u64)milliseconds * NSEC_PER_MSEC;

	native_irq_disable();
	WRITE_ONCE(deaf, true);
	while (READ_ONCE(deaf) && local_clock() < end)
		cpu_relax();
	WRITE_ONCE(deaf, false);
	native_irq_enable();
}

STEP(trouble_sleep)
{
	msleep(milliseconds);
	work++;
}

/* What KVM does on a CPU that cannot trace in VMX operation, where VMXON itself clears TraceEn. */
STEP(trouble_vmx)
{
	/* Newer kernels export it to KVM alone. */
	struct kprobe lookup = {.symbol_name = "intel_pt_handle_vmx", .flags = KPROBE_FLAG_DISABLED};
	void (*handle_vmx)(int on);
	u64 control;

	if (register_kprobe(&lookup))
		return;
	handle_vmx = (void *)lookup.addr;
	unregister_kprobe(&lookup);

	native_irq_disable();
	handle_vmx(milliseconds != 0);
	control = __rdmsr(MSR_IA32_RTIT_CTL);
	if (milliseconds)
		native_wrmsr(MSR_IA32_RTIT_CTL, (u32)(control & ~RTIT_CTL_TRACEEN), (u32)(control >> 32));
	native_irq_enable();
}

static noinline __noclone int trouble_caller(const char *text, const struct kernel_param *parameter)
{
	void (*step)(unsigned) = parameter->arg;
	unsigned milliseconds = 0;
	int r = kstrtouint(text, 10, &milliseconds);

	/* The lock is the module's, and would keep other requests out for good after an oops. */
	kernel_param_unlock(THIS_MODULE);
	if (r == 0)
		step(milliseconds);
	kernel_param_lock(THIS_MODULE);
	return r;
}
module_param_call(warn, trouble_caller, NULL, trouble_warn, 0200);
module_param_call(oops, trouble_caller, NULL, trouble_oops, 0200);
module_param_call(spin, trouble_caller, NULL, trouble_spin, 0200);
module_param_call(deafen, trouble_caller, NULL, trouble_deafen, 0200);
module_param(deaf, bool, 0600);
module_param_call(sleep, trouble_caller, NULL, trouble_sleep, 0200);
module_param_call(vmx, trouble_caller, NULL, trouble_vmx, 0200);

MODULE_DESCRIPTION("Makes trouble on request");
MODULE_LICENSE("GPL");
