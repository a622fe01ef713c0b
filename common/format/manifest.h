/* manifest.json: all that a decoder must know about a snapshot and the machine that it came from. */
#pragma once

#include <jansson.h>

#include "common/base/error.h"
#include "common/format/holes.h"
#include "common/format/perf-record.h"

enum { FORMAT_VERSION = 2 };

#define MANIFEST_SIZE_MAX (16 * MIB)
#define MANIFEST_MEMBER "manifest.json"
#define JOURNAL_MEMBER "journal"
#define CODE_MEMBER_PREFIX "code/"

enum trace_format { TRACE_NONE, TRACE_INTEL_PT, TRACE_CORESIGHT };

enum stream_kind {
	STREAM_TRACE,    /* cpuN/trace: AUX bytes, oldest first */
	STREAM_EVENTS,   /* cpuN/events: the trace event's own records (AUX, ITRACE_START) */
	STREAM_SAMPLES,  /* cpuN/samples */
	STREAM_SWITCHES, /* cpuN/switches */
	STREAM_WAITS,    /* cpuN/waits: samples that were taken as a task left the CPU */
	STREAM_KINDS,
};

static inline bool stream_has_samples(enum stream_kind kind)
{
	return kind == STREAM_SAMPLES || kind == STREAM_WAITS;
}

/* For all kinds but the names. */
static inline enum stream_kind stream_of_knowledge(enum knowledge kind)
{
	return kind == KNOWLEDGE_TRACE ? STREAM_TRACE : STREAM_SAMPLES + (kind - KNOWLEDGE_SAMPLES);
}

struct stream_info {
	bool present;
	bool wrapped; /* older data was overwritten or left out */
	uint64_t size;
	/* It has every record of this time, but for the holes. 0 where only the records tell. */
	uint64_t from, until;
	enum hole_cause before; /* why it has no older ones */
};

struct cpu_info {
	int cpu;
	/* It did not stop, so its trace is the ring as it lay in memory, with an unknown end. */
	bool unfrozen;
	uint64_t started_at, frozen_at, resumed_at; /* 0 if not known */
	uint64_t kvm_from, kvm_until;               /* KVM had the trace off for some of this time; else 0 */
	uint64_t trace_head; /* CoreSight: the AUX offset at which its trace stream ends */
	/* Cycles in a second for which tasks ran, or 0. A reader works it out, and a trimmed file keeps it.
	 */
	uint64_t cycle_rate;
	struct stream_info streams[STREAM_KINDS];
};

/* ns = zero + (tsc * mult >> shift), modulo 2^64, with a 128-bit product. mult is 0 if not known. */
struct tsc_conversion {
	uint64_t zero;
	uint32_t mult;
	uint16_t shift;
	uint64_t reference; /* a full TSC value near the trace, whose packets hold only 56 bits */
};

static inline uint64_t tsc_to_time(const struct tsc_conversion *c, uint64_t tsc)
{
	return c->zero + (uint64_t)((unsigned __int128)tsc * c->mult >> (c->shift & 63));
}

/* The perf clock stood still for so long, shortly before this time. */
struct suspend {
	uint64_t time, duration;
};

enum { SUSPENDS_MAX = 8 };

/* By how much more than on the perf clock an instant lies in the past. */
static inline uint64_t suspended_since(const struct suspend *list, size_t count, uint64_t time)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++)
		total = saturating_add(total, time < list[i].time ? list[i].duration : 0);
	return total;
}

struct pt_info {
	uint16_t family;
	uint8_t model, stepping;
	uint64_t config; /* of the event, as it was opened */
	bool tsc, mtc, cyc, return_compression;
	uint8_t mtc_period;
	uint32_t tsc_ctc_numerator, tsc_ctc_denominator; /* CPUID 0x15: EBX and EAX */
	uint8_t nonturbo_ratio;
	/* Address filters, if any: only these were traced. The end is excluded. */
	struct pt_range {
		uint64_t start, end;
	} ranges[4];
	size_t range_count;
};

/* Bits of TRCCONFIGR. */
enum {
	TRCCONFIGR_CID = 1 << 6,
	TRCCONFIGR_VMID = 1 << 7,
	TRCCONFIGR_TS = 1 << 11,
	TRCCONFIGR_VMIDOPT = 1 << 15,
};

/* One CPU's CoreSight trace unit, with the registers that a decoder needs. */
struct trace_unit {
	int cpu;
	bool ete;             /* else it is an ETMv4 */
	bool counts_cpu_time; /* its timestamps are the counter that `tsc` converts */
	uint8_t trace_id;
	uint32_t sink; /* trace ids are unique among the units with the same value here */
	uint32_t trcconfigr, trcidr0, trcidr1, trcidr2, trcidr8, trcauthstatus, trcdevarch;
};

/* Applies the payload of a PERF_RECORD_AUX_OUTPUT_HW_ID. */
static inline void trace_unit_take_hw_id(struct trace_unit *unit, uint64_t hw_id)
{
	unit->trace_id = (uint8_t)hw_id;
	unit->sink = hw_id >> 56 & 15 ? (uint32_t)(hw_id >> 8) : 0;
}

enum { CAUSE_CHAIN_MAX = 130 };
/* rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15 and rip; or x0 to x30, sp and pc. */
enum { X86_REGISTERS = 17, ARM64_REGISTERS = 33 };

/* The word of the kernel's pt_regs, and of a core dump's registers, that has it. arm64 has them in order. */
static inline size_t x86_saved_register_place(size_t index)
{
	static const uint8_t places[X86_REGISTERS] = {10, 11, 12, 5, 19, 4, 13, 14, 9,
						      8,  7,  6,  3, 2,  1, 0,  16};

	return places[index];
}

/* Where an automatic trigger's event happened. All zeros unless a task is known. */
struct trigger_cause {
	bool has_task;
	int pid, tid, cpu;
	uint64_t since;                  /* the start of a slow call; else 0 */
	uint64_t chain[CAUSE_CHAIN_MAX]; /* as in a sample */
	size_t chain_count;
	uint64_t link; /* likewise, the link register of arm64; else 0 */

	/* Only of a process's crash. */
	bool has_address;
	uint64_t address; /* that could not be accessed */
	uint64_t registers[ARM64_REGISTERS];
	size_t register_count;
};

/* As the recorder found it at the event. The ids are 0 if not known. */
struct named_task {
	int pid, tid;
	char *comm, *cgroup, *unit;
};

static inline bool task_is_named(const struct named_task *task)
{
	return task->tid || task->comm || task->unit;
}

/* Strings are malloc()ed, and may be NULL. Times are on the perf clock unless they say otherwise. */
struct manifest {
	int version;  /* of the format that it was read in; 0 if it is of no snapshot */
	char *writer; /* "lookbackd 1.0.0" */
	char *host, *kernel_release, *architecture, *boot_id;
	uint64_t kernel_start; /* addresses from here up are the kernel's */

	struct {
		char *kind;   /* "signal", "request", "exit"... */
		char *reason; /* the word in the file's name */
		char *detail; /* "SIGUSR2 from sh/124" */
		uint64_t time;
		uint64_t wall_time; /* the same instant, in ns since the epoch */
		char *name;         /* of an automatic trigger */
		char *log;          /* the kernel's lines, from the one that matched */
	} trigger;
	struct trigger_cause cause;

	/* Whom the incident befell, and who sent it the signal. All zeros if nobody is known. */
	struct {
		struct named_task task;
		int signal, exit_status;
		char *result; /* systemd's word for why its service failed */
	} victim;
	struct {
		struct named_task task;
		bool is_kernel;
	} sender;

	struct {
		char *source;  /* "intel_pt", or "sampling" where there is no hardware trace */
		char *why;     /* why there is none */
		char *scope;   /* the command or cgroup that alone was recorded; NULL for the whole machine */
		char *filter;  /* address filters */
		char *sampler; /* "cycles", "cpu-clock"; the event that a sample's period counts */
		uint32_t sample_frequency;
		uint32_t wait_frequency; /* the most stacks of waits a second on a CPU; 0 for none */
		bool fixed_period;       /* sample_frequency is that of a CPU at its full speed */
		bool guests_left_out;    /* virtual machines have run, and no sample falls in them */
		bool precise;            /* the samples of some CPU have the event's own address */
		bool kernel, user;       /* what was recorded */
		bool isolated_left_out;  /* only a change of affinity takes a task to those */
		bool cpus_left_out;      /* tasks could run on CPUs that are not in the file */
		bool pid_namespace;      /* the id 0 is that of idle, and of every task outside it */
		int32_t pid;             /* the recorder's own */
	} recorder;

	/* All zeros unless the file was recovered from a crash dump. */
	struct {
		char *message; /* the kernel's */
		bool cpu_known;
		int cpu;
	} crash;

	/* What `lookback trim` left out. All zeros in a file that is not trimmed. */
	struct {
		bool code, cpus, tasks;
		uint64_t from, until; /* the time that was chosen; 0 for an open end */
	} trimmed;

	enum trace_format trace_format;
	struct pt_info pt;
	struct trace_unit *units;
	size_t unit_count;
	struct tsc_conversion tsc;
	struct suspend suspends[SUSPENDS_MAX];
	size_t suspend_count;
	struct perf_layout layouts[STREAM_KINDS]; /* unused for STREAM_TRACE */

	struct cpu_info *cpus; /* in ascending order */
	size_t cpu_count;
	struct recorded_hole *holes; /* those that the records do not show */
	size_t hole_count, hole_capacity;
	char **warnings; /* what the recorder knew to be missing, for people */
	size_t warning_count;
};

const char *trace_format_name(enum trace_format format);
bool manifest_is_of_crash(const struct manifest *manifest);
/* On which the kernel crashed, or the trigger's event happened; -1 if that is not known. */
int manifest_event_cpu(const struct manifest *manifest);
/* The same, but only for an event that the kernel itself reports, such as a panic, an oops or a WARN. */
int manifest_reporting_cpu(const struct manifest *manifest);

/* And knows the task. */
bool manifest_is_of_process_crash(const struct manifest *manifest);

/* The cause, as if it had been sampled. It points into the manifest. */
struct perf_sample manifest_cause_sample(const struct manifest *manifest);

/* Writes "cpu3/samples" and returns out. */
const char *stream_member(char out[static 32], int cpu, enum stream_kind kind);

/* Returns 0 or -ENOMEM. */
int manifest_add_hole(struct manifest *manifest, struct recorded_hole hole);
int manifest_warn(struct manifest *manifest, const char *format, ...) PRINTF_LIKE(2, 3);
/* 64-bit values that may pass 2^53 are written as strings, so that every JSON reader keeps them. */
json_t *manifest_to_json(const struct manifest *manifest);
/* -EPROTONOSUPPORT, with both versions in the error, for a newer format. */
int manifest_parse(const char *text, size_t size, struct manifest *manifest, struct error *error);
/* And the sender. */
void manifest_drop_victim(struct manifest *manifest);
void manifest_done(struct manifest *manifest);
