/* Sends a CPU pairs of an interrupt and an NMI, so close that the NMI often comes as the handler is entered.
 */
#include <asm/apic.h>
#include <asm/nmi.h>
#include <linux/module.h>

enum { PAIRS = 8000, DISTANCES = 64 };

static bool awaited;

static int pesterer_take_nmi(unsigned type __always_unused, struct pt_regs *registers __always_unused)
{
	WRITE_ONCE(awaited, false);
	return NMI_HANDLED;
}

static int pesterer_pester(const char *text, const struct kernel_param *parameter __always_unused)
{
	int cpu, r = kstrtoint(text, 10, &cpu);

	if (r == 0)
		r = register_nmi_handler(NMI_LOCAL, pesterer_take_nmi, NMI_FLAG_FIRST, "pesterer");
	if (r != 0)
		return r;
	for (int pair = 0; pair < PAIRS; pair++) {
		WRITE_ONCE(awaited, true);
		apic->send_IPI_mask(cpumask_of(cpu), RESCHEDULE_VECTOR);
		for (int i = 0; i < pair % DISTANCES; i++)
			cpu_relax();
		apic->send_IPI_mask(cpumask_of(cpu), NMI_VECTOR);
		while (READ_ONCE(awaited))
			cpu_relax();
		for (int i = 0; i < 4 * DISTANCES; i++)
			cpu_relax();
	}
	unregister_nmi_handler(NMI_LOCAL, "pesterer");
	return 0;
}
module_param_call(pester, pesterer_pester, NULL, NULL, 0200);

MODULE_DESCRIPTION("Sends interrupts and NMIs in pairs");
MODULE_LICENSE("GPL");
