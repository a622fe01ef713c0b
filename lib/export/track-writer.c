#include "lib/export/track-writer.h"

#include "common/base/text.h"
#include "lib/export/protobuf.h"

/* The numbers of fields and values in Perfetto's schema, by message. */
enum { TRACE_PACKET = 1 };
enum {
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,
};
enum { SEQUENCE_STARTS = 1, SEQUENCE_NEEDS_STATE = 2 };
enum { INTERNED_CATEGORY = 1, INTERNED_NAME = 2 };
enum { ENTRY_ID = 1, ENTRY_TEXT = 2 };
enum {
	TRACK_UUID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	TRACK_ORDERING = 11,
	TRACK_RANK = 12,
};
enum { ORDERING_EXPLICIT = 3 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { EVENT_CATEGORY = 3, EVENT_NOTE = 4, EVENT_TYPE = 9, EVENT_NAME = 10, EVENT_TRACK = 11 };
enum { NOTE_FLAG = 2, NOTE_NUMBER = 3, NOTE_TEXT = 6, NOTE_KEY = 10 };

enum { PACKET_MAX = (TRACK_NOTES_MAX + 2) * (TRACK_TEXT_MAX + 128) };

static const char *const categories[NAME_KINDS] = {
	[NAME_USER] = "user",   [NAME_KERNEL] = "kernel", [NAME_INTERRUPT] = "interrupt",
	[NAME_THREAD] = "task", [NAME_NOTE] = "lookback",
};

static uint8_t *put_text(uint8_t *at, unsigned field, const char *text)
{
	char cut[TRACK_TEXT_MAX + 1];

	return proto_text(at, field, text_escaped(cut, sizeof(cut), text));
}

static uint8_t *put_entry(uint8_t *at, unsigned field, uint64_t id, const char *text)
{
	uint8_t *entry = proto_open(at, field);

	return proto_close(entry, put_text(proto_number(entry, ENTRY_ID, id), ENTRY_TEXT, text));
}

static void finish_packet(struct track_writer *writer, uint8_t *room, uint8_t *packet, uint8_t *at)
{
	size_t size = proto_close(packet, proto_number(at, PACKET_SEQUENCE, 1)) - room;

	if (!writer->failure && fwrite_unlocked(room, 1, size, writer->out) < size)
		writer->failure = negative_errno();
}

void track_writer_start(struct track_writer *writer, FILE *out)
{
	uint8_t room[PACKET_MAX], *packet = proto_open(room, TRACE_PACKET);
	uint8_t *interned = proto_open(proto_number(packet, PACKET_FLAGS, SEQUENCE_STARTS), PACKET_INTERNED);
	uint8_t *at = interned;

	*writer = (struct track_writer){.out = out};
	for (enum name_kind kind = 0; kind < NAME_KINDS; kind++)
		at = put_entry(at, INTERNED_CATEGORY, kind + 1, categories[kind]);
	finish_packet(writer, room, packet, proto_close(interned, at));
}

static uint64_t describe(struct track_writer *writer, uint64_t uuid, const uint8_t *fields,
			 const uint8_t *end)
{
	uint8_t room[PACKET_MAX], *packet = proto_open(room, TRACE_PACKET);
	uint8_t *track = proto_open(packet, PACKET_TRACK);

	if (!uuid)
		uuid = ++writer->tracks;
	finish_packet(
		writer, room, packet,
		proto_close(track, mempcpy(proto_number(track, TRACK_UUID, uuid), fields, end - fields)));
	return uuid;
}

uint64_t track_add(struct track_writer *writer, uint64_t parent, unsigned rank, const char *name)
{
	uint8_t fields[2 * TRACK_TEXT_MAX], *at = put_text(fields, TRACK_NAME, name);

	if (parent)
		at = proto_number(proto_number(at, TRACK_PARENT, parent), TRACK_RANK, rank);
	else
		at = proto_number(at, TRACK_ORDERING, ORDERING_EXPLICIT);
	return describe(writer, 0, fields, at);
}

uint64_t track_add_process(struct track_writer *writer, int32_t pid, const char *name)
{
	uint8_t fields[2 * TRACK_TEXT_MAX], *process = proto_open(fields, TRACK_PROCESS);
	uint8_t *at = put_text(proto_number(process, PROCESS_PID, pid), PROCESS_NAME, name);

	return describe(writer, 0, fields, proto_close(process, at));
}

uint64_t track_name_thread(struct track_writer *writer, uint64_t track, struct task_id task, const char *name)
{
	uint8_t fields[2 * TRACK_TEXT_MAX], *thread = proto_open(fields, TRACK_THREAD);
	uint8_t *at = proto_number(proto_number(thread, THREAD_PID, task.pid), THREAD_TID, task.tid);

	return describe(writer, track, fields, proto_close(thread, put_text(at, THREAD_NAME, name)));
}

static uint8_t *put_note(uint8_t *at, const struct track_note *note)
{
	uint8_t *body = proto_open(at, EVENT_NOTE);

	at = proto_text(body, NOTE_KEY, note->key);
	if (note->text)
		at = put_text(at, NOTE_TEXT, note->text);
	else if (note->number)
		at = proto_number(at, NOTE_NUMBER, note->number);
	else
		at = proto_number(at, NOTE_FLAG, true);
	return proto_close(body, at);
}

void track_write(struct track_writer *writer, const struct track_event *event)
{
	uint8_t room[PACKET_MAX], *packet = proto_open(room, TRACE_PACKET);
	uint8_t *at = proto_number(packet, PACKET_TIMESTAMP, event->time);
	struct name *name = event->name;

	if (!name && event->type != SLICE_END && !writer->failure)
		writer->failure = -ENOMEM;
	if (name && !name->announced) {
		uint8_t *interned = proto_open(at, PACKET_INTERNED);

		at = proto_close(interned, put_entry(interned, INTERNED_NAME, name->id, name->text));
		name->announced = true;
	}

	uint8_t *body = proto_open(proto_number(at, PACKET_FLAGS, SEQUENCE_NEEDS_STATE), PACKET_EVENT);

	at = proto_number(proto_number(body, EVENT_TYPE, event->type), EVENT_TRACK, event->track);
	if (name)
		at = proto_number(proto_number(at, EVENT_NAME, name->id), EVENT_CATEGORY, name->kind + 1);
	for (size_t i = 0; i < MIN(event->note_count, (size_t)TRACK_NOTES_MAX); i++)
		at = put_note(at, &event->notes[i]);
	finish_packet(writer, room, packet, proto_close(body, at));
}
