/* Filter=, as the BPF program of Type=tracepoint evaluates it on real events of this thread. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/sys/clock.h"
#include "daemon/triggers/watcher.h"
#include "tests/unit/test.h"

static struct trigger_config config;

static struct watcher *watch(const char *tracepoint, const char *filter)
{
	struct watcher *watcher = calloc(1, tracepoint_watcher.size);
	struct error error;

	snprintf(config.tracepoint, sizeof(config.tracepoint), "%s", tracepoint);
	snprintf(config.filter, sizeof(config.filter), "%s", filter);
	*watcher = (struct watcher){.ops = &tracepoint_watcher, .config = &config, .poll.fd = -1};
	if (tracepoint_watcher.open(watcher, &error) < 0)
		fail_msg("%s", error.text);
	assert_string_equal(watcher->caveat.text, "");
	return watcher;
}

static void unwatch(struct watcher *watcher)
{
	tracepoint_watcher.close(watcher);
	free(watcher);
}

struct example {
	const char *filter, *passed; /* the numbers of the events that pass it */
};

/* cause() makes event N, and returns the thread in which it happened. */
static void check(const char *tracepoint, int (*cause)(int number), int events,
		  const struct example *examples)
{
	SKIP_IF_EMULATED("qemu-user has no perf events");
	if (geteuid())
		SKIP_BECAUSE("BPF needs root");
	for (; examples->filter; examples++) {
		struct watcher *watcher = watch(tracepoint, examples->filter);
		char passed[16] = "";

		for (int number = 0; number < events; number++) {
			int tid = cause(number);

			for (struct trigger hit = {0}; tracepoint_watcher.next(watcher, &hit, NULL) > 0;)
				if (hit.cause.tid == tid)
					passed[strlen(passed)] = (char)('0' + number);
		}
		unwatch(watcher);
		if (!streq(passed, examples->passed))
			fail_msg("%s passes \"%s\", not \"%s\"", examples->filter, passed, examples->passed);
	}
}

static int send_signal(int number)
{
	siginfo_t info = {.si_code = number - 2, .si_errno = number};

	prctl(PR_SET_NAME, number % 2 ? "odd" : "even");
	assert_int_equal(syscall(SYS_rt_sigqueueinfo, getpid(), SIGWINCH, &info), 0);
	return gettid();
}

TEST(numbers_and_logic)
{
	char own[64];

	snprintf(own, sizeof(own), "common_pid == %d && CPU >= 0 && errno != 2", gettid());
	check("signal:signal_generate", send_signal, 5,
	      (const struct example[]){
		      {"", "01234"},
		      {own, "0134"},
		      {"code < -1 || code > 1", "04"},
		      {"code>=-1&&code<=0x1", "123"},
		      {"errno == 0 || errno & 2 && COMM == 'odd'", "03"},
		      {"!(errno == 0 || (errno & 2)) && !!(sig == 034)", "14"},
		      {0},
	      });
}

static int rename_self(int number)
{
	static const char *const names[] = {"", "db", "db-1", "db-12", "a*[b", "fifteen-letters"};

	prctl(PR_SET_NAME, names[number]);
	return gettid();
}

TEST(texts_and_globs)
{
	check("task:task_rename", rename_self, 6,
	      (const struct example[]){
		      {"newcomm == \"db\" || newcomm == \"\" || newcomm == \"db*\"", "01"},
		      {"newcomm ~ \"db*\" && newcomm != \"db-1\"", "13"},
		      {"newcomm ~ \"*-*s\" || newcomm ~ \"d?-[0-9]\"", "25"},
		      {"newcomm ~ \"!*[!1]\"", "02"},
		      {"newcomm ~ \"a\\*[b\"", "4"},
		      {0},
	      });
}

/* Paths that end at, before and long after the end of a chunk. */
static int run_true(int number)
{
	static const int lengths[] = {9, 63, 64, 3000};
	char path[PATH_MAX];
	size_t slashes = (size_t)lengths[number] - strlen("bin/true");
	pid_t child;

	memset(path, '/', slashes);
	stpcpy(path + slashes, "bin/true");
	if (!(child = fork()))
		_exit(execl(path, "true", NULL));
	waitpid(child, NULL, 0);
	return child;
}

TEST(texts_of_any_length)
{
	check("sched:sched_process_exec", run_true, 4,
	      (const struct example[]){
		      {"filename == \"/bin/true\"", "0"},
		      {"filename ~ \"//*/true\" && filename ~ \"!*tru\"", "123"},
		      {0},
	      });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_and_logic),
		cmocka_unit_test(texts_and_globs),
		cmocka_unit_test(texts_of_any_length),
	};

	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
