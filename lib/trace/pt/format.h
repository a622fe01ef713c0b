/* What fills pt_format. A build without libipt has it from absent.c. */
#pragma once

#include "lib/trace/decoder.h"

/* Fails with -ENOTSUP if this build has no libipt. */
int pt_require_libipt(struct error *error);
int pt_decoder_new(struct recording *recording, const struct flow_options *options, struct decoder **result,
		   struct error *error);
int libipt_decoder_new(struct recording *recording, struct decoder **result, struct error *error);
int pt_list_packets(const struct recording *recording, const struct recording_cpu *cpu,
		    const struct packet_visitor *visitor);
