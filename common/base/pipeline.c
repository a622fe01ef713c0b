#include "common/base/pipeline.h"

#include <pthread.h>

#include "common/base/parallel.h"

struct pipeline {
	const struct pipeline_ops *ops;
	void *context;
	pthread_mutex_t lock;
	pthread_cond_t room;
	size_t slots, taken, delivered;
	bool done[PIPELINE_SLOTS], drained;
	int result;
};

static void note_result(struct pipeline *p, int result)
{
	p->result = p->result ?: MIN(result, 0);
}

static bool take(struct pipeline *p, size_t *slot)
{
	while (!p->result && p->taken - p->delivered == p->slots)
		pthread_cond_wait(&p->room, &p->lock);
	if (p->result || p->drained)
		return false;
	*slot = p->taken % p->slots;

	int r = p->ops->take(p->context, *slot);

	note_result(p, r);
	p->drained = r <= 0;
	p->taken += r > 0;
	return r > 0;
}

/* Whoever finishes the oldest piece delivers those behind it too, so that nobody waits for a turn. */
static void deliver_ready(struct pipeline *p)
{
	for (; !p->result && p->done[p->delivered % p->slots]; p->delivered++) {
		p->done[p->delivered % p->slots] = false;
		note_result(p, p->ops->deliver(p->context, p->delivered % p->slots));
	}
	pthread_cond_broadcast(&p->room);
}

static int serve(void *context, size_t thread)
{
	struct pipeline *p = context;

	pthread_mutex_lock(&p->lock);
	for (size_t slot; take(p, &slot); deliver_ready(p)) {
		pthread_mutex_unlock(&p->lock);

		int r = p->ops->work(p->context, slot, thread);

		pthread_mutex_lock(&p->lock);
		note_result(p, r);
		p->done[slot] = true;
	}
	pthread_mutex_unlock(&p->lock);
	return 0;
}

int pipeline_run(unsigned threads, const struct pipeline_ops *ops, void *context)
{
	threads = MIN(choose_threads(threads), (unsigned)PIPELINE_THREADS_MAX);

	struct pipeline p = {.ops = ops,
			     .context = context,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .room = PTHREAD_COND_INITIALIZER,
			     .slots = 2 * (size_t)threads};

	parallel_for(threads, threads, serve, &p);
	return p.result;
}
