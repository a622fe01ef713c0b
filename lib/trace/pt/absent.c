/* Stands in, in a build without libipt, for the files that need it. Other traces pass as they do there. */
#include "lib/trace/decoder.h"
#include "lib/trace/pt/packet-dump.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/pieces.h"
#include "lib/trace/pt/trace-events.h"
#include "lib/trace/pt/unwrap.h"

int pt_require_libipt(enum trace_format format, struct error *error)
{
	if (format != TRACE_INTEL_PT)
		return 0;
	return error_set(error, -ENOTSUP, "cannot decode Intel PT: this lookback was built without libipt");
}

int pt_decoder_new(struct recording *recording UNUSED, const struct flow_options *options UNUSED,
		   struct decoder **result UNUSED, struct error *error)
{
	return pt_require_libipt(TRACE_INTEL_PT, error);
}

int libipt_decoder_new(struct recording *recording UNUSED, struct decoder **result UNUSED,
		       struct error *error)
{
	return pt_require_libipt(TRACE_INTEL_PT, error);
}

int packets_dump(struct recording *recording, size_t cpu_index UNUSED, FILE *out UNUSED)
{
	return pt_require_libipt(recording->manifest.trace_format, NULL);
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
	int r = pt_require_libipt(manifest->trace_format, NULL);

	if (r >= 0)
		*times = (struct time_span){0};
	return r;
}

int pt_pieces_read(const struct recording *recording, const struct recording_cpu *cpu UNUSED,
		   struct pt_pieces *pieces UNUSED)
{
	return pt_require_libipt(recording->manifest.trace_format, NULL);
}

void pt_pieces_done(struct pt_pieces *pieces UNUSED)
{
}
