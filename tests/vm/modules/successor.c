/* Other code than looper's in as many pages, so that it takes looper's place. It has no init text. */
#include <linux/module.h>

/* Takes the page that looper's static key does. */
static unsigned multiplier __ro_after_init = 3;
module_param(multiplier, uint, 0444);

static unsigned long value = 27;

static noinline void successor_step(void)
{
	WRITE_ONCE(value, value % 2 ? value * multiplier + 1 : value / 2);
}

static int successor_run(const char *text, const struct kernel_param *parameter __always_unused)
{
	unsigned count = 0;
	int r = kstrtouint(text, 10, &count);

	while (count--)
		successor_step();
	return r;
}
module_param_call(run, successor_run, NULL, NULL, 0200);

MODULE_DESCRIPTION("Runs another loop on request");
MODULE_LICENSE("GPL");
