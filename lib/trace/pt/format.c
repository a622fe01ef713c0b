#include "lib/trace/pt/format.h"

#include "common/format/archive/archive.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/trace-times.h"

static uint64_t start_time(struct recording *recording, const struct recording_cpu *cpu)
{
	size_t size = MIN(cpu->trace->size, ARCHIVE_FRAME_SIZE);

	if (cpu->info->unfrozen || blob_load(cpu->trace, 0, size) < 0)
		return 0;

	size_t psb = pt_find_psb(cpu->trace->data, size, 0);
	uint64_t time = trace_sync_time(&recording->manifest, cpu->trace->data + psb, size - psb,
					&recording->shortage);

	blob_unload(cpu->trace, 0, size);
	return time;
}

static int choose_decoder(struct recording *recording, const struct flow_options *options,
			  struct decoder **result, struct error *error)
{
	return options->decoder == DECODER_LIBIPT ? libipt_decoder_new(recording, result, error)
						  : pt_decoder_new(recording, options, result, error);
}

const struct format_ops pt_format = {
	.load_library = pt_require_libipt,
	.start_time = start_time,
	.decoder_new = choose_decoder,
	.list_packets = pt_list_packets,
};
