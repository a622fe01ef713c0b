/* Who an incident's victim is, and which hits are of one failure. */
#include "tests/unit/test.h"

#include <signal.h>
#include <sys/socket.h>

#include "daemon/snapshot/failures.h"
#include "daemon/sys/kernel-log.h"
#include "daemon/triggers/bpf/task-facts.h"
#include "daemon/triggers/rate-limit.h"
#include "daemon/triggers/victims/origins.h"

/* Each test has a day of its own, so that no failure of another is near. */
static uint64_t day;

static int next_day(void **state UNUSED)
{
	day += 86400 * NSEC_PER_SEC;
	return 0;
}

static struct trigger death(int milliseconds, int pid, const char *unit, int signal)
{
	struct trigger hit = {.time = day + milliseconds * NSEC_PER_MSEC,
			      .victim = {.task = {pid, pid, "server"}, .signal = signal},
			      .cause = {.has_task = true, .pid = pid, .tid = pid}};

	snprintf(hit.victim.task.cgroup, sizeof(hit.victim.task.cgroup), "/system.slice/%s", unit);
	return hit;
}

static struct trigger aborted_by_systemd(int milliseconds, int pid)
{
	struct trigger hit = death(milliseconds, pid, "a.service", SIGABRT);

	hit.victim.sender = (struct task_identity){1, 1, "systemd", "/init.scope"};
	return hit;
}

static struct trigger verdict(int milliseconds, int pid, const char *result)
{
	struct trigger hit = {.time = day + milliseconds * NSEC_PER_MSEC,
			      .victim = {.task = {pid, pid}, .service = "a.service"}};

	snprintf(hit.victim.result, sizeof(hit.victim.result), "%s", result);
	return hit;
}

static bool joins(struct trigger hit)
{
	return failure_join(&hit, true);
}

TEST(a_crash_has_the_file_of_its_services_failure_however_long_the_dump_takes)
{
	struct trigger crash = death(0, 10, "a.service", SIGSEGV);

	assert_false(failure_join(&crash, true));
	assert_true(joins(verdict(90000, 10, "core-dump")));
	failure_complete(&crash);
	assert_string_equal(crash.victim.result, "core-dump");
	assert_string_equal(crash.victim.task.comm, "server");
}

TEST(a_crash_that_gets_no_file_does_not_cover_the_failure)
{
	struct trigger crash = death(0, 10, "a.service", SIGSEGV);

	assert_false(failure_join(&crash, false));
	assert_false(joins(verdict(0, 10, "signal")));
}

TEST(the_next_run_and_other_services_fail_on_their_own)
{
	assert_false(joins(death(0, 10, "a.service", SIGSEGV)));
	assert_true(joins(verdict(5, 11, "exit-code")));
	assert_false(joins(verdict(200, 12, "exit-code")));
	assert_false(joins(death(400, 13, "a.service", SIGSEGV)));
	/* The service outlived that worker, and then hung. */
	assert_false(joins(verdict(900, 14, "watchdog")));
	assert_false(joins(death(60000, 20, "user@0.service/app.slice/a.service", SIGSEGV)));
	assert_false(joins(death(60000, 21, "b.service", SIGSEGV)));
	assert_false(joins(verdict(60001, 15, "exit-code")));
}

TEST(a_watchdog_gives_one_file_in_either_order)
{
	struct trigger first = verdict(0, 10, "watchdog");

	assert_false(failure_join(&first, true));
	assert_true(joins(aborted_by_systemd(1, 11)));
	assert_true(joins(aborted_by_systemd(2, 10)));
	failure_complete(&first);
	assert_int_equal(first.cause.pid, 10);

	first = aborted_by_systemd(60001, 21);
	assert_false(failure_join(&first, true));
	assert_true(joins(verdict(60000, 20, "watchdog")));
	assert_true(joins(aborted_by_systemd(60002, 20)));
	failure_complete(&first);
	assert_true(first.victim.task.pid == 20 && first.cause.pid == 20);
	assert_string_equal(first.victim.result, "watchdog");
}

static int fire_often(struct rate_limit *limit, const char *format, int units)
{
	int fired = 0;

	for (int i = 0; i < 100; i++) {
		char unit[64];

		snprintf(unit, sizeof(unit), "%s%d.service", format, i % units);

		struct event_origin origin = origin_of_service(unit);

		fired += !rate_limit_judge(limit, &origin, day += NSEC_PER_MSEC).refusal;
	}
	return fired;
}

TEST(a_restart_loop_or_a_template_leaves_other_services_their_snapshots)
{
	static struct rate_limit limit = {.burst = 3, .interval = 600 * NSEC_PER_SEC};

	assert_int_equal(fire_often(&limit, "a-rather-long-name-", 1), 3);
	assert_int_equal(fire_often(&limit, "a-rather-long-name-too-", 1), 3);
	assert_int_equal(fire_often(&limit, "sshd@", 100), 9);
	assert_int_equal(fire_often(&limit, "run-u", 100), 9);
	assert_int_equal(fire_often(&limit, "db", 1), 1);
}

static void assert_cgroup(const char *names, size_t size, const char *path)
{
	struct task_facts facts = {.cgroup_size = (uint32_t)size};

	memcpy(facts.cgroup, names, size);

	struct task_identity task = task_facts_identity(&facts);

	assert_string_equal(task.cgroup, path);
}

TEST(a_cgroups_folders_become_its_path)
{
	assert_cgroup("a.service\0system.slice\0", 24, "/system.slice/a.service");
	assert_cgroup("", 1, "/");
	assert_cgroup("", 0, "");
}

/* The ids are beyond any pid_max. */
static void assert_stuck(const char *report, const char *comm)
{
	struct victim victim = {0};

	victim_from_report(&victim, report);
	assert_string_equal(victim.task.comm, comm);
}

TEST(a_stall_names_the_task_on_the_stalled_cpu)
{
	assert_stuck("rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:\n"
		     "rcu: \\x091-...0: (1 GPs behind) idle=1/1/0x4000000000000000\n"
		     "CPU: 11 UID: 0 PID: 5000001 Comm: other Not tainted 6.12.0 #1\n"
		     "CPU: 1 UID: 0 PID: 5000002 Comm: my worker Kdump: loaded Tainted: G O 6.12.0 #1\n",
		     "my worker");
	assert_stuck("watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [sh:5000003]\n"
		     "CPU: 3 PID: 5000003 Comm: sh Not tainted 6.1.0 #1\n",
		     "sh");
	assert_stuck("(from a program) watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [sh:5000003]\n"
		     "CPU: 3 PID: 5000003 Comm: sh Not tainted 6.1.0 #1\n",
		     "");
}

TEST(only_the_facility_zero_is_the_kernels)
{
	static const char *const records[] = {"7,1,5,-;WARNING: a\n", "8,2,6,-;WARNING: b\n", "30,3,7,-;c\n"};
	struct kernel_message message;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		assert_int_equal(write(ends[0], records[i], strlen(records[i])), strlen(records[i]));
		assert_int_equal(kernel_log_next(ends[1], &message), 1);
		assert_int_equal(message.is_kernels, i == 0);
	}
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(
			a_crash_has_the_file_of_its_services_failure_however_long_the_dump_takes, next_day),
		cmocka_unit_test_setup(a_crash_that_gets_no_file_does_not_cover_the_failure, next_day),
		cmocka_unit_test_setup(the_next_run_and_other_services_fail_on_their_own, next_day),
		cmocka_unit_test_setup(a_watchdog_gives_one_file_in_either_order, next_day),
		cmocka_unit_test_setup(a_restart_loop_or_a_template_leaves_other_services_their_snapshots,
				       next_day),
		cmocka_unit_test(a_cgroups_folders_become_its_path),
		cmocka_unit_test(a_stall_names_the_task_on_the_stalled_cpu),
		cmocka_unit_test(only_the_facility_zero_is_the_kernels),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
