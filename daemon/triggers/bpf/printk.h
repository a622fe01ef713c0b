/*
 * For a probe on vprintk(), which sees each message of the kernel's own before it is formatted and long
 * before the console has taken it.
 */
#pragma once

#include <stdbool.h>

#include <asm/ptrace.h>
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

/* The start of a format, without its level. */
struct printk_format {
	char text[24];
};

static __always_inline bool printk_format_read(struct printk_format *format, const struct pt_regs *registers)
{
	const char *text = (const char *)PT_REGS_PARM1(registers);

	*format = (struct printk_format){0};
	if (bpf_probe_read_kernel(format->text, 1, text) < 0)
		return false;
	if (format->text[0] == '\001')
		text += 2;
	return bpf_probe_read_kernel_str(format->text, sizeof(format->text), text) > 0;
}

static __always_inline bool printk_format_starts(const struct printk_format *format, const char *start,
						 unsigned size)
{
	char difference = 0;

#pragma unroll
	for (unsigned i = 0; i < size; i++)
		difference |= format->text[i] ^ start[i];
	return !difference;
}
#define FORMAT_STARTS(format, literal) printk_format_starts(format, literal, sizeof(literal) - 1)
