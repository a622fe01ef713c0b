/* What a probe is for. BPF programs include it too. */
#pragma once

/* A site has one or both of the first two roles, or neither, and at most one of the rest. */
enum probe_role {
	PROBE_ENTRY = 1 << 0,
	PROBE_TAIL_ENTRY = 1 << 1, /* of another function, in which a call may go on */
	PROBE_TAIL_JUMP = 1 << 2,  /* may lead to one of those two */
	PROBE_RETURN = 1 << 3,
	PROBE_LAST_SIGHT = 1 << 4, /* may jump to code that has no probes */
	/* After a call of the function, and reached in no other way. It has no other role. */
	PROBE_RETURN_SITE = 1 << 5,
};
