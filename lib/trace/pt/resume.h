/*
 * Whether a TIP can end a gap. A CPU may defer one, and go on filling the TNT before it. If that TNT was
 * dropped, some of its outcomes may belong after the TIP, and all later ones would then go to the wrong
 * branches.
 */
#pragma once

#include "lib/trace/pt/walker.h"

/* Notes that walker->event is met in a gap. */
void walker_drop_event(struct walker *walker);
/* For walker->event, which gives an address with code. It may move the walker, and changes nothing else. */
bool walker_can_resume(struct walker *walker);
