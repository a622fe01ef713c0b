/* What a recording's trace can be asked, whatever its format. flow.h decodes it. */
#pragma once

#include "lib/model/recording.h"

/* Takes one packet, or one error among them, by its offset in the CPU's trace. A negative errno stops. */
struct packet_visitor {
	void *context;
	int (*visit)(void *context, uint64_t offset, const char *text);
};

/* Loads the library that reads the format. Fails if this machine or this build lacks it. */
int trace_load_library(enum trace_format format, struct error *error);
/* Before instruction_text() is asked about the code that such a trace ran. */
int trace_load_disassembler(enum trace_format format, struct error *error);
/* Whether a flow event's time can be later than the event, as far back as the CPU's time before it. */
bool trace_dates_late(enum trace_format format);

/* For inputs: once every CPU has its streams, gives each its own trace. */
int trace_prepare(struct recording *recording);
/* No later than the CPU's first flow event, without decoding; 0 if that cannot be told. */
uint64_t trace_start_time(struct recording *recording, const struct recording_cpu *cpu);
/* After trace_load_library(). -EBADMSG if the CPU's trace is damaged. */
int trace_list_packets(const struct recording *recording, const struct recording_cpu *cpu,
		       const struct packet_visitor *visitor);
