/*
 * The event loop, which starts and ends all else. The daemon's threads, and what only each of them touches:
 *
 *   the main thread   the API's connections, signals and the watchdog
 *   lookback-rings    the settings, and the rings between snapshots, so that the loop never waits for a CPU
 *   lookbackd-api     the API's reads of the store, so that the loop never waits for a disk
 *
 *   lookback-signal   two, for SIGUSR2; the one that takes it stops CPUs too
 *   lookback-watch    one for each trigger: its events and its rate limit
 *   lookback-stops    notes which CPUs an event has stopped, and asks for their restart
 *   lookback-freeze   one for every two CPUs: stops, copies and resumes the CPU that it has claimed
 *   lookback-sentry   gives up on a CPU that does not answer
 *   lookback-gather   the copies of one snapshot at a time, while it gets its journal and code
 *   lookback-write    those of another, and the store's folder
 *   lb-hook           the processes of ExecOnSnapshot
 *   lb-monitor        one for each set of rings whose source has a monitor()
 *
 *   lb-drain          waits for the sideband rings; any thread may drain them, under their lock
 *   lb-exec-bell      drains them at once when a program starts that has not run lately
 *   lb-compact        the journal's idle half
 *   lb-rescan         scans the tasks at the start, and after a loss of records
 *   lb-write-watch    notes the time at which a file that was copied is first written to
 *   lb-user-code      the helper process, and so all reading of programs; a snapshot has its own done there
 *   lb-user-spare     a second helper, for what is urgent while the first is busy
 *   lb-cache-sync     syncs the cache's new files
 *   lb-kernel-scan    kallsyms, and the making of the kernel's image
 *   lb-kernel-read    copies modules and generated kernel code as they appear
 *
 * The second group's lock order is in triggers/queue.c, and the third's in code/tracker.c. No thread holds
 * locks of both, but for that of snapshot.c. The lock of reconfigure.c comes before all of them.
 */
#include "daemon/service.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "daemon/api/api.h"
#include "daemon/reconfigure.h"
#include "daemon/recorder.h"
#include "daemon/snapshot/hook.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"
#include "daemon/triggers/automatic.h"
#include "daemon/triggers/crashes/command-crashes.h"
#include "daemon/triggers/signal.h"
#include "daemon/triggers/stopped-cpus.h"

struct service {
	const struct config_origin *origin;
	struct recorder recorder;
	struct event_base *base;
	struct event *signals, *watchdog;
	int signal_fd;
	struct trigger_queue *queue;
	struct signal_trigger *usr2;
	struct automatic_triggers *automatic;
	struct command_crashes *crashes;
	struct stopped_cpus *stopped_cpus;
	struct reconfigurer *reconfigurer;
	struct hook *hook;
	struct api *api;
	bool snapshot_on_exit, failed;
	_Atomic bool stopping;
};

void service_signals(sigset_t *signals)
{
	static const int faults[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
	static const int harmless[] = {SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
	/* Our own writes raise these, and they are ignored. */
	static const int of_writes[] = {SIGPIPE, SIGXFSZ};

	sigfillset(signals);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(signals, faults[i]);
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		sigdelset(signals, harmless[i]);
	for (size_t i = 0; i < ARRAY_SIZE(of_writes); i++)
		sigdelset(signals, of_writes[i]);
}

static bool has_command(const struct service *service)
{
	return *service->recorder.command.line;
}

/* Applies what is not the recorder's own. */
static void apply_config(struct service *service)
{
	const struct config *config = &service->recorder.config;

	service->snapshot_on_exit =
		config->given.snapshot_on_exit ? config->snapshot_on_exit : has_command(service);
	hook_configure(service->hook, config->exec_on_snapshot, config->exec_timeout);
	if (service->automatic)
		automatic_triggers_configure(service->automatic, config);
}

static void on_reload(void *argument)
{
	struct service *service = argument;
	struct recorder *recorder = &service->recorder;
	struct config config;
	struct error error;

	if (service->stopping)
		return;
	sd_notify(0, "RELOADING=1");
	if (config_reload(service->origin, &recorder->config, &config, &error) < 0 ||
	    recorder_reload(recorder, &config, &error) < 0) {
		recorder->reload_error = error;
		log_error("reload failed, keeping the old settings: %s", error.text);
	} else {
		*recorder->reload_error.text = '\0';
	}
}

static void on_reloaded(void *argument)
{
	struct service *service = argument;

	if (service->stopping)
		return;
	if (!*service->recorder.reload_error.text) {
		apply_config(service);
		recorder_announce(&service->recorder);
		log_info("reloaded");
	}
	sd_notify(0, "READY=1");
}

static void on_cpus_changed(void *argument)
{
	struct service *service = argument;

	if (service->automatic)
		automatic_triggers_follow_cpus(service->automatic);
}

static void on_rings_lost(void *argument)
{
	struct service *service = argument;

	log_error("giving up, since no rings can be opened");
	service->failed = true;
	event_base_loopbreak(service->base);
}

/* Does what had to wait for a snapshot. */
static void advance(struct service *service)
{
	reconfigurer_advance(service->reconfigurer);
	if (service->stopping && trigger_queue_is_empty(service->queue))
		event_base_loopbreak(service->base);
}

static void note_saved(struct service *service, const struct snapshot_job *job, const char *trigger)
{
	service->recorder.taken++;
	if (service->automatic)
		automatic_triggers_note_saved(service->automatic, job->trigger.name);
	/* Whoever runs a command is told where its recording is, at any LogLevel. */
	if (has_command(service))
		fprintf(stderr, "lookbackd: %s: saved %s\n", TEXT(job->trigger.detail), TEXT(job->file.path));
	else
		log_snapshot(job->file.path, trigger, job->trigger.detail, NULL);
}

static const char *trigger_of(const struct snapshot_job *job)
{
	return *job->trigger.name ? job->trigger.name : job->trigger.kind;
}

static void on_snapshot_saved(void *argument, const struct snapshot_job *job)
{
	struct service *service = argument;

	if (!job->trigger.peek.wanted)
		hook_submit(service->hook, job->file.path, trigger_of(job), job->trigger.detail);
}

static void on_snapshot_finished(void *argument, const struct snapshot_job *job)
{
	struct service *service = argument;
	const char *trigger = trigger_of(job);

	if (job->trigger.peek.wanted) {
		log_info("peek (%s): %s", job->trigger.detail,
			 job->status < 0 ? job->error.text : "not stored");
	} else if (job->status < 0) {
		service->recorder.failed++;
		service->recorder.last_error = job->error;
		service->failed |= has_command(service);
		log_snapshot(NULL, trigger, job->trigger.detail, job->error.text);
	} else {
		note_saved(service, job, trigger);
	}
	for (size_t i = 0; i < job->waiter_count; i++)
		if (job->status < 0)
			api_fail(job->waiters[i], job->status, job->error.text);
		else
			api_answer(job->waiters[i], &job->file);
	advance(service);
}

/* Triggers that have come are still served. trigger is NULL if the end has its snapshot already. */
static void stop(struct service *service, const struct trigger *trigger, pid_t sender)
{
	service->stopping = true;
	signal_trigger_stop(service->usr2);
	automatic_triggers_free(TAKE_PTR(service->automatic));
	if (trigger && service->snapshot_on_exit &&
	    trigger_queue_submit(service->queue, trigger, sender, NULL) < 0) {
		log_error("no memory to queue the last snapshot");
		service->failed = true;
	}
	sd_notify(0, "STOPPING=1");
}

static void on_daemon_signal(struct service *service, const struct signalfd_siginfo *info)
{
	struct trigger trigger = {.kind = "exit", .reason = "exit"};
	int number = (int)info->ssi_signo;

	snprintf(trigger.detail, sizeof(trigger.detail), "SIG%s", sigabbrev_np(number) ?: "RT");
	if (number == SIGHUP)
		reconfigurer_reload(service->reconfigurer);
	else if (number != SIGTERM && number != SIGINT && number != SIGQUIT && number != SIGXCPU)
		log_warning("%s is ignored; SIGUSR2 takes a snapshot", trigger.detail);
	else if (!service->stopping)
		stop(service, &trigger, (pid_t)info->ssi_pid);
}

static void on_signal(evutil_socket_t fd, short what UNUSED, void *argument)
{
	struct service *service = argument;
	struct command *command = &service->recorder.command;
	struct signalfd_siginfo info;
	struct trigger trigger;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD) {
			bool is_saved = command_crashes_catch_up(service->crashes);

			if (command_reap(command, &trigger))
				stop(service, is_saved ? NULL : &trigger, 0);
		} else if (!has_command(service) ||
			   (info.ssi_signo == SIGHUP && info.ssi_code != SI_KERNEL)) {
			on_daemon_signal(service, &info);
		} else if (command->pid) {
			command_forward(command, &info);
		}
	}
	advance(service);
}

static void on_watchdog(evutil_socket_t fd UNUSED, short what UNUSED, void *argument UNUSED)
{
	sd_notify(0, "WATCHDOG=1");
}

static json_t *on_status(void *argument)
{
	struct service *service = argument;
	json_t *status = reconfigurer_status(service->reconfigurer);

	recorder_describe_snapshots(&service->recorder, status);
	trigger_queue_describe(service->queue, status);
	if (service->automatic)
		automatic_triggers_describe(service->automatic, status);
	json_object_set_new(status, "hook", hook_status(service->hook));
	return status;
}

static int on_pause(void *argument, bool paused, uint64_t duration, struct api_request *request,
		    struct error *error)
{
	struct service *service = argument;

	if (service->stopping)
		return error_set(error, -ESHUTDOWN, "the daemon is stopping");
	return reconfigurer_pause(service->reconfigurer, paused, duration, request, error);
}

static int on_request(void *argument, const struct api_trigger *asked, struct api_request *request,
		      struct error *error)
{
	struct service *service = argument;
	struct trigger trigger = {.size = asked->size, .peek = asked->peek};
	int r;

	if (service->stopping)
		return error_set(error, -ESHUTDOWN, "the daemon is stopping");
	/* As a kind of its own, a peek shares no file with a request. */
	snprintf(trigger.kind, sizeof(trigger.kind), "%s", asked->peek.wanted ? "peek" : "request");
	snprintf(trigger.reason, sizeof(trigger.reason), "%s", asked->reason);
	snprintf(trigger.detail, sizeof(trigger.detail), "%s", asked->detail);
	r = trigger_queue_submit(service->queue, &trigger, 0, request);
	if (r == -EBUSY)
		return error_set(error, -EAGAIN, "rate limit: %d different snapshots are waiting already",
				 QUEUE_JOBS_MAX);
	return r < 0 ? error_set(error, r, "%m") : 0;
}

static int watch_signals(struct service *service)
{
	sigset_t signals;

	service_signals(&signals);
	/* `timeout -s ABRT` asks for the command's core dump, and the watchdog for the daemon's. */
	if (has_command(service))
		sigaddset(&signals, SIGABRT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sigdelset(&signals, SIGUSR2);
	service->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (service->signal_fd < 0)
		return negative_errno();
	service->signals =
		event_new(service->base, service->signal_fd, EV_READ | EV_PERSIST, on_signal, service);
	return service->signals && event_add(service->signals, NULL) == 0 ? 0 : -ENOMEM;
}

static int feed_watchdog(struct service *service)
{
	struct timeval interval;
	uint64_t usec;

	if (sd_watchdog_enabled(0, &usec) <= 0)
		return 0;
	interval = (struct timeval){(time_t)(usec / 3 / 1000000), (suseconds_t)(usec / 3 % 1000000)};
	service->watchdog = event_new(service->base, -1, EV_PERSIST, on_watchdog, NULL);
	return service->watchdog && event_add(service->watchdog, &interval) == 0 ? 0 : -ENOMEM;
}

static int start_loop(struct service *service, struct error *error)
{
	const struct reconfigure_handlers handlers = {on_reload, on_reloaded, on_cpus_changed, on_rings_lost,
						      service};
	const struct queue_handlers snapshots = {on_snapshot_saved, on_snapshot_finished, service};
	int r;

	service->base = event_base_new();
	r = service->base ? watch_signals(service) : negative_errno();
	if (r >= 0)
		r = feed_watchdog(service);
	if (r >= 0)
		r = trigger_queue_new(service->base, &service->recorder.context, &snapshots, &service->queue);
	if (r >= 0)
		r = reconfigurer_new(service->base, &service->recorder, service->queue, &handlers,
				     &service->reconfigurer);
	if (r >= 0)
		r = hook_new(&service->hook);
	return r < 0 ? error_set(error, r, "cannot set up the event loop: %m") : 0;
}

static int start_triggers(struct service *service, struct error *error)
{
	struct trace_stop *stop = service->recorder.stop;
	int r = automatic_triggers_new(service->queue, stop, &service->automatic);

	if (r >= 0 && stop)
		r = stopped_cpus_new(stop, service->queue, &service->stopped_cpus);
	return r < 0 ? error_set(error, r, "cannot set up the triggers: %m") : 0;
}

/* With threads, the kernel grows the table only after a grace period, which a CPU that is stuck holds up. */
static void grow_descriptor_table(void)
{
	CLEANUP(closep) int root = open("/", O_PATH | O_CLOEXEC);
	CLEANUP(closep) int high UNUSED = fcntl(root, F_DUPFD_CLOEXEC, MIN(getdtablesize(), 16384) - 1);
}

static int start(struct service *service, char **command, const sigset_t *command_mask, struct error *error)
{
	const struct api_recorder handlers = {
		.status = on_status, .snapshot = on_request, .pause = on_pause, .context = service};
	struct recorder *recorder = &service->recorder;
	int r = config_load(service->origin, &recorder->config, error);

	/* The command is forked first, so that it inherits none of what follows. */
	if (r < 0 || (command && (r = command_spawn(&recorder->command, command, command_mask, error)) < 0))
		return r;
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	log_set_level(recorder->config.log_level);
	raise_file_limit();
	grow_descriptor_table();
	machine_leave_tickless_cpus();
	perf_clock_init();
	libbpf_set_print(NULL);

	r = start_loop(service, error);
	if (r >= 0)
		r = recorder_start(recorder, error);
	if (r >= 0 && !command)
		r = start_triggers(service, error);
	if (r >= 0 && (!command || recorder->config.given.socket))
		r = api_new(service->base, recorder->config.socket, recorder->context.store, &handlers,
			    &service->api, error);
	if (r < 0)
		return r;
	recorder_announce(recorder);
	trigger_queue_release(service->queue);
	apply_config(service);
	r = reconfigurer_start(service->reconfigurer);
	if (r < 0)
		return error_set(error, r, "cannot start a thread: %m");
	if (command && service->snapshot_on_exit &&
	    command_crashes_new(service->base, service->queue, recorder->command.pid, &service->crashes,
				error) < 0)
		log_warning("a crash will have no stack: %s", error->text);
	if (command && (r = command_release(&recorder->command, error)) < 0)
		return r;
	r = signal_trigger_new(service->queue, &service->usr2);
	return r < 0 ? error_set(error, r, "cannot watch for SIGUSR2: %m") : 0;
}

static void service_done(struct service *service)
{
	signal_trigger_free(service->usr2);
	automatic_triggers_free(service->automatic);
	command_crashes_free(service->crashes);
	stopped_cpus_free(service->stopped_cpus);
	reconfigurer_free(service->reconfigurer);
	trigger_queue_free(service->queue);
	api_free(service->api);
	if (service->signals)
		event_free(service->signals);
	if (service->watchdog)
		event_free(service->watchdog);
	if (service->base)
		event_base_free(service->base);
	closep(&service->signal_fd);
	recorder_done(&service->recorder);
	hook_free(service->hook);
}

int service_run(const struct config_origin *origin, char **command, const sigset_t *command_mask)
{
	CLEANUP(service_done)
	struct service service = {
		.origin = origin,
		.signal_fd = -1,
		.recorder.command = {.gate = -1, .cache_lock = -1},
	};
	struct error error;

	if (start(&service, command, command_mask, &error) < 0) {
		log_error("%s", error.text);
		service.failed = true;
	} else {
		sd_notify(0, "READY=1");
		service.failed |= event_base_dispatch(service.base) < 0;
	}
	return service.recorder.command.status ? service.recorder.command.status : service.failed;
}
