/* Intel PT packets as text, for people who debug decoders and hardware. */
#include <inttypes.h>

#include "lib/trace/pt/config.h"
#include "lib/trace/pt/format.h"

/* More than the longest takes: a TNT of 47 outcomes. */
enum { TEXT_SIZE = 128 };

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

static void write_mode(const struct pt_packet_mode *mode, char *out)
{
	if (mode->leaf == pt_mol_tsx)
		sprintf(out, ".TSX %s",
			mode->bits.tsx.abrt   ? "abort"
			: mode->bits.tsx.intx ? "begin"
					      : "idle");
	else
		sprintf(out, ".Exec %d", mode->bits.exec.csl ? 64 : mode->bits.exec.csd ? 32 : 16);
}

static void write_ip(const struct pt_packet_ip *ip, uint64_t *last_ip, char *out)
{
	if (ip->ipc == pt_ipc_suppressed)
		return;
	*last_ip = pt_update_ip(*last_ip, ip->ipc, ip->ip);
	sprintf(out, " %" PRIx64, *last_ip);
}

static void write_payload(const struct pt_packet *packet, uint64_t *last_ip, char *out)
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
		write_ip(&p->ip, last_ip, out);
		break;
	case ppt_tnt_8:
	case ppt_tnt_64:
		*out++ = ' ';
		for (unsigned i = p->tnt.bit_size; i-- > 0;)
			*out++ = p->tnt.payload >> i & 1 ? 'T' : 'N';
		*out = '\0';
		break;
	case ppt_mode:
		write_mode(&p->mode, out);
		break;
	case ppt_pip:
		sprintf(out, " %" PRIx64 "%s", p->pip.cr3, p->pip.nr ? " guest" : "");
		break;
	case ppt_vmcs:
		sprintf(out, " %" PRIx64, p->vmcs.base);
		break;
	case ppt_cbr:
		sprintf(out, " %x", p->cbr.ratio);
		break;
	case ppt_tsc:
		sprintf(out, " %" PRIx64, p->tsc.tsc);
		break;
	case ppt_tma:
		sprintf(out, " %x %x", p->tma.ctc, p->tma.fc);
		break;
	case ppt_mtc:
		sprintf(out, " %x", p->mtc.ctc);
		break;
	case ppt_cyc:
		sprintf(out, " %" PRIx64, p->cyc.value);
		break;
	case ppt_mnt:
		sprintf(out, " %" PRIx64, p->mnt.payload);
		break;
	case ppt_mwait:
		sprintf(out, " %x %x", p->mwait.hints, p->mwait.ext);
		break;
	case ppt_pwre:
		sprintf(out, " %x %x", p->pwre.state, p->pwre.sub_state);
		break;
	case ppt_pwrx:
		sprintf(out, " %x %x", p->pwrx.last, p->pwrx.deepest);
		break;
	case ppt_ptw:
		sprintf(out, " %" PRIx64, p->ptw.payload);
		break;
	default:
		break;
	}
}

static int list_stretch(const struct pt_info *pt, const uint8_t *trace, size_t start, size_t size,
			const struct packet_visitor *visitor)
{
	struct pt_config config;
	uint64_t last_ip = 0;
	int r = 0;

	pt_configure(&config, pt, trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!decoder)
		return -ENOMEM;
	for (size_t offset = pt_find_psb(trace, size, start), next; offset < size && r >= 0; offset = next) {
		struct pt_event_packet event = pt_event_packet_at(trace + offset, size - offset);
		int status = pt_pkt_sync_set(decoder, offset);
		struct pt_packet packet;
		char text[TEXT_SIZE];

		if (status >= 0 && !event.name)
			status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (event.name) {
			next = offset + event.size;
		} else if (status == -pte_eos) {
			break;
		} else if (status < 0) {
			snprintf(text, sizeof(text), "error: %s", pt_errstr(pt_errcode(status)));
			next = pt_find_psb(trace, size, offset + 1);
		} else {
			write_payload(&packet, &last_ip,
				      stpcpy(text, (size_t)packet.type < ARRAY_SIZE(names)
							   ? names[packet.type]
							   : "UNKNOWN"));
			next = offset + packet.size;
		}
		r = visitor->visit(visitor->context, offset, event.name ?: text);
	}
	return r;
}

int pt_list_packets(const struct recording *recording, const struct recording_cpu *cpu,
		    const struct packet_visitor *visitor)
{
	struct blob *trace = cpu->trace;

	if (!trace->size)
		return 0;

	int r = blob_load(trace, 0, trace->size);

	if (r < 0)
		return r;
	for (uint64_t start = 0, stop; r >= 0 && start < trace->size; start = stop) {
		stop = recording_break_after(cpu, start);
		r = list_stretch(&recording->manifest.pt, trace->data, start, MIN(stop, trace->size),
				 visitor);
		if (r >= 0 && stop != UINT64_MAX)
			r = visitor->visit(visitor->context, stop, "gap: lost-trace");
	}
	blob_unload(trace, 0, trace->size);
	return r;
}
