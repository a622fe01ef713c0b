/*
 * Host time in a trace that runs on inside virtual machines. A TSC packet there has the guest's offset, so a
 * segment that starts in a guest has no time of its own. MTC packets count the host's crystal throughout, and
 * carry the time to it from the nearest TSC packet of the host.
 */
#pragma once

#include "lib/model/recording.h"
#include "lib/trace/pt/clock.h"

/* The host's clock at each PSB of one trace that lies in a guest. */
struct guest_syncs {
	struct guest_sync {
		uint64_t offset;
		struct pt_clock clock;
	} * items;
	size_t count, capacity;

	/* Where no PIP marks guests. */
	struct time_span host_times;
	int32_t *vcpus; /* the threads that ran at those PSBs, or have the name of a vCPU */
	size_t vcpu_count, vcpu_capacity;
};

/* Reads all of the trace. Returns 0 or -ENOMEM; a damaged trace has none. */
int guest_syncs_read(const struct recording *recording, const struct recording_cpu *cpu, struct blob *trace,
		     struct guest_syncs *syncs);
/* NULL if there is none at this offset. */
const struct pt_clock *guest_syncs_find(const struct guest_syncs *syncs, uint64_t offset);
bool guest_syncs_is_vcpu(const struct guest_syncs *syncs, int32_t tid);
void guest_syncs_done(struct guest_syncs *syncs);
