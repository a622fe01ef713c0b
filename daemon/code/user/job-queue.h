/* The files that wait to be checked and copied, each once, in the order of their urgency. Not thread-safe. */
#pragma once

#include <sys/queue.h>

#include "common/base/hashmap.h"
#include "common/format/digest.h"
#include "daemon/code/user/holds.h"

enum urgency {
	URGENCY_SNAPSHOT, /* a snapshot waits for it */
	URGENCY_EXPOSED,  /* just mapped, and nothing keeps it from vanishing */
	URGENCY_NEW,
	URGENCY_AT_RISK, /* scanned, and it has a hold_risk */
	URGENCY_SCANNED,
	URGENCY_DEFERRED, /* its filesystem seemed to hang */
	URGENCIES,
};

/* A code id that waits for its record. */
struct claim {
	uint64_t id;
	uint64_t time, latest; /* of the earliest mapping that has the id, which pid made, and of the last */
	int32_t pid;
	struct digest had;
};

/* One check of one file, for all who mapped it before the check began. */
struct job {
	TAILQ_ENTRY(job) link;
	enum urgency urgency;
	enum map_kind kind;
	struct file_identity identity;
	struct mapper mappers[MAPPERS_MAX]; /* the first, then the latest */
	struct claim *claims;
	size_t claim_count, claim_capacity;
	struct hold_ticket ticket;
	uint64_t deferred_since;
	struct job *next_to_hold;
	bool queued, wants_hold, exposed;
	char path[];
};

struct job_queue {
	TAILQ_HEAD(, job) lists[URGENCIES];
	struct hashmap by_identity;
	size_t bytes;
};

void job_queue_init(struct job_queue *queue);
/* Frees the jobs too. */
void job_queue_done(struct job_queue *queue);

/* The job for a file that pid has mapped, made if need be, and at least this urgent. NULL if there is no
 * room. */
struct job *job_queue_add(struct job_queue *queue, const struct journal_map *map, int32_t pid,
			  enum urgency urgency);
void job_queue_add_claim(struct job_queue *queue, struct job *job, const struct claim *claim);
/* Also of a job that has been taken out. */
void job_queue_raise(struct job_queue *queue, struct job *job, enum urgency urgency);
/* The first that is at least this urgent and not of the file of `other`, which may be NULL. */
struct job *job_queue_peek(const struct job_queue *queue, enum urgency least, const struct job *other);
void job_queue_take_out(struct job_queue *queue, struct job *job);
/* Takes back a job that was taken out, or adds its claims to a later one for its file. */
void job_queue_defer(struct job_queue *queue, struct job *job);

/* job may be NULL. */
bool job_has_claim(const struct job *job, uint64_t id);
void job_free(struct job *job);
