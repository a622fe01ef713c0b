#include "daemon/triggers/victims/service-bus.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include "daemon/sys/clock.h"

#define SOCKET_PATH "/run/systemd/private"
#define SYSTEMD "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define PROPERTIES "org.freedesktop.DBus.Properties"

/* Nothing announces that systemd listens again. */
#define RECONNECT_INTERVAL (20 * NSEC_PER_MSEC)
#define RECONNECT_LIMIT (60 * NSEC_PER_SEC)
/* At a reload systemd repeats the state of every unit, however old. */
#define NEWS_AGE_MAX (60 * NSEC_PER_SEC)

enum { RUNS_MAX = 256, MESSAGES_AT_A_TIME = 256 };

/* A change comes as two signals: the service's properties, and then the unit's. */
struct properties {
	struct service_failure service;
	char state[32];
	sd_id128_t invocation;
	uint64_t changed_at; /* in us, on CLOCK_MONOTONIC */
};

struct run {
	sd_id128_t invocation;
	int last_control_pid;
	bool reported;
};

struct service_bus {
	sd_bus *connection; /* NULL while systemd is away */
	int epoll_fd, timer_fd, manager;
	uint64_t opened_at, connected_at; /* on CLOCK_MONOTONIC; the last time that it was connected */
	struct properties latest;
	struct run runs[RUNS_MAX];
	size_t run_count;
};

static void wake_in(struct service_bus *bus, uint64_t delay)
{
	timerfd_settime(bus->timer_fd, 0, &(struct itimerspec){.it_value.tv_nsec = (long)delay}, NULL);
}

static void disconnect(struct service_bus *bus)
{
	if (bus->connection)
		epoll_ctl(bus->epoll_fd, EPOLL_CTL_DEL, sd_bus_get_fd(bus->connection), NULL);
	bus->connection = sd_bus_close_unref(bus->connection);
}

static int follow_socket(struct service_bus *bus, int operation)
{
	int events = sd_bus_get_events(bus->connection);

	if (events < 0)
		return events;
	return epoll_ctl(bus->epoll_fd, operation, sd_bus_get_fd(bus->connection),
			 &(struct epoll_event){.events = (uint32_t)events}) < 0
		       ? negative_errno()
		       : 0;
}

/* systemd sends every signal to a direct connection, unasked. */
static int connect_to_systemd(struct service_bus *bus)
{
	int r = sd_bus_new(&bus->connection);

	if (r >= 0)
		r = sd_bus_set_address(bus->connection, "unix:path=" SOCKET_PATH);
	if (r >= 0)
		r = sd_bus_start(bus->connection);
	return r < 0 ? r : follow_socket(bus, EPOLL_CTL_ADD);
}

int service_bus_new(struct service_bus **result, struct error *error)
{
	if (sd_booted() <= 0)
		return error_set(error, -ENOMEDIUM, "systemd does not run this machine");

	CLEANUP(service_bus_freep) struct service_bus *bus = calloc(1, sizeof(*bus));
	struct ucred peer = {0};

	if (!bus)
		return error_set(error, -ENOMEM, "%m");
	bus->opened_at = bus->connected_at = monotonic_now();
	bus->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	bus->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (bus->epoll_fd < 0 || bus->timer_fd < 0 ||
	    epoll_ctl(bus->epoll_fd, EPOLL_CTL_ADD, bus->timer_fd, &(struct epoll_event){.events = EPOLLIN}) <
		    0)
		return error_set(error, negative_errno(), "%m");

	int r = connect_to_systemd(bus);

	/* Signals come only once systemd has accepted us. */
	if (r >= 0)
		r = sd_bus_call_method(bus->connection, SYSTEMD, SYSTEMD_PATH, "org.freedesktop.DBus.Peer",
				       "Ping", NULL, NULL, "");
	if (r < 0)
		return error_set(error, r, "cannot reach systemd at " SOCKET_PATH ": %m");
	getsockopt(sd_bus_get_fd(bus->connection), SOL_SOCKET, SO_PEERCRED, &peer,
		   &(socklen_t){sizeof(peer)});
	bus->manager = peer.pid;
	/* The call may have read more than its reply. */
	wake_in(bus, 1);
	*result = TAKE_PTR(bus);
	return 0;
}

void service_bus_free(struct service_bus *bus)
{
	if (!bus)
		return;
	disconnect(bus);
	closep(&bus->timer_fd);
	closep(&bus->epoll_fd);
	free(bus);
}

int service_bus_manager(const struct service_bus *bus)
{
	return bus->manager;
}

int service_bus_fd(const struct service_bus *bus)
{
	return bus->epoll_fd;
}

static int read_text(sd_bus_message *message, char *text, size_t size)
{
	const char *value = NULL;
	int r = sd_bus_message_read(message, "v", "s", &value);

	if (r > 0)
		snprintf(text, size, "%s", value);
	return r;
}

static int read_id(sd_bus_message *message, sd_id128_t *id)
{
	const void *bytes = NULL;
	size_t size = 0;
	int r = sd_bus_message_enter_container(message, 'v', "ay");

	if (r >= 0)
		r = sd_bus_message_read_array(message, 'y', &bytes, &size);
	if (r >= 0 && size == sizeof(*id))
		memcpy(id, bytes, size);
	return r < 0 ? r : sd_bus_message_exit_container(message);
}

static int read_property(sd_bus_message *message, const char *name, struct properties *into)
{
	struct service_failure *service = &into->service;
	const struct {
		const char *name, *type;
		void *value;
	} numbers[] = {
		{"MainPID", "u", &service->main_pid},
		{"ControlPID", "u", &service->control_pid},
		{"ExecMainPID", "u", &service->last_main_pid},
		{"ExecMainCode", "i", &service->main_code},
		{"ExecMainStatus", "i", &service->main_status},
		{"StateChangeTimestampMonotonic", "t", &into->changed_at},
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (streq(name, numbers[i].name))
			return sd_bus_message_read(message, "v", numbers[i].type, numbers[i].value);
	if (streq(name, "Id"))
		return read_text(message, service->unit, sizeof(service->unit));
	if (streq(name, "Result"))
		return read_text(message, service->result, sizeof(service->result));
	if (streq(name, "SubState"))
		return read_text(message, into->state, sizeof(into->state));
	return streq(name, "InvocationID") ? read_id(message, &into->invocation)
					   : sd_bus_message_skip(message, "v");
}

static bool read_properties(sd_bus_message *message, struct properties *into)
{
	int r = sd_bus_message_enter_container(message, 'a', "{sv}");

	while (r >= 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
		const char *name = NULL;

		r = sd_bus_message_read(message, "s", &name);
		if (r > 0)
			r = read_property(message, name, into);
		if (r >= 0)
			r = sd_bus_message_exit_container(message);
	}
	return r >= 0;
}

/* Returns true once it has both halves of a service's change. */
static bool read_change(sd_bus_message *message, struct properties *into)
{
	CLEANUP(freep) char *unit = NULL;
	const char *interface = NULL;

	if (sd_bus_message_read(message, "s", &interface) <= 0 ||
	    sd_bus_path_decode(sd_bus_message_get_path(message), SYSTEMD_PATH "/unit", &unit) <= 0)
		return false;
	if (streq(interface, SYSTEMD ".Unit"))
		return streq(unit, into->service.unit) && read_properties(message, into);
	*into = (struct properties){0};
	if (streq(interface, SYSTEMD ".Service") && read_properties(message, into))
		snprintf(into->service.unit, sizeof(into->service.unit), "%s", unit);
	return false;
}

/* The others say that nothing has failed, or that nothing was run. */
static bool is_failure(const char *result)
{
	static const char *const failures[] = {"exit-code", "signal",   "core-dump", "timeout",
					       "watchdog",  "oom-kill", "protocol"};

	for (size_t i = 0; i < ARRAY_SIZE(failures); i++)
		if (streq(result, failures[i]))
			return true;
	return false;
}

/* A new one takes the place of the oldest. */
static struct run *find_run(struct service_bus *bus, sd_id128_t invocation)
{
	for (size_t i = 0; i < MIN(bus->run_count, (size_t)RUNS_MAX); i++)
		if (sd_id128_equal(bus->runs[i].invocation, invocation))
			return &bus->runs[i];

	struct run *run = &bus->runs[bus->run_count++ % RUNS_MAX];

	*run = (struct run){.invocation = invocation};
	return run;
}

static bool is_new_failure(struct service_bus *bus, struct properties *now)
{
	uint64_t changed_at = now->changed_at * NSEC_PER_USEC;

	if (!is_failure(now->service.result)) {
		if (now->service.control_pid)
			find_run(bus, now->invocation)->last_control_pid = now->service.control_pid;
		return false;
	}
	/* The result lasts through these states, on the way to a restart. */
	if (streq(now->state, "dead") || streq(now->state, "auto-restart-queued") ||
	    changed_at < MAX(bus->opened_at, saturating_sub(monotonic_now(), NEWS_AGE_MAX)))
		return false;

	struct run *run = find_run(bus, now->invocation);

	if (run->reported)
		return false;
	run->reported = true;
	now->service.last_control_pid = run->last_control_pid;
	now->service.time = perf_clock_from_monotonic(changed_at);
	return true;
}

/* With no callback, so that the reply comes as any other message does. */
static int ask(struct service_bus *bus, const char *path, const char *interface, const char *method,
	       const char *types, ...)
{
	CLEANUP(sd_bus_message_unrefp) sd_bus_message *call = NULL;
	int r = sd_bus_message_new_method_call(bus->connection, &call, SYSTEMD, path, interface, method);
	va_list arguments;
	uint64_t cookie;

	va_start(arguments, types);
	if (r >= 0)
		r = sd_bus_message_appendv(call, types, arguments);
	va_end(arguments);
	return r < 0 ? r : sd_bus_send(bus->connection, call, &cookie);
}

/* What failed while we were not connected is found by asking. */
static int reconnect(struct service_bus *bus)
{
	int r = connect_to_systemd(bus);

	return r < 0 ? r
		     : ask(bus, SYSTEMD_PATH, SYSTEMD ".Manager", "ListUnitsByPatterns", "asas", 3, "failed",
			   "deactivating", "auto-restart", 1, "*.service");
}

static void ask_about_units(struct service_bus *bus, sd_bus_message *list)
{
	const char *path = NULL;

	if (sd_bus_message_enter_container(list, 'a', "(ssssssouso)") < 0)
		return;
	while (sd_bus_message_read(list, "(ssssssouso)", NULL, NULL, NULL, NULL, NULL, NULL, &path, NULL,
				   NULL, NULL) > 0)
		ask(bus, path, PROPERTIES, "GetAll", "s", "");
}

static bool tells_of_failure(struct service_bus *bus, sd_bus_message *message)
{
	if (sd_bus_message_is_signal(message, PROPERTIES, "PropertiesChanged") > 0) {
		if (!read_change(message, &bus->latest) || !is_new_failure(bus, &bus->latest))
			return false;
		/* The result may change ahead of the state. */
		bus->latest.service.time = perf_clock_now();
		return true;
	}
	if (sd_bus_message_has_signature(message, "a(ssssssouso)") > 0)
		ask_about_units(bus, message);
	if (sd_bus_message_has_signature(message, "a{sv}") <= 0)
		return false;
	bus->latest = (struct properties){0};
	return read_properties(message, &bus->latest) && is_new_failure(bus, &bus->latest);
}

static int take_messages(struct service_bus *bus, struct service_failure *failure)
{
	int r = 0;

	for (int i = 0; i < MESSAGES_AT_A_TIME && r == 0; i++) {
		CLEANUP(sd_bus_message_unrefp) sd_bus_message *message = NULL;

		r = sd_bus_process(bus->connection, &message);
		if (r <= 0)
			return r < 0 ? r : follow_socket(bus, EPOLL_CTL_MOD);
		r = message && tells_of_failure(bus, message);
	}
	if (r)
		*failure = bus->latest.service;
	wake_in(bus, 1);
	return r;
}

int service_bus_next(struct service_bus *bus, struct service_failure *failure, struct error *error)
{
	uint64_t expirations;
	bool is_due = read(bus->timer_fd, &expirations, sizeof(expirations)) > 0;
	int r = 0;

	if (bus->connection && sd_bus_is_ready(bus->connection) > 0)
		bus->connected_at = monotonic_now();
	if (!bus->connection && !is_due)
		return 0;
	if (!bus->connection)
		r = reconnect(bus);
	if (r >= 0)
		r = take_messages(bus, failure);
	if (r >= 0)
		return r;
	disconnect(bus);
	if (monotonic_now() - bus->connected_at > RECONNECT_LIMIT)
		return error_set(error, r, "cannot reach systemd at " SOCKET_PATH ": %m");
	wake_in(bus, RECONNECT_INTERVAL);
	return 0;
}
