#include "daemon/api/worker.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "common/base/parallel.h"

enum { STOP_SECONDS = 2 };

STAILQ_HEAD(jobs, job);

struct worker {
	pthread_t thread;
	int signal_fd;
	struct event *signal;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct jobs waiting, finished;
	bool stopping;
};

static void *work(void *context)
{
	struct worker *worker = context;

	pthread_setname_np(pthread_self(), "lookbackd-api");
	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		struct job *job = STAILQ_FIRST(&worker->waiting);

		if (!job) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&worker->waiting, link);
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		STAILQ_INSERT_TAIL(&worker->finished, job, link);
		eventfd_write(worker->signal_fd, 1);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

static void on_finished(int fd, short events UNUSED, void *context)
{
	struct worker *worker = context;
	struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
	eventfd_t count;

	eventfd_read(fd, &count);
	pthread_mutex_lock(&worker->lock);
	STAILQ_CONCAT(&finished, &worker->finished);
	pthread_mutex_unlock(&worker->lock);
	for (struct job *job = STAILQ_FIRST(&finished), *next; job; job = next) {
		next = STAILQ_NEXT(job, link);
		job->done(job);
	}
}

static void worker_free(struct worker *worker)
{
	if (worker->signal)
		event_free(worker->signal);
	closep(&worker->signal_fd);
	free(worker);
}
DEFINE_CLEANUP(struct worker *, worker_free)

/* Signals are the loop's. */
static int start_thread(struct worker *worker)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int r = pthread_create(&worker->thread, NULL, work, worker);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -r;
}

int worker_new(struct event_base *base, struct worker **worker)
{
	CLEANUP(worker_freep) struct worker *made = malloc(sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct worker){
		.signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(made->waiting),
		.finished = STAILQ_HEAD_INITIALIZER(made->finished),
	};
	if (made->signal_fd < 0)
		return negative_errno();
	made->signal = event_new(base, made->signal_fd, EV_READ | EV_PERSIST, on_finished, made);
	if (!made->signal || event_add(made->signal, NULL) < 0)
		return -ENOMEM;
	int r = start_thread(made);

	if (r == 0)
		*worker = TAKE_PTR(made);
	return r;
}

void worker_submit(struct worker *worker, struct job *job)
{
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->waiting, job, link);
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
}

bool worker_stop(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);

	if (!thread_joins_within(worker->thread, STOP_SECONDS * NSEC_PER_SEC)) {
		event_free(TAKE_PTR(worker->signal));
		pthread_detach(worker->thread);
		return false;
	}
	worker_free(worker);
	return true;
}
