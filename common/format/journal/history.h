/* The journal, replayed: what was mapped where and when, and each task's name and cgroup. Thread-safe. */
#pragma once

#include "common/base/error.h"
#include "common/format/journal/journal.h"

struct time_span {
	uint64_t from, until; /* until is excluded */
};

/* It and its map stay at their addresses for as long as the history lives. */
struct mapping {
	const struct journal_map *map;
	const struct journal_code *code; /* NULL if the journal has none */
	uint64_t until;                  /* kernel code only: when it was unmapped or replaced */
	const struct journal_header
		*record; /* in the journal: the map, or the placement that it is made from */
};

enum doubt {
	DOUBT_NONE,
	DOUBT_BEFORE_HORIZON,
	DOUBT_LOST_RECORDS, /* the mapping may have changed unseen */
	DOUBT_LOST_POKES,   /* kernel code before a loss: the mapping and its names hold, its bytes may not */
};

/* An answer, and a stretch of addresses and time for which it is the same. */
struct region {
	uint64_t start, end;
	struct time_span span;
	const struct mapping *mapping; /* NULL if none is known */
	enum doubt doubt;
};

struct membership {
	const char *cgroup;     /* the v2 path, such as "/system.slice/pg.service"; NULL if unknown */
	uint64_t cgroup_id;     /* 0 if unknown. A path that was removed and made again has a new one. */
	int32_t ns_pid, ns_tid; /* as the task itself sees them; 0 if unknown */
};

struct history;

/* Borrows the journal. If a record is damaged it keeps what came before, and history_damaged() is true. */
int history_new(const void *journal, size_t size, struct history **history);
/* Serves history_compact(), but finds no mappings: what finding needs can take several times the journal's
 * size. */
int history_new_for_compaction(const void *journal, size_t size, struct history **history);
bool history_damaged(const struct history *history);
/* Whether a lookup has found no mapping only for want of memory. */
bool history_ran_short(const struct history *history);
uint64_t history_horizon(const struct history *history);
void history_free(struct history *history);
DEFINE_CLEANUP(struct history *, history_free)

/*
 * Follows fork, exec and the reuse of pids. pid may be KERNEL_PID. The region of a mapping is the whole piece
 * of it that is left. Bytes may be trusted under DOUBT_NONE only.
 *
 * Before the horizon, and before an address space was thinned, a mapping is known only if it lasted until
 * then; kernel code then has its names, under DOUBT_BEFORE_HORIZON. Inside a lost span there is only the
 * kernel proper, under DOUBT_LOST_POKES. After a lost span, DOUBT_LOST_RECORDS stays on each address space
 * that no PROCESS or EXEC has restarted since the span began, on its forks, and on other kernel code that has
 * not been mapped since then. It is also on the holes of an address space that has shed maps.
 */
void history_find(const struct history *history, int32_t pid, uint64_t address, uint64_t time,
		  struct region *region);

/*
 * Calls visit at least once for each mapping that pid had at some time in span, in doubt or not, until it
 * returns non-zero. Returns that value, or 0.
 */
int history_mappings(const struct history *history, int32_t pid, struct time_span span,
		     int (*visit)(void *context, const struct mapping *mapping), void *context);

/*
 * Says whether a mapping is worth visiting. The member of a bundle is shown as its template, which has no pid
 * or address: to give it those takes memory, for as long as the history lives.
 */
typedef bool mapping_filter(void *context, const struct mapping *mapping);

int history_mappings_if(const struct history *history, int32_t pid, struct time_span span,
			mapping_filter *wanted, int (*visit)(void *context, const struct mapping *mapping),
			void *context);
/* Visits those members of a placement that lookups have given out so far. */
int history_placed_mappings(const struct history *history, const struct journal_header *placement,
			    int (*visit)(void *context, const struct mapping *mapping), void *context);
/* Where its last member ends. */
uint64_t history_placement_end(const struct history *history, const struct journal_placement *placement);
/* The mapping of a JOURNAL_TEMPLATE. */
struct mapping history_template(const struct history *history, const struct journal_map *template);
/* For sorting: the order in which two mappings of a process came. */
int mapping_compare_order(const struct mapping *a, const struct mapping *b);

/* Calls visit for each span in which a process's maps or threads may be missing, though others' are not. */
int history_omissions(const struct history *history,
		      int (*visit)(void *context, int32_t pid, struct time_span span), void *context);

/* When pid had the address space that it has at `time`. Only an exec, a scan or a new owner ends that. */
struct time_span history_life(const struct history *history, int32_t pid, uint64_t time);
/* Whether the map is known to be of the program that an exec started, which is the first to be mapped. */
bool history_is_executable(const struct history *history, const struct journal_map *map);

/*
 * A thread's name at a time, also after its exit record; NULL if unknown, or if lost records may hide a reuse
 * of the tid. span, if given, is when that holds.
 */
const char *history_comm(const struct history *history, int32_t tid, uint64_t time, struct time_span *span);

/* A thread's cgroup and namespace ids at a time, on the same terms as its name. */
struct membership history_membership(const struct history *history, int32_t tid, uint64_t time,
				     struct time_span *span);
/* The paths of all cgroups that the journal names, from index 0 until it returns NULL. One may repeat. */
const char *history_cgroup_path(const struct history *history, size_t index);

/*
 * Turns bytes copied from kernel code at any time in the mapping's life into those that were there at
 * `time`: a byte takes its value from the last poke up to then, else from the first one after. known[i]
 * says whether bytes[i] is code, on entry and on return. Narrows *span to where the result is the same.
 * Returns whether any poke, at any time in the mapping's life, touches the range.
 */
bool history_patch(const struct history *history, const struct mapping *mapping, uint64_t time,
		   uint64_t address, uint8_t *bytes, bool *known, size_t size, struct time_span *span);

/* The spans in which records were lost, in order, from index 0 until it returns false. */
bool history_loss(const struct history *history, size_t index, struct time_span *span);

/* When a CPU's trace was off, in order. */
const struct time_span *history_pauses(const struct history *history, int cpu, size_t *count);

/*
 * Writes a journal that gives the same answers from `since` on, and has its horizon there: the tasks and
 * mappings alive then, with their own times, the pokes still needed for code other than the kernel proper
 * (which is read anew for each snapshot), the code and cgroup records referred to, and all that came later. A
 * thread counts as alive for a second after its exit record. A code record from before `since` goes with the
 * last map that refers to it. Maps inherited from an address space that has ended get a pid that no process
 * can have. It appends to `journal`, which must not be the one that the history borrows.
 */
int history_compact(const struct history *history, uint64_t since, struct buffer *journal);
