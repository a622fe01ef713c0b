/*
 * The journal: what happened to tasks and code, as a run of records that are only roughly in time order.
 * Times are on the perf clock. Records are multiples of 8 bytes; readers skip types they do not know.
 */
#pragma once

#include "common/base/util.h"

/* The owner of the kernel's address space. */
enum { KERNEL_PID = -1, COMM_SIZE = 16, DIGEST_SIZE = 32, JOURNAL_RECORD_MAX = 256 * 1024 };

enum journal_type {
	JOURNAL_HORIZON =
		1,       /* journal_horizon, or a bare header if nothing at all is known before its time */
	JOURNAL_PROCESS, /* journal_task: the address space starts empty; a scan's maps follow at this time */
	JOURNAL_FORK,    /* journal_task: inherits the parent's name and, if a new process, its maps */
	JOURNAL_EXEC,    /* journal_task: a new name, and an empty address space */
	JOURNAL_COMM,    /* journal_task: a new name */
	JOURNAL_EXIT,    /* journal_task */
	JOURNAL_MAP,     /* journal_map: replaces whatever was there */
	JOURNAL_UNMAP,   /* journal_map: only pid, start and size count */
	JOURNAL_CODE,    /* journal_code: the last one for an id holds */
	JOURNAL_POKE,    /* journal_poke */
	JOURNAL_LOST,    /* journal_span: records of this span may be missing; a rescan ended it */
	JOURNAL_PAUSE,   /* journal_span: the CPU's hardware trace was off */
	JOURNAL_MODULE,  /* journal_module: dates a module whose map may never follow, as in a crash */
	JOURNAL_CGROUP,  /* journal_cgroup: holds at all times, since cgroup v2 neither renames nor reuses ids
			  */
	JOURNAL_MEMBERSHIP, /* journal_membership */
	JOURNAL_TEMPLATE,   /* journal_map: a member of bundles, whose pid is its id */
	JOURNAL_BUNDLE,     /* journal_bundle */
	JOURNAL_PLACEMENT,  /* journal_placement */
	JOURNAL_THINNED, /* journal_omission: of the address space's past, only what held at this time is left
			  */
	JOURNAL_SHED,    /* journal_omission: the address space and its forks lack maps or threads */
};

struct journal_header {
	uint32_t type, size;
	uint64_t time;
};

/* Before its time, only what still held then is known; and before lasting_from, nothing. */
struct journal_horizon {
	struct journal_header header;
	uint64_t lasting_from;
};

struct journal_task {
	struct journal_header header;
	int32_t pid, tid, parent_pid, parent_tid;
	char comm[COMM_SIZE]; /* terminated */
};

enum map_kind {
	MAP_KIND_FILE = 1,
	MAP_KIND_ANONYMOUS,
	MAP_KIND_VDSO,
	MAP_KIND_SPECIAL, /* [vsyscall], [uprobes] and the like */
	MAP_KIND_KERNEL,
	MAP_KIND_MODULE,
	MAP_KIND_BPF,
	MAP_KIND_TRAMPOLINE, /* ftrace trampolines and kprobe slots, whose bytes pokes supply */
	MAP_KIND_THUNKS,     /* a page of the ITS mitigation's indirect branches */
};

/* The program can write to this code unseen, so a copy may differ from what ran. */
#define MAP_FLAG_MUTABLE 1U
/* Mutable, because other mappings of the same memory write through to it. */
#define MAP_FLAG_SHARED 2U
/* It took the place of another map, which the journal may no longer have. */
#define MAP_FLAG_REPLACES 4U
/* It was the first map after an exec. Only templates need say so. */
#define MAP_FLAG_PROGRAM 8U

struct journal_map {
	struct journal_header header;
	int32_t pid;
	uint16_t kind, flags;
	uint64_t start, size;
	uint64_t offset;  /* of start, in the object's space */
	uint64_t code_id; /* of the journal_code that says where the bytes are; 0 for none */
	uint64_t device, inode, generation;
	char name[]; /* terminated: the path as the process saw it, or the module's or program's name */
};

enum { BUNDLE_MEMBERS_MAX = 256 };

/* Maps that lie at the same distances from each other in any number of processes. It holds at all times. */
struct journal_bundle {
	struct journal_header header;
	uint32_t id, count;
	struct bundle_member {
		uint32_t distance; /* from the start of the first; members are in order, and do not overlap */
		uint32_t template_id;
	} members[];
};

/*
 * Maps a bundle's members, and unmaps what is between them. A member may in truth have come later than this,
 * but then nothing was in its place until it did.
 */
struct journal_placement {
	struct journal_header header;
	int32_t pid;
	uint32_t bundle_id;
	uint64_t start;
};

struct journal_omission {
	struct journal_header header;
	int32_t pid, reserved;
};

enum code_status {
	CODE_COPIED = 0,
	CODE_NOT_COPIED, /* not wanted, or not in time; also what an id without a record means */
	CODE_TOO_LARGE,
	CODE_GONE,    /* deleted, freed or exited before it could be copied */
	CODE_CHANGED, /* written to since it was mapped */
	CODE_DENIED,
	CODE_TIMED_OUT,
	CODE_UNREADABLE,
	CODE_EVICTED, /* dropped to stay within the budget of the cache or the snapshot */
	CODE_LOCKDOWN,
	CODE_NOT_CACHED, /* after a crash: it was copied, but the cache that was read has no sound copy */
	CODE_DATA,       /* all that the process can read is executable, so this is most likely not code */
};

/* The file was written so shortly before it was mapped that the image is what ran only from the record's time
 * on. */
#define CODE_FLAG_DATED 1U

struct journal_code {
	struct journal_header header;
	uint64_t id;
	uint32_t status, flags;
	uint8_t digest[DIGEST_SIZE]; /* names the image: code/HEX in a snapshot */
};

struct journal_poke {
	struct journal_header header;
	uint64_t address;
	uint16_t old_size, new_size; /* 0: the place held, or now holds, no code */
	uint32_t reserved;
	uint8_t bytes[]; /* old, then new */
};

struct journal_span {
	struct journal_header header;
	uint64_t
		until; /* TIME_NEVER while it lasts; a later record with the same start and cpu replaces it */
	int32_t cpu, reserved;
};

enum { MODULE_NAME_SIZE = 64 };

enum module_change {
	MODULE_LOADED,      /* its text is final, and sysfs describes it */
	MODULE_INITIALIZED, /* its init function has returned, so its init text may go */
	MODULE_FREED,       /* none of it runs any more, and its memory is about to be reused */
	MODULE_CHANGES,
};

struct journal_module {
	struct journal_header header;
	uint32_t change;
	int32_t tid; /* ties MODULE_INITIALIZED, which has no name, to its load; 0 if not known */
	uint64_t init_function;
	char name[MODULE_NAME_SIZE]; /* terminated */
};

struct journal_cgroup {
	struct journal_header header;
	uint64_t id;
	char path[]; /* terminated: from the root of the v2 hierarchy, which is "/" */
};

enum membership_change {
	MEMBERSHIP_THREAD,  /* the thread was found there, or moved there alone */
	MEMBERSHIP_PROCESS, /* all threads of its process were moved there */
	MEMBERSHIP_FORK,    /* it started there, so this holds from its JOURNAL_FORK on */
};

/* A thread's cgroup, and its ids in its own pid namespace. Nothing is inherited: each thread has its own. */
struct journal_membership {
	struct journal_header header;
	int32_t pid, tid, ns_pid, ns_tid;
	uint64_t cgroup_id;
	uint32_t change, reserved;
};

/* From when on the image is known to be what ran. code may be NULL. */
static inline uint64_t code_sure_from(const struct journal_code *code)
{
	return code && code->flags & CODE_FLAG_DATED ? code->header.time : 0;
}

/* Appends the fixed part and a tail (which may be empty), padded, and sets the copy's header.size. */
int journal_append(struct buffer *journal, const void *fixed, size_t fixed_size, const void *tail,
		   size_t tail_size);

/*
 * Steps through records, checking that each is whole and its strings end. Returns 1 and advances *offset,
 * 0 at the end, or -EBADMSG.
 */
int journal_next(const void *journal, size_t size, size_t *offset, const struct journal_header **record);

/* A phrase for people: "it is over the size limit". */
const char *code_status_text(enum code_status status);
