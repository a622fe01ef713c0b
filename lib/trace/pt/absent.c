/* Stands in, in a build without libipt, for the files that need it. Other traces pass as they do there. */
#include "lib/trace/pt/format.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/pieces.h"
#include "lib/trace/pt/trace-events.h"
#include "lib/trace/pt/unwrap.h"

int pt_require_libipt(struct error *error)
{
	return error_set(error, -ENOTSUP, "cannot decode Intel PT: this lookback was built without libipt");
}

int pt_decoder_new(struct recording *recording UNUSED, const struct flow_options *options UNUSED,
		   struct decoder **result UNUSED, struct error *error)
{
	return pt_require_libipt(error);
}

int libipt_decoder_new(struct recording *recording UNUSED, struct decoder **result UNUSED,
		       struct error *error)
{
	return pt_require_libipt(error);
}

int pt_list_packets(const struct recording *recording UNUSED, const struct recording_cpu *cpu UNUSED,
		    const struct packet_visitor *visitor UNUSED)
{
	return -ENOTSUP;
}

int pt_adopt_guest_trace(const struct pt_info *pt UNUSED, uint8_t *trace UNUSED, size_t size UNUSED)
{
	return -ENOTSUP;
}

int pt_read_trace_events(struct pt_clock *clock UNUSED, const uint8_t *trace UNUSED, size_t end UNUSED,
			 size_t size UNUSED, struct trace_events *events UNUSED)
{
	return -ENOTSUP;
}

int pt_unwrap_bytes(const struct manifest *manifest UNUSED, const uint8_t *ring UNUSED, size_t size UNUSED,
		    uint64_t until UNUSED, struct buffer *trace UNUSED)
{
	return -ENOTSUP;
}

int pt_sync_times(const struct manifest *manifest, const struct buffer *trace UNUSED, struct time_span *times)
{
	if (manifest->trace_format == TRACE_INTEL_PT)
		return -ENOTSUP;
	*times = (struct time_span){0};
	return 0;
}

int pt_pieces_read(const struct recording *recording, const struct recording_cpu *cpu UNUSED,
		   struct pt_pieces *pieces UNUSED)
{
	return recording->manifest.trace_format == TRACE_INTEL_PT ? -ENOTSUP : 0;
}

int pt_pieces_load(const struct recording *recording, const struct recording_cpu *cpu,
		   struct pt_pieces *pieces)
{
	return pt_pieces_read(recording, cpu, pieces);
}

void pt_pieces_unload(struct pt_pieces *pieces UNUSED)
{
}

void pt_pieces_done(struct pt_pieces *pieces UNUSED)
{
}
