#include "client/cli.h"
int command_gdb(const struct cli *cli UNUSED)
{
	return 1;
}
