/* The orders of events that a running daemon cannot be made to meet on demand. */
#include "tests/unit/test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/io.h"
#include "daemon/api/api.h"

#define STATUS "GET /v1/status HTTP/1.1\r\n\r\n"
#define SNAPSHOT "POST /v1/snapshots HTTP/1.1\r\n\r\n"
#define LARGE_FILE "db1-20261225T120000Z-000001-test.lbk"
#define FETCH "GET /v1/snapshots/" LARGE_FILE " HTTP/1.1\r\n\r\n"
#define LARGE_SIZE (4 * MIB + 1)

/* More than the server has room for, of connections, readings or waiting requests. */
enum { MANY = 200, WAITING_MAX = 64, WATCHDOG_SECONDS = 120 };

static char root[64];
static struct event_base *base;
static struct store *store;
static struct api *api;
static struct api_request *owed[MANY];
static size_t owed_count;
static const struct stored_file finished = {.name = "a.lbk", .path = "/a.lbk", .size = 1};

static json_t *report_status(void *context UNUSED)
{
	return json_object();
}

static int queue_snapshot(void *context UNUSED, const struct api_trigger *trigger UNUSED,
			  struct api_request *request, struct error *error UNUSED)
{
	owed[owed_count++] = request;
	return 0;
}

static int set_up(void **state UNUSED)
{
	struct api_recorder recorder = {.status = report_status, .snapshot = queue_snapshot};

	owed_count = 0;
	base = event_base_new();
	snprintf(root, sizeof(root), "/tmp/lookback-api-XXXXXX");
	return !mkdtemp(root) || chdir(root) || close(creat(LARGE_FILE, 0600)) ||
	       truncate(LARGE_FILE, LARGE_SIZE) ||
	       store_open(".", STORE_OWNED, &(struct store_limits){0}, &store, NULL) ||
	       api_new(base, "socket", store, &recorder, &api, NULL);
}

static int tear_down(void **state UNUSED)
{
	api_free(TAKE_PTR(api));
	store_free(store);
	event_base_free(base);
	return unlink(LARGE_FILE) || rmdir(root);
}

static int send_request(const char *text)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(write_all(fd, text, strlen(text)), 0);
	return fd;
}

/* Runs the loop until the server hangs up. Returns the HTTP status, or 0 for none. */
static long read_answer(int fd, size_t *body_size)
{
	CLEANUP(buffer_done) struct buffer answer = {0};
	static char part[65536];
	ssize_t size;

	while ((size = recv(fd, part, sizeof(part), MSG_DONTWAIT)) > 0 || (size < 0 && errno == EAGAIN)) {
		if (size > 0)
			buffer_append(&answer, part, size);
		else
			event_base_loop(base, EVLOOP_ONCE);
	}
	close(fd);
	if (!answer.size || buffer_append(&answer, "", 1) < 0)
		return 0;
	if (body_size)
		*body_size =
			answer.size - 1 - (strstr((char *)answer.data, "\r\n\r\n") + 4 - (char *)answer.data);
	return strtol((char *)answer.data + strlen("HTTP/1.1"), NULL, 10);
}

static int wait_for_snapshot(void)
{
	int fd = send_request(SNAPSHOT);

	for (size_t before = owed_count; owed_count == before;)
		event_base_loop(base, EVLOOP_ONCE);
	return fd;
}

TEST(clients_may_leave_before_their_snapshot)
{
	for (int i = 0; i < MANY; i++) {
		close(wait_for_snapshot());
		assert_int_equal(read_answer(send_request(STATUS), NULL), 200);
		api_answer(owed[--owed_count], &finished);
	}
}

TEST(clients_may_leave_before_or_during_a_file)
{
	size_t size = 0;
	char byte;

	for (int i = 0; i < MANY; i++) {
		int fd = send_request(FETCH);

		while (i % 2 && recv(fd, &byte, 1, MSG_DONTWAIT) < 0)
			event_base_loop(base, EVLOOP_ONCE);
		close(fd);
	}
	assert_int_equal(read_answer(send_request(FETCH), &size), 200);
	assert_int_equal(size, LARGE_SIZE);
}

TEST(a_stuck_snapshot_does_not_shut_out_status)
{
	for (int i = 0; i < WAITING_MAX; i++)
		close(wait_for_snapshot());
	assert_int_equal(read_answer(send_request(SNAPSHOT), NULL), 429);
	assert_int_equal(read_answer(send_request(STATUS), NULL), 200);
}

TEST(clients_over_the_limit_wait_their_turn)
{
	int fds[MANY];

	for (int i = 0; i < MANY; i++)
		fds[i] = send_request(STATUS);
	for (int i = 0; i < MANY; i++)
		assert_int_equal(read_answer(fds[i], NULL), 200);
}

TEST(an_endless_chunk_header_ends_the_connection)
{
	static char digits[80000];
	int fd = send_request("POST /v1/snapshots HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");

	memset(digits, '0', sizeof(digits));
	assert_int_equal(write_all(fd, digits, sizeof(digits)), 0);
	assert_int_equal(read_answer(fd, NULL), 0);
	assert_int_equal(owed_count, 0);
}

TEST(stopping_answers_everyone)
{
	CLEANUP(closep) int fetching = send_request(FETCH);
	int answered = wait_for_snapshot(), failed = wait_for_snapshot(), unanswered = wait_for_snapshot();

	api_answer(owed[0], &finished);
	api_fail(owed[1], -ENOSPC, "full");
	api_free(TAKE_PTR(api));
	assert_int_equal(read_answer(answered, NULL), 200);
	assert_int_equal(read_answer(failed, NULL), 507);
	assert_int_equal(read_answer(unanswered, NULL), 503);
	assert_int_equal(access("socket", F_OK), -1);
}

#define API_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		API_TEST(clients_may_leave_before_their_snapshot),
		API_TEST(clients_may_leave_before_or_during_a_file),
		API_TEST(a_stuck_snapshot_does_not_shut_out_status),
		API_TEST(clients_over_the_limit_wait_their_turn),
		API_TEST(an_endless_chunk_header_ends_the_connection),
		API_TEST(stopping_answers_everyone),
	};

	signal(SIGPIPE, SIG_IGN);
	alarm(WATCHDOG_SECONDS);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
