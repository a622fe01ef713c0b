#include "lib/trace/format.h"

#include <assert.h>

#include "lib/trace/decoder.h"

static const struct format_ops *ops_of(enum trace_format format)
{
	static const struct format_ops none = {0};
	static const struct format_ops *const formats[] = {
		[TRACE_NONE] = &none,
		[TRACE_INTEL_PT] = &pt_format,
		[TRACE_CORESIGHT] = &coresight_format,
	};

	assert((size_t)format < ARRAY_SIZE(formats));
	return formats[format];
}

int trace_load_library(enum trace_format format, struct error *error)
{
	return ops_of(format)->load_library ? ops_of(format)->load_library(error) : 0;
}

int trace_load_disassembler(enum trace_format format, struct error *error)
{
	return ops_of(format)->load_disassembler ? ops_of(format)->load_disassembler(error) : 0;
}

bool trace_dates_late(enum trace_format format)
{
	return ops_of(format)->dates_late;
}

int trace_prepare(struct recording *recording)
{
	const struct format_ops *ops = ops_of(recording->manifest.trace_format);

	return ops->prepare ? ops->prepare(recording) : 0;
}

uint64_t trace_start_time(struct recording *recording, const struct recording_cpu *cpu)
{
	const struct format_ops *ops = ops_of(recording->manifest.trace_format);

	if (!cpu->trace)
		return recording->manifest.trigger.time;
	return ops->start_time ? ops->start_time(recording, cpu) : 0;
}

int trace_list_packets(const struct recording *recording, const struct recording_cpu *cpu,
		       const struct packet_visitor *visitor)
{
	const struct format_ops *ops = ops_of(recording->manifest.trace_format);

	return ops->list_packets && cpu->trace ? ops->list_packets(recording, cpu, visitor) : 0;
}

int decoder_new(struct recording *recording, const struct flow_options *options, struct decoder **result,
		struct error *error)
{
	const struct format_ops *ops = ops_of(recording->manifest.trace_format);

	return ops->decoder_new ? ops->decoder_new(recording, options, result, error) : 0;
}
