/* Its only function ends pages of traps after the last section's start and the last symbol. */
#include <linux/module.h>

static int sparse_run(const char *text, const struct kernel_param *parameter __always_unused)
{
	unsigned count = 0;

	asm volatile("jmp 1f\n.fill 3 * 4096, 1, 0xcc\n1:" ::: "memory");
	return kstrtouint(text, 10, &count);
}
module_param_call(run, sparse_run, NULL, NULL, 0200);

MODULE_DESCRIPTION("Has text whose end only the kernel knows");
MODULE_LICENSE("GPL");
