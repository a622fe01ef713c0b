/* Runs a loop on request, past a static key that can be switched. Its init function can be made to wait. */
#include <linux/delay.h>
#include <linux/jump_label.h>
#include <linux/module.h>

static DEFINE_STATIC_KEY_FALSE(detour_key);
static unsigned long total;

static bool hold, started;
module_param(hold, bool, 0644);
module_param(started, bool, 0444);

static noinline void looper_detour(void)
{
	WRITE_ONCE(total, total * 3);
}

static noinline void looper_step(unsigned i)
{
	if (static_branch_unlikely(&detour_key))
		looper_detour();
	WRITE_ONCE(total, total + i);
}

static int looper_run(const char *text, const struct kernel_param *parameter __always_unused)
{
	unsigned count = 0;
	int r = kstrtouint(text, 10, &count);

	for (unsigned i = 0; i < count; i++)
		looper_step(i);
	return r;
}
module_param_call(run, looper_run, NULL, NULL, 0200);

static int looper_switch(const char *text, const struct kernel_param *parameter __always_unused)
{
	if (text[0] == '1')
		static_branch_enable(&detour_key);
	else
		static_branch_disable(&detour_key);
	return 0;
}
module_param_call(detour, looper_switch, NULL, NULL, 0200);

static int __init looper_init(void)
{
	WRITE_ONCE(started, true);
	while (READ_ONCE(hold))
		msleep(100);
	return 0;
}

static void __exit looper_exit(void)
{
}

module_init(looper_init);
module_exit(looper_exit);
MODULE_DESCRIPTION("Runs a loop on request");
MODULE_LICENSE("GPL");
