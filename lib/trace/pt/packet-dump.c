#include "lib/trace/pt/packet-dump.h"

#include <inttypes.h>

#include "lib/trace/pt/config.h"

static const char *const names[] = {
	[ppt_invalid] = "INVALID", [ppt_unknown] = "UNKNOWN", [ppt_pad] = "PAD",
	[ppt_psb] = "PSB",         [ppt_psbend] = "PSBEND",   [ppt_fup] = "FUP",
	[ppt_tip] = "TIP",         [ppt_tip_pge] = "TIP.PGE", [ppt_tip_pgd] = "TIP.PGD",
	[ppt_tnt_8] = "TNT",       [ppt_tnt_64] = "TNT",      [ppt_mode] = "MODE",
	[ppt_pip] = "PIP",         [ppt_vmcs] = "VMCS",       [ppt_cbr] = "CBR",
	[ppt_tsc] = "TSC",         [ppt_tma] = "TMA",         [ppt_mtc] = "MTC",
	[ppt_cyc] = "CYC",         [ppt_stop] = "STOP",       [ppt_ovf] = "OVF",
	[ppt_mnt] = "MNT",         [ppt_exstop] = "EXSTOP",   [ppt_mwait] = "MWAIT",
	[ppt_pwre] = "PWRE",       [ppt_pwrx] = "PWRX",       [ppt_ptw] = "PTW",
};

static void print_mode(const struct pt_packet_mode *mode, FILE *out)
{
	if (mode->leaf == pt_mol_tsx)
		fprintf(out, ".TSX %s",
			mode->bits.tsx.abrt   ? "abort"
			: mode->bits.tsx.intx ? "begin"
					      : "idle");
	else
		fprintf(out, ".Exec %d", mode->bits.exec.csl ? 64 : mode->bits.exec.csd ? 32 : 16);
}

static void print_ip(const struct pt_packet_ip *ip, uint64_t *last_ip, FILE *out)
{
	if (ip->ipc == pt_ipc_suppressed)
		return;
	*last_ip = pt_update_ip(*last_ip, ip->ipc, ip->ip);
	fprintf(out, " %" PRIx64, *last_ip);
}

static void print_payload(const struct pt_packet *packet, uint64_t *last_ip, FILE *out)
{
	const __typeof__(packet->payload) *p = &packet->payload;

	switch (packet->type) {
	case ppt_psb:
	case ppt_ovf:
		*last_ip = 0;
		break;
	case ppt_fup:
	case ppt_tip:
	case ppt_tip_pge:
	case ppt_tip_pgd:
		print_ip(&p->ip, last_ip, out);
		break;
	case ppt_tnt_8:
	case ppt_tnt_64:
		fputc(' ', out);
		for (unsigned i = p->tnt.bit_size; i-- > 0;)
			fputc(p->tnt.payload >> i & 1 ? 'T' : 'N', out);
		break;
	case ppt_mode:
		print_mode(&p->mode, out);
		break;
	case ppt_pip:
		fprintf(out, " %" PRIx64 "%s", p->pip.cr3, p->pip.nr ? " guest" : "");
		break;
	case ppt_vmcs:
		fprintf(out, " %" PRIx64, p->vmcs.base);
		break;
	case ppt_cbr:
		fprintf(out, " %x", p->cbr.ratio);
		break;
	case ppt_tsc:
		fprintf(out, " %" PRIx64, p->tsc.tsc);
		break;
	case ppt_tma:
		fprintf(out, " %x %x", p->tma.ctc, p->tma.fc);
		break;
	case ppt_mtc:
		fprintf(out, " %x", p->mtc.ctc);
		break;
	case ppt_cyc:
		fprintf(out, " %" PRIx64, p->cyc.value);
		break;
	case ppt_mnt:
		fprintf(out, " %" PRIx64, p->mnt.payload);
		break;
	case ppt_mwait:
		fprintf(out, " %x %x", p->mwait.hints, p->mwait.ext);
		break;
	case ppt_pwre:
		fprintf(out, " %x %x", p->pwre.state, p->pwre.sub_state);
		break;
	case ppt_pwrx:
		fprintf(out, " %x %x", p->pwrx.last, p->pwrx.deepest);
		break;
	case ppt_ptw:
		fprintf(out, " %" PRIx64, p->ptw.payload);
		break;
	default:
		break;
	}
}

static int dump(const struct pt_info *pt, int cpu, const uint8_t *trace, size_t start, size_t size, FILE *out)
{
	struct pt_config config;
	uint64_t last_ip = 0;

	pt_configure(&config, pt, trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t offset = pt_find_psb(trace, size, start); offset < size && !ferror(out);) {
		struct pt_event_packet event = pt_event_packet_at(trace + offset, size - offset);
		struct pt_packet packet;
		int r = pt_pkt_sync_set(decoder, offset);

		if (event.name) {
			fprintf(out, "[%03d] %08zx %s\n", cpu, offset, event.name);
			offset += event.size;
			continue;
		}
		if (r >= 0)
			r = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (r == -pte_eos)
			break;
		fprintf(out, "[%03d] %08zx ", cpu, offset);
		if (r < 0) {
			fprintf(out, "error: %s\n", pt_errstr(pt_errcode(r)));
			offset = pt_find_psb(trace, size, offset + 1);
			continue;
		}
		fputs((size_t)packet.type < ARRAY_SIZE(names) ? names[packet.type] : "UNKNOWN", out);
		print_payload(&packet, &last_ip, out);
		fputc('\n', out);
		offset += packet.size;
	}
	return 0;
}

int packets_dump(struct recording *recording, size_t cpu_index, FILE *out)
{
	const struct recording_cpu *cpu = &recording->cpus[cpu_index];

	if (recording->manifest.trace_format != TRACE_INTEL_PT || !cpu->trace || !cpu->trace->size)
		return 0;

	int r = blob_load(cpu->trace, 0, cpu->trace->size);

	if (r < 0)
		return r;
	for (uint64_t start = 0, stop; r >= 0 && start < cpu->trace->size; start = stop) {
		stop = recording_break_after(cpu, start);
		r = dump(&recording->manifest.pt, cpu->info->cpu, cpu->trace->data, start,
			 MIN(stop, cpu->trace->size), out);
		if (stop != UINT64_MAX)
			fprintf(out, "[%03d] %08" PRIx64 " gap: lost-trace\n", cpu->info->cpu, stop);
	}
	blob_unload(cpu->trace, 0, cpu->trace->size);
	return r;
}
