#include "lib/trace/pt/guest.h"

#include <fnmatch.h>

#include "lib/trace/pt/config.h"
#include "lib/trace/pt/host-times.h"
#include "lib/trace/pt/trace-events.h"

struct scan {
	struct guest_syncs *syncs;
	size_t dated; /* the clocks from here on know only the time that has passed between them */
	struct pt_clock clock;
	struct trace_events events;
};

static void date_backwards(struct scan *scan, uint64_t lag)
{
	for (; scan->dated < scan->syncs->count; scan->dated++)
		pt_clock_shift(&scan->syncs->items[scan->dated].clock, lag);
}

static int scan_segment(struct scan *scan, const uint8_t *trace, uint64_t offset, size_t size)
{
	struct guest_syncs *syncs = scan->syncs;
	const struct pt_clock before = scan->clock;
	int r = pt_read_trace_events(&scan->clock, trace + offset, size, size, &scan->events);

	if (r < 0)
		return r;
	if (scan->events.items->flags & EVENT_IN_GUEST) {
		if (ARRAY_RESERVE(syncs->items, syncs->capacity, syncs->count + 1) < 0)
			return -ENOMEM;
		syncs->items[syncs->count++] = (struct guest_sync){offset, before};
	}
	if (!scan->clock.floating)
		date_backwards(scan, before.floating ? scan->clock.lag : 0);
	return 0;
}

static int scan_trace(const struct manifest *manifest, const struct recording_cpu *cpu,
		      const struct blob *trace, struct guest_syncs *syncs)
{
	struct scan scan = {.syncs = syncs, .clock = pt_clock_floating(manifest, syncs->host_times)};
	int r = 0;

	for (size_t psb = pt_find_psb(trace->data, trace->size, 0), next; r >= 0 && psb < trace->size;
	     psb = next) {
		uint64_t stop = recording_break_after(cpu, psb);

		next = pt_find_psb(trace->data, trace->size, psb + PSB_SIZE);
		r = scan_segment(&scan, trace->data, psb, MIN(MIN(next, stop) - psb, PT_SEGMENT_MAX));
		/* Nothing carries the time across trace that is missing. */
		if (next < trace->size && !scan.clock.floating &&
		    (stop <= next || pt_cut_before(trace->data, next) != GAP_NONE))
			scan.clock = pt_clock_floating(manifest, syncs->host_times);
	}
	date_backwards(&scan, (cpu->info->frozen_at ?: manifest->trigger.time) - scan.clock.time);
	free(scan.events.items);
	return r;
}

static int compare_tids(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

static int add_vcpu(struct guest_syncs *syncs, int32_t tid)
{
	if (tid <= 0)
		return 0;
	if (ARRAY_RESERVE(syncs->vcpus, syncs->vcpu_capacity, syncs->vcpu_count + 1) < 0)
		return -ENOMEM;
	syncs->vcpus[syncs->vcpu_count++] = tid;
	return 0;
}

/* Those of QEMU, Firecracker, Cloud Hypervisor, crosvm and kvmtool. */
static bool is_vcpu_name(const char *comm)
{
	static const char *const patterns[] = {"CPU [0-9]*/KVM", "fc_vcpu [0-9]*", "vcpu[0-9]*",
					       "crosvm_vcpu[0-9]*", "kvm-vcpu-[0-9]*"};

	for (size_t i = 0; comm && i < ARRAY_SIZE(patterns); i++)
		if (fnmatch(patterns[i], comm, 0) == 0)
			return true;
	return false;
}

static int find_named_vcpus(const struct recording *recording, const struct recording_cpu *cpu,
			    struct guest_syncs *syncs)
{
	/* A few threads make most of the switches. */
	struct {
		int32_t tid;
		uint64_t until; /* when its name changes */
	} judged[256] = {0};
	int r = 0;

	for (size_t i = 0; i < cpu->switch_count && r >= 0; i++) {
		int32_t tid = cpu->switches[i].task.tid;
		uint64_t end = i + 1 < cpu->switch_count ? cpu->switches[i + 1].out_time
							 : recording->manifest.trigger.time;
		size_t slot = (uint32_t)tid % ARRAY_SIZE(judged);
		struct time_span span;

		if (tid <= 0 || (judged[slot].tid == tid && end < judged[slot].until))
			continue;
		if (is_vcpu_name(history_comm(recording->history, tid, end, &span)))
			r = add_vcpu(syncs, tid);
		judged[slot].tid = tid;
		judged[slot].until = span.until;
	}
	return r;
}

static int find_vcpus(const struct recording *recording, const struct recording_cpu *cpu,
		      struct guest_syncs *syncs)
{
	int r = find_named_vcpus(recording, cpu, syncs);

	for (size_t i = 0; i < syncs->count && r >= 0; i++)
		r = add_vcpu(syncs,
			     cpu->switches[recording_switch_at(cpu, syncs->items[i].clock.time)].task.tid);
	if (syncs->vcpu_count)
		qsort(syncs->vcpus, syncs->vcpu_count, sizeof(*syncs->vcpus), compare_tids);
	return r;
}

int guest_syncs_read(const struct recording *recording, const struct recording_cpu *cpu, struct blob *trace,
		     struct guest_syncs *syncs)
{
	bool unmarked = pt_may_hide_guests(&recording->manifest);
	int r = blob_load(trace, 0, trace->size);

	if (r < 0)
		return r == -ENOMEM ? r : 0;
	if (unmarked)
		r = pt_find_host_times(recording, cpu, trace->data, trace->size, &syncs->host_times);
	if (r >= 0 && (!unmarked || syncs->host_times.until))
		r = scan_trace(&recording->manifest, cpu, trace, syncs);
	if (r >= 0 && unmarked)
		r = find_vcpus(recording, cpu, syncs);
	blob_unload(trace, 0, trace->size);
	return r;
}

bool guest_syncs_is_vcpu(const struct guest_syncs *syncs, int32_t tid)
{
	return syncs->vcpu_count && bsearch(&tid, syncs->vcpus, syncs->vcpu_count, sizeof(tid), compare_tids);
}

void guest_syncs_done(struct guest_syncs *syncs)
{
	free(syncs->items);
	free(syncs->vcpus);
}

static int compare_offset(const void *key, const void *element)
{
	return COMPARE(*(const uint64_t *)key, ((const struct guest_sync *)element)->offset);
}

const struct pt_clock *guest_syncs_find(const struct guest_syncs *syncs, uint64_t offset)
{
	const struct guest_sync *found =
		syncs->count ? bsearch(&offset, syncs->items, syncs->count, sizeof(*found), compare_offset)
			     : NULL;

	return found ? &found->clock : NULL;
}

/* The host may show in a PIP, as long as none of its code is traced. */
static bool is_all_guest(struct pt_packet_decoder *decoder)
{
	bool in_guest = false, has_guest = false, in_sync = false, has_run = false;
	struct pt_packet packet;

	while (pt_pkt_sync_forward(decoder) >= 0) {
		while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0) {
			in_sync = packet.type == ppt_psb || (in_sync && packet.type != ppt_psbend);
			has_run = has_run || packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64 ||
				  packet.type == ppt_tip || packet.type == ppt_tip_pge ||
				  (in_sync && packet.type == ppt_fup);
			if (packet.type == ppt_pip)
				in_guest = packet.payload.pip.nr;
			has_guest = has_guest || in_guest;
			/* In a PSB+, the PIP may come after the FUP. */
			if (has_run && !in_sync && !in_guest)
				return false;
			has_run = has_run && in_sync;
		}
	}
	return has_guest;
}

int pt_adopt_guest_trace(const struct pt_info *pt, uint8_t *trace, size_t size)
{
	enum { PIP_OPCODE_SIZE = 2, NON_ROOT = 1 };
	struct pt_config config;
	struct pt_packet packet;
	uint64_t end;

	pt_configure(&config, pt, trace, size);

	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *judge = pt_pkt_alloc_decoder(&config);
	CLEANUP(pt_pkt_free_decoderp) struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);

	if (!judge || !decoder)
		return -ENOMEM;
	if (!is_all_guest(judge))
		return 0;
	while (pt_pkt_sync_forward(decoder) >= 0)
		while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0)
			if (packet.type == ppt_pip && pt_pkt_get_offset(decoder, &end) >= 0)
				trace[end - packet.size + PIP_OPCODE_SIZE] &= ~NON_ROOT;
	return 0;
}
