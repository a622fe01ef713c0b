#include "daemon/triggers/kernel-reports.h"

#include <daemon/triggers/bpf/kernel-report.skel.h>
#include <sys/epoll.h>

#include "common/base/pid-namespace.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/pmu.h"

/* From the start of a report to its line that matches, with time for one before it on a serial console. */
#define LINE_WAIT NSEC_PER_SEC
#define FIRST_LOOK (20 * NSEC_PER_USEC)

static int take_report(void *context, void *data, size_t size UNUSED)
{
	struct kernel_reports *reports = context;
	struct kernel_report *report = &reports->recent[reports->count++ % KERNEL_REPORTS_MAX];

	*report = *(const struct kernel_report *)data;
	report->time = perf_clock_from_monotonic(report->time);
	return 0;
}

static int attach(struct kernel_reports *reports, bool of_warnings)
{
	reports->probes[0] =
		pmu_attach_kprobe("vprintk", false, bpf_program__fd(reports->object->progs.lookback_report));
	if (reports->probes[0] < 0 || of_warnings)
		return MIN(reports->probes[0], 0);
	reports->probes[1] =
		pmu_attach_kprobe("oops_enter", false, bpf_program__fd(reports->object->progs.lookback_oops));
	return MIN(reports->probes[1], 0);
}

int kernel_reports_open(struct kernel_reports *reports, struct watcher *watcher, bool of_warnings)
{
	*reports = (struct kernel_reports){.object = kernel_report_bpf__open(), .probes = {-1, -1}};
	if (!reports->object)
		return negative_errno();
	reports->object->rodata->of_warnings = of_warnings;

	int r = kernel_report_bpf__load(reports->object);

	if (r < 0)
		return r;
	reports->ring =
		ring_buffer__new(bpf_map__fd(reports->object->maps.reports), take_report, reports, NULL);
	if (!reports->ring || epoll_ctl(ring_buffer__epoll_fd(reports->ring), EPOLL_CTL_ADD, watcher->poll.fd,
					&(struct epoll_event){.events = EPOLLIN}) < 0)
		return negative_errno();
	r = attach(reports, of_warnings);
	if (r < 0)
		return r;
	watcher->poll.fd = ring_buffer__epoll_fd(reports->ring);
	watcher->gates[STOP_AT_PROBE] = bpf_map__fd(reports->object->maps.gate);
	return 0;
}

void kernel_reports_close(struct kernel_reports *reports)
{
	if (!reports->object)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(reports->probes); i++)
		closep(&reports->probes[i]);
	ring_buffer__free(reports->ring);
	kernel_report_bpf__destroy(reports->object);
	*reports = (struct kernel_reports){0};
}

uint64_t kernel_reports_await(struct kernel_reports *reports)
{
	if (reports->ring)
		ring_buffer__consume(reports->ring);
	if (!reports->count)
		return 0;

	uint64_t now = perf_clock_now();
	uint64_t waited =
		saturating_sub(now, reports->recent[(reports->count - 1) % KERNEL_REPORTS_MAX].time);

	return waited < LINE_WAIT ? now + FIRST_LOOK + waited / 4 : 0;
}

void kernel_reports_attribute(struct kernel_reports *reports, struct trigger *hit)
{
	const struct kernel_report *found = NULL;

	if (!reports->ring)
		return;
	ring_buffer__consume(reports->ring);

	bool is_sure = !in_pid_namespace();

	for (size_t i = 0; i < MIN(reports->count, (size_t)KERNEL_REPORTS_MAX); i++) {
		const struct kernel_report *report = &reports->recent[i];

		if (report->time + LINE_WAIT < hit->time)
			continue;
		is_sure &= !found || (found->tid == report->tid && found->cpu == report->cpu);
		if (!found || report->time < found->time)
			found = report;
	}
	/* The two clocks are compared only roughly. */
	if (found && is_sure && found->time <= hit->time + NSEC_PER_MSEC)
		hit->cause = (struct trigger_cause){.has_task = true,
						    .pid = (int)found->pid,
						    .tid = (int)found->tid,
						    .cpu = (int)found->cpu};
	reports->count = 0;
}
