#include "lib/model/shortage.h"

static _Atomic bool ran_short;

void shortage_note(void)
{
	if (errno == ENOMEM)
		ran_short = true;
}

int shortage_check(struct error *error)
{
	return ran_short ? error_set(error, -ENOMEM, "the result is incomplete: %m") : 0;
}
