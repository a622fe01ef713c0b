/* The listings of `lookback dump`, and the pieces of a line that they share. */
#pragma once

#include "client/commands/reading.h"
#include "client/tty/output.h"

/* Both return 0 or a negative errno. */
int dump_flow(struct reading *reading);
int dump_samples(struct reading *reading);

/* "[001] -0.000780000 " */
static inline char *put_stamp(char *at, const struct reading *reading, int cpu, uint64_t time)
{
	at = put_text(at, "[");
	at = put_text(cpu >= 0 && cpu < 1000 ? put_thousandths(at, (uint64_t)cpu) : put_decimal(at, cpu, 3),
		      "] ");
	at = time ? put_seconds(at, recording_time(reading->recording, time)) : put_text(at, "?");
	return put_text(at, " ");
}

/* "memset+0x1f" */
static inline char *put_place(char *at, const struct place *place)
{
	at = put_bytes(at, place->label->text, place->label->length);
	return place->mapping ? put_hex(put_text(at, "+0x"), place->offset) : at;
}
