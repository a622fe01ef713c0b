/* `lookback selftest`: record a workload whose path is known, decode it, and compare. See docs/selftest.md.
 */
#include <sched.h>

#include "client/control/probes.h"
#include "client/control/request.h"
#include "client/selftest/evidence.h"
#include "client/selftest/report.h"
#include "client/selftest/session.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define CONTAINER_REMEDY                                                                                     \
	"it needs CAP_SYS_ADMIN, a kernel with CONFIG_PERF_EVENTS, and no seccomp filter against "           \
	"perf_event_open"
#define PAUSE_REMEDY "`lookback pause --for 1min` frees it, at the cost of the daemon's trace so far"
/* Between the wall clock of the workload and that of the snapshot. */
#define CLOCK_TOLERANCE (100 * NSEC_PER_MSEC)

/* Beside a daemon, other tasks can overwrite the path before the freeze. */
enum { ATTEMPTS = 3 };

struct selftest {
	struct cli reader; /* first, so that a reading leads back here */
	const struct cli *cli;
	struct session session;
	struct report report;
	struct snapshot {
		int fd;
		struct workload_account account;
	} own, daemons, *open;
	struct snapshot_parts evidence;
	struct error error;
};

static void selftest_done(struct selftest *test)
{
	session_done(&test->session);
	json_decref(test->report.status);
	closep(&test->own.fd);
	closep(&test->daemons.fd);
	snapshot_parts_done(&test->evidence);
}

static int check_privileges(struct error *error)
{
	struct machine machine = {0};
	struct finding finding;

	probe_perf_events(&machine, &finding);
	if (machine.can_sample)
		return 0;
	return error_set(error, -EACCES, "cannot record: %.200s; %s", finding.detail,
			 geteuid() ? "run it as root, with `sudo lookback selftest`" : CONTAINER_REMEDY);
}

/* The first two that this process may use. */
static int choose_cpus(struct workload_order *order, struct cpu_mask *allowed, struct error *error)
{
	int count = 0;

	if (sched_getaffinity(0, sizeof(*allowed), (cpu_set_t *)allowed) < 0)
		return error_set(error, negative_errno(), "cannot tell which CPUs to use: %m");
	for (int cpu = 0; cpu < CPUS_MAX && count < 2; cpu++)
		if (cpu_mask_has(allowed, cpu))
			order->cpus[count++] = order->cpus[1] = cpu;
	return 0;
}

static int spin_unrecorded(struct selftest *test, const struct cpu_mask *allowed, struct load *load)
{
	int r = workload_pin(test->report.order.cpus[0], &test->error);

	if (r < 0)
		return r;
	*load = workload_spin(0);
	sched_setaffinity(0, sizeof(*allowed), (const cpu_set_t *)allowed);
	return 0;
}

static bool has_trace(const json_t *status)
{
	return !streq(member_text(status, "source", "sampling"), "sampling");
}

static bool records_cpu(const json_t *status, int cpu)
{
	const json_t *cpus = json_object_get(status, "cpus");

	for (size_t i = 0; i < json_array_size(cpus); i++)
		if (member_number(json_array_get(cpus, i), "cpu") == (uint64_t)cpu)
			return true;
	return false;
}

static int refuse_daemon(struct selftest *test, const char *setting)
{
	return error_set(&test->error, -EBUSY,
			 "lookbackd has the trace hardware, and with its %s= would not see the "
			 "workload; " PAUSE_REMEDY,
			 setting);
}

/* Trace hardware takes one user at a time. If that is the daemon, its rings have the workload anyway. */
static int choose_tracer(struct selftest *test)
{
	struct report *report = &test->report;
	int r = request_get(test->session.socket, "/v1/status", &report->status, &test->error);

	report->has_trace = has_trace(report->status);
	if (r < 0 || !strstr(member_text(report->status, "why", ""), "another program is using"))
		return r;
	json_decref(TAKE_PTR(report->status));
	r = request_get(cli_socket(test->cli), "/v1/status", &report->status, &test->error);
	if (r < 0 && r != -ECONNREFUSED)
		return error_wrap(&test->error, r, "another program has the trace hardware");
	if (!has_trace(report->status))
		return error_set(
			&test->error, -EBUSY,
			"another program has the trace hardware: end it, or if it is lookbackd, name its "
			"socket with --socket");
	if (member_text(report->status, "scope", NULL))
		return refuse_daemon(test, "CGroup");
	if (streq(member_text(report->status, "trace", ""), "kernel"))
		return refuse_daemon(test, "Trace");
	if (!records_cpu(report->status, report->order.cpus[0]) ||
	    !records_cpu(report->status, report->order.cpus[1]))
		return refuse_daemon(test, "CPUs");
	report->has_trace = report->by_daemon = true;
	return 0;
}

static int peek(struct selftest *test, const char *socket, struct snapshot *snapshot)
{
	const int *cpus = test->report.order.cpus;
	/* A shared sink puts the trace of all its CPUs into the ring of any one. */
	bool needs_all = streq(member_text(test->report.status, "source", ""), "coresight");
	json_auto_t *body =
		needs_all ? NULL : json_pack("{s:o}", "cpus", json_sprintf("%d,%d", cpus[0], cpus[1]));

	snapshot->account = test->session.account;
	if (ftruncate(snapshot->fd, 0) < 0 || lseek(snapshot->fd, 0, SEEK_SET) < 0)
		return error_set(&test->error, negative_errno(), "cannot keep the snapshot: %m");

	int r = request_peek(socket, body, snapshot->fd, &test->error);

	return r < 0 ? error_wrap(&test->error, r, "cannot take a snapshot") : 0;
}

/* Also narrows the query to the workload's latest run. */
static struct selftest *selftest_of(struct reading *reading)
{
	struct selftest *test = (struct selftest *)reading->cli;
	const struct manifest *manifest = &reading->recording->manifest;
	uint64_t age = saturating_sub(manifest->trigger.wall_time, test->open->account.wall_time);

	reading->query.from = saturating_sub(manifest->trigger.time,
					     test->open == &test->own ? age + CLOCK_TOLERANCE : age);
	return test;
}

/* Returns whether all of it could be read. If not, it has said why. */
static bool read_snapshot(struct selftest *test, struct snapshot *snapshot,
			  int (*reader)(struct reading *reading))
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", snapshot->fd);
	test->open = snapshot;
	test->reader = (struct cli){
		.argument = path,
		.no_pager = true,
		.filter = {.pids = {snapshot->account.pid}, .pid_count = 1},
	};
	if (snapshot == &test->daemons) {
		test->reader.filter.by_cpu = true;
		cpu_mask_add(&test->reader.filter.cpus, test->report.order.cpus[0]);
		cpu_mask_add(&test->reader.filter.cpus, test->report.order.cpus[1]);
	}
	return reading_run_with_samples(&test->reader, reader) == EXIT_SUCCESS;
}

/* From the request to the last CPU's stop. */
static int64_t freeze_delay(const struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	int64_t delay = -1;

	for (size_t i = 0; i < manifest->cpu_count; i++) {
		if (!manifest->cpus[i].frozen_at)
			return -1;
		delay = MAX(delay, recording_time(reading->recording, manifest->cpus[i].frozen_at));
	}
	return delay;
}

static int read_samples(struct reading *reading)
{
	struct selftest *test = selftest_of(reading);

	if (!test->report.has_trace)
		test->report.freeze_delay = freeze_delay(reading);
	return check_samples(reading, &test->report.order, &test->open->account, &test->report.samples);
}

static int read_trace(struct reading *reading)
{
	struct selftest *test = selftest_of(reading);

	/* Its status does not tell. */
	if (reading->recording->manifest.recorder.filter) {
		refuse_daemon(test, "AddressFilter");
		return 0;
	}
	test->report.freeze_delay = freeze_delay(reading);
	return check_trace(reading, &test->report.order, &test->open->account, &test->report.trace);
}

static int read_evidence(struct reading *reading)
{
	struct selftest *test = selftest_of(reading);

	return evidence_take(reading, &test->open->account, test->open == &test->daemons ? TRIM_ALONE : 0,
			     &test->evidence);
}

static struct snapshot *traced_snapshot(struct selftest *test)
{
	return test->report.by_daemon ? &test->daemons : &test->own;
}

static int judge_trace(struct selftest *test)
{
	*test->error.text = '\0';
	test->report.trace_unreadable = !read_snapshot(test, traced_snapshot(test), read_trace);
	return *test->error.text ? -EBUSY : 0;
}

/* The daemon's rings are the first to be saved: they go on filling. */
static int record(struct selftest *test, bool with_own)
{
	int r = session_work(&test->session, &test->error);

	if (r >= 0 && test->report.by_daemon)
		r = peek(test, cli_socket(test->cli), &test->daemons);
	return r >= 0 && with_own ? peek(test, test->session.socket, &test->own) : r;
}

static int record_and_judge(struct selftest *test)
{
	struct report *report = &test->report;
	int r = record(test, true);

	if (r < 0)
		return r;
	for (int phase = 0; phase < LOAD_PHASES; phase++) {
		report->recorded.rounds += test->own.account.loads[phase].rounds;
		report->recorded.cpu_time += test->own.account.loads[phase].cpu_time;
	}
	report->samples_unreadable = !read_snapshot(test, &test->own, read_samples);
	for (int attempt = 1; report->has_trace && (r = judge_trace(test)) >= 0; attempt++) {
		bool worth_another = report->by_daemon && report->trace.overwritten &&
				     !report->trace.path.wrong && path_differs(&report->trace.path);

		if (!worth_another || attempt == ATTEMPTS || (r = record(test, false)) < 0)
			break;
	}
	return r;
}

static int run(struct selftest *test)
{
	struct report *report = &test->report;
	struct cpu_mask allowed = {0};
	int r = check_privileges(&test->error);

	if (r < 0 || (r = choose_cpus(&report->order, &allowed, &test->error)) < 0)
		return r;
	if ((r = test->own.fd = open_scratch_file()) < 0 || (r = test->daemons.fd = open_scratch_file()) < 0)
		return error_set(&test->error, r, "cannot make a file in %s: %m; set TMPDIR",
				 scratch_folder());
	test->session.order = report->order;
	if ((r = spin_unrecorded(test, &allowed, &report->unrecorded[0])) < 0 ||
	    (r = session_start(&test->session, &test->error)) < 0 || (r = choose_tracer(test)) < 0 ||
	    (r = record_and_judge(test)) < 0)
		return r;
	session_done(&test->session);
	return report->by_daemon ? 0 : spin_unrecorded(test, &allowed, &report->unrecorded[1]);
}

/* If the snapshot is too broken to be cleaned, the file has only the report. */
static json_t *leave_evidence(struct selftest *test, const json_t *report)
{
	struct snapshot *snapshot = report_blames_trace(&test->report) ? traced_snapshot(test) : &test->own;
	char path[PATH_MAX];

	if (!read_snapshot(test, snapshot, read_evidence))
		snapshot_parts_done(&test->evidence);
	if (evidence_write(&test->evidence, report, path, &test->error) >= 0)
		return text_json(path);
	cli_warn("%s", test->error.text);
	return json_null();
}

int command_selftest(const struct cli *cli)
{
	CLEANUP(selftest_done)
	struct selftest test = {
		.cli = cli,
		.session = {.channel = -1, .log = -1},
		.report.freeze_delay = -1,
		.own.fd = -1,
		.daemons.fd = -1,
	};

	/* The snapshot must stand alone. */
	unsetenv("DEBUGINFOD_URLS");
	if (run(&test) < 0)
		return cli_fail("%s", test.error.text);

	json_auto_t *report = report_json(&test.report);

	if (!report)
		return cli_fail("%s", strerror(ENOMEM));
	json_object_set_new(report, "file",
			    report_has_passed(report) ? json_null() : leave_evidence(&test, report));
	if (cli->json)
		print_answer(report);
	else
		report_print(report);
	return report_has_passed(report) ? EXIT_SUCCESS : EXIT_FAILURE;
}
