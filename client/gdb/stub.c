/* gdb's remote protocol, for a target that can only be read, and that moves both ways. */
#include <inttypes.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "client/gdb/session.h"
#include "common/base/text.h"

enum { PACKET_MAX = 16384, NO_TID = 1 << 30 };

struct stub {
	struct gdb_session *session;
	struct player *player;
	int connection;
	bool acknowledges;
	size_t read_thread, moved_thread; /* the latter is SIZE_MAX for all */
	size_t threads_listed;
	char reply[PACKET_MAX];
};

static int send_packet(const struct stub *stub, const char *text)
{
	char packet[PACKET_MAX + 8];
	uint8_t sum = 0;

	for (const char *at = text; *at; at++)
		sum += (uint8_t)*at;

	size_t length = (size_t)snprintf(packet, sizeof(packet), "%s$%s#%02x", stub->acknowledges ? "+" : "",
					 text, sum);

	return send(stub->connection, packet, length, MSG_NOSIGNAL) == (ssize_t)length ? 0 : negative_errno();
}

static PRINTF_LIKE(2, 3) const char *reply(struct stub *stub, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(stub->reply, sizeof(stub->reply), format, arguments);
	va_end(arguments);
	return stub->reply;
}

static const char *reply_in_hex(struct stub *stub, const char *lead, const char *text)
{
	text_hex(stpcpy(stub->reply, lead), (const uint8_t *)text, MIN(strlen(text), (size_t)PACKET_MAX / 4));
	return stub->reply;
}

/* Idle tasks and unknown ones have no id of their own. */
static uint32_t id_of(const struct stub *stub, size_t thread)
{
	int32_t tid = stub->player->tape->threads[thread].name.task.tid;

	return tid > 0 ? (uint32_t)tid : NO_TID + (uint32_t)thread;
}

static size_t find_thread(const struct stub *stub, const char *id)
{
	for (size_t i = 0; i < stub->player->tape->thread_count; i++)
		if (id_of(stub, i) == strtoull(id, NULL, 16))
			return i;
	return SIZE_MAX;
}

static const char *time_text(const struct stub *stub, const struct tape_run *run, char out[static 32])
{
	return run->time ? text_duration(out, recording_time(stub->session->reading->recording, run->time))
			 : "?";
}

static const char *describe_thread(struct stub *stub, const char *id)
{
	size_t thread = find_thread(stub, id);
	char text[512], time[32];

	if (thread == SIZE_MAX)
		return "E01";

	const struct player *player = stub->player;
	const struct tape_run *run = player_run(player, thread);
	uint64_t now = player_run(player, player->thread)->time;
	const char *when = thread == player->thread || run->time == now                 ? "at"
			   : run->time < now                                            ? "last seen at"
			   : run->follows_gap || player_is_at_end(player, thread, true) ? "not seen until"
											: "goes on at";

	snprintf(text, sizeof(text), "%s, %s %s on cpu%d", player->tape->threads[thread].name.text, when,
		 time_text(stub, run, time), run->cpu);
	return reply_in_hex(stub, "", text);
}

static const char *list_threads(struct stub *stub)
{
	char *at = stub->reply;

	for (; stub->threads_listed < stub->player->tape->thread_count && at < stub->reply + PACKET_MAX / 2;
	     stub->threads_listed++)
		at += sprintf(at, "%c%" PRIx32, at == stub->reply ? 'm' : ',',
			      id_of(stub, stub->threads_listed));
	return at == stub->reply ? "l" : stub->reply;
}

static const char *stop_reply(struct stub *stub, const char *why)
{
	stub->read_thread = stub->player->thread;
	return reply(stub, "T05thread:%" PRIx32 ";%s", id_of(stub, stub->player->thread), why);
}

static void tell_of_gaps(struct stub *stub)
{
	const struct player *player = stub->player;
	char text[512], from[32], until[32];

	if (player->gap)
		snprintf(
			text, sizeof(text),
			"The trace has a gap here (%s), from %s to %s. Give the command again to cross it.\n",
			player->gap->gap_cause ? gap_cause_name(player->gap->gap_cause)
					       : "this thread ran untraced",
			time_text(stub, player->gap - 1, from), time_text(stub, player->gap, until));
	else
		snprintf(text, sizeof(text), "Crossed %zu gap%s in the trace, where anything may have run.\n",
			 player->gaps_passed, plural(player->gaps_passed));
	if (player->gap || player->gaps_passed)
		send_packet(stub, reply_in_hex(stub, "O", text));
}

static const char *move(struct stub *stub, bool steps, bool backwards)
{
	size_t thread = stub->moved_thread;
	enum player_stop stop =
		steps ? player_step(stub->player, thread == SIZE_MAX ? stub->read_thread : thread, backwards)
		      : player_continue(stub->player, thread, backwards);

	tell_of_gaps(stub);
	if (stop == STOP_GAP || stop == STOP_END)
		return stop_reply(stub, backwards ? "replaylog:begin;" : "replaylog:end;");
	return stop_reply(stub, stop == STOP_BREAKPOINT ? "swbreak:;" : "");
}

static size_t read_bytes(const struct stub *stub, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct gdb_session *session = stub->session;
	struct reader *reader = session->reading->reader;
	uint64_t time = player_run(stub->player, stub->read_thread)->time;
	const struct code_region *code =
		symbolizer_code(reader->symbolizer, session->options.pid, address, time);
	size_t count = session->core && gdb_is_at_crash(session, stub->read_thread)
			       ? core_file_read(session->core, address, bytes, size)
			       : 0;

	if (count || address - (PRETENDED_STACK - GIB) < 2 * GIB || !code->object ||
	    (!session->options.user && !is_kernel_address(reader->recording, address)))
		return count;

	int r = code_read(reader->recording, code, address, time, bytes, MIN(size, (size_t)CODE_READ_MAX),
			  NULL);

	return r > 0 ? (size_t)r : 0;
}

static const char *read_memory(struct stub *stub, const char *arguments)
{
	uint8_t bytes[PACKET_MAX / 4];
	char *rest;
	uint64_t address = strtoull(arguments, &rest, 16);
	size_t wanted = *rest ? MIN(strtoull(rest + 1, NULL, 16), sizeof(bytes)) : 0, size = 0;

	for (size_t count;
	     size < wanted && (count = read_bytes(stub, address + size, bytes + size, wanted - size));)
		size += count;
	return size ? text_hex(stub->reply, bytes, size) : "E01";
}

static const char *read_description(struct stub *stub, const char *arguments)
{
	CLEANUP(freep) char *text = gdb_registers_describe(stub->session);
	char *rest;
	size_t offset = strtoull(arguments, &rest, 16);
	size_t size = *rest ? MIN(strtoull(rest + 1, NULL, 16), (size_t)PACKET_MAX - 2) : 0;

	if (!text)
		return "E01";
	offset = MIN(offset, strlen(text));
	return reply(stub, "%c%.*s", strlen(text + offset) > size ? 'm' : 'l', (int)size, text + offset);
}

static const char *answer_query(struct stub *stub, const char *packet)
{
	const char *rest;

	if (startswith(packet, "qSupported"))
		return reply(stub,
			     "PacketSize=%x;qXfer:features:read+;QStartNoAckMode+;ReverseStep+;"
			     "ReverseContinue+;swbreak+",
			     PACKET_MAX - 16);
	if ((rest = startswith(packet, "qXfer:features:read:target.xml:")))
		return read_description(stub, rest);
	if ((rest = startswith(packet, "qThreadExtraInfo,")))
		return describe_thread(stub, rest);
	if (streq(packet, "qfThreadInfo"))
		stub->threads_listed = 0;
	if (streq(packet, "qfThreadInfo") || streq(packet, "qsThreadInfo"))
		return list_threads(stub);
	if (streq(packet, "qC"))
		return reply(stub, "QC%" PRIx32, id_of(stub, stub->player->thread));
	if ((rest = startswith(packet, "QLookbackPass:"))) {
		stub->player->passes_gaps = streq(rest, "gaps");
		stub->player->passes_thunks = streq(rest, "thunks");
	}
	return rest || streq(packet, "QStartNoAckMode") ? "OK" : startswith(packet, "qAttached") ? "1" : "";
}

static const char *choose_thread(struct stub *stub, const char *packet)
{
	size_t thread = find_thread(stub, packet + 2);

	if (packet[1] == 'c')
		stub->moved_thread = thread;
	else if (thread != SIZE_MAX)
		stub->read_thread = thread;
	return "OK";
}

static const char *change_breakpoint(struct stub *stub, const char *packet)
{
	if ((packet[1] != '0' && packet[1] != '1') || packet[2] != ',')
		return "";

	uint64_t address = strtoull(packet + 3, NULL, 16);

	player_remove_breakpoint(stub->player, address);
	return packet[0] == 'z' || player_add_breakpoint(stub->player, address) >= 0 ? "OK" : "E01";
}

static const char *answer(struct stub *stub, const char *packet)
{
	switch (packet[0]) {
	case 'q':
	case 'Q':
		return answer_query(stub, packet);
	case '?':
		return stop_reply(stub, "");
	case 'H':
		return packet[1] ? choose_thread(stub, packet) : "E01";
	case 'T':
		return find_thread(stub, packet + 1) == SIZE_MAX ? "E01" : "OK";
	case 'g':
		*gdb_registers_put(stub->session, stub->read_thread, stub->reply) = '\0';
		return stub->reply;
	case 'm':
		return read_memory(stub, packet + 1);
	case 'z':
	case 'Z':
		return change_breakpoint(stub, packet);
	case 'b':
		return move(stub, packet[1] == 's', true);
	case 's':
	case 'c':
		return move(stub, packet[0] == 's', false);
	case 'G':
	case 'M':
	case 'P':
		return "E01"; /* the past cannot be changed */
	case 'D':
		return "OK";
	default:
		return "";
	}
}

/* A socket loses nothing, so neither checksums nor acknowledgements are looked at. */
static bool receive_packet(FILE *in, char packet[static PACKET_MAX])
{
	size_t length = 0;
	int byte;

	while ((byte = getc_unlocked(in)) != '$')
		if (byte == EOF)
			return false;
	while ((byte = getc_unlocked(in)) != '#' && byte != EOF)
		if (length < PACKET_MAX - 1)
			packet[length++] = (char)byte;
	packet[length] = '\0';
	return fread((char[2]){0}, 2, 1, in) == 1;
}

int gdb_serve(struct gdb_session *session, int connection)
{
	struct stub stub = {session, &session->player,       connection,
			    true,    session->player.thread, .moved_thread = SIZE_MAX};
	CLEANUP(fclosep) FILE *in = fdopen(connection, "r");
	char packet[PACKET_MAX];

	if (!in) {
		close(connection);
		return -ENOMEM;
	}
	while (receive_packet(in, packet) && !streq(packet, "k") &&
	       send_packet(&stub, answer(&stub, packet)) >= 0)
		stub.acknowledges &= !streq(packet, "QStartNoAckMode");
	return 0;
}
