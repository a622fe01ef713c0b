/* Builds recordings of Intel PT for tests, with libipt's encoder, and decodes them. */
#pragma once

#include <stdint.h>

#ifdef HAVE_LIBIPT
#include <intel-pt.h>
#else
/* Enough for tests to compile; fixture_init() then skips them. */
enum pt_packet_type {
	ppt_fup,
	ppt_ovf,
	ppt_pip,
	ppt_psb,
	ppt_psbend,
	ppt_tma,
	ppt_tsc,
	ppt_tip,
	ppt_tip_pgd,
	ppt_tip_pge
};
enum pt_exec_mode { ptem_64bit };
struct pt_packet {
	enum pt_packet_type type;
	struct {
		struct {
			int cr3, nr;
		} pip;
		struct {
			uint64_t tsc;
		} tsc;
		struct {
			uint16_t ctc, fc;
		} tma;
	} payload;
};
#endif

#include "tests/unit/journal-builder.h"

#include "lib/trace/flow.h"

enum { TRACE_ROOM = 1 << 20, TSC_PER_CTC = 100, MTC_PERIOD = 3, NONTURBO_RATIO = 24, FIXTURE_IMAGES = 8 };

struct fixture {
	struct manifest manifest; /* tests adjust it; its strings and CPUs are left NULL */
	bool unfrozen;
	uint64_t frozen_at;
	enum flow_decoder decoder; /* of decode_fixture() */
	struct buffer journal;
	struct buffer images[FIXTURE_IMAGES];
	size_t image_count;
	const struct task_switch *switches;
	size_t switch_count;
	const struct perf_sample *samples;
	size_t sample_count;
	const struct task_switch *elsewhere; /* if set: the one switch of a second CPU, which has no trace */
	const struct fixture *twin; /* or: the trace and the switches of a second CPU, in the same code */
	size_t idle_cpus;           /* further ones, of which nothing is known */

	uint8_t *trace;
	size_t size;
	struct pt_encoder *encoder;
	uint64_t last_ip;
	unsigned withheld;    /* about this percentage of the code that is mapped is left out, by the seed */
	bool withholds_names; /* that is whole functions of 16 bytes, and their symbols too */
	uint64_t *seed;       /* if set, IPs are compressed in any way that is right */
};

struct decoded {
	struct recording *recording;
	struct flow_event *events;
	size_t count, capacity;
	struct flow_totals totals;
};

/* A Skylake server whose TSC counts nanoseconds, and where every address is the kernel's. */
void fixture_init(struct fixture *fixture);
void fixture_done(struct fixture *fixture);
/* `symbol`, if given, names the first byte; each further word of it names the next 16th. */
struct journal_map *fixture_map(struct fixture *fixture, uint64_t time, int32_t pid, uint64_t address,
				const void *code, size_t size, const char *symbol);

void put_packet(struct fixture *fixture, struct pt_packet packet);
void put_ip(struct fixture *fixture, enum pt_packet_type type, uint64_t ip);
/* Of 'T' and 'N', oldest first. */
void put_tnt(struct fixture *fixture, const char *outcomes);
void put_tsc(struct fixture *fixture, uint64_t tsc);
void put_mode(struct fixture *fixture, enum pt_exec_mode mode);
/* A whole PSB+; ip is 0 while nothing is traced. */
void put_sync(struct fixture *fixture, uint64_t tsc, uint64_t ip);
/* Tracing is switched off before the instruction at ip. */
void put_stop(struct fixture *fixture, uint64_t ip);

#define PUT(fixture, packet_type, ...)                                                                       \
	put_packet(fixture, (struct pt_packet){.type = (packet_type), .payload = {__VA_ARGS__}})

struct decoded decode_bytes(const struct fixture *fixture, const uint8_t *trace, size_t size,
			    struct flow_options options);
struct decoded decode_fixture(const struct fixture *fixture);
void decoded_done(struct decoded *decoded);
size_t count_gaps(const struct decoded *decoded, enum gap_cause cause);

/* Asserts the events, written as in "task:7 begin:1000 1000>1020 1020>0 end gap:overflow". */
void assert_flow(const struct fixture *fixture, const char *expected);
