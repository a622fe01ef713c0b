/* The smallest module that shows its code has run: it doubles its parameter when it is loaded. */
#include <linux/module.h>

static int value;
module_param(value, int, 0444);

static int __init hello_init(void)
{
	value *= 2;
	return 0;
}

static void __exit hello_exit(void)
{
}

module_init(hello_init);
module_exit(hello_exit);
MODULE_DESCRIPTION("Doubles its parameter");
MODULE_LICENSE("GPL");
