/* The daemon's end of the helper process, which is started when needed and replaced if it hangs or dies. */
#pragma once

#include "daemon/code/cache.h"
#include "daemon/code/user/helper-protocol.h"

struct helper;

int helper_new(struct helper **result);
/* A second one, for another thread. They are cancelled together, and it must be freed before the first. */
int helper_new_beside(struct helper *first, struct helper **result);
void helper_free(struct helper *helper);

/* Unless it runs already. Returns whether it does now. */
bool helper_start(struct helper *helper);
bool helper_runs(const struct helper *helper);
/* Ends the process, until it is needed again. */
void helper_retire(struct helper *helper);

/*
 * Has one step done, and returns reply->status, or CODE_TIMED_OUT, or CODE_NOT_COPIED if there is no helper.
 * HELPER_READ gives that too where it would keep a mount busy for nobody, unless the helper is hurried.
 * Always call it from the same thread: the helper dies with the one that started it.
 */
enum code_status helper_call(struct helper *helper, const struct helper_request *request,
			     struct helper_reply *reply);
/* The same with a helper of its own, for any thread. */
enum code_status helper_call_once(const struct helper_request *request, struct helper_reply *reply);
/* Before the first call: lends it the descriptor of a write_watch. */
void helper_set_watch_fd(struct helper *helper, int fd);
/* No call lasts past this time on the perf clock, until it is set to TIME_NEVER again. */
void helper_set_deadline(struct helper *helper, uint64_t deadline);
/* While this is set, it has the daemon's own priority, though no snapshot waits. */
void helper_set_prompt(struct helper *helper, bool prompt);
/* Gets the image that it holds into the cache, unless it is there. */
struct code_result helper_keep_image(struct helper *helper, struct cache *cache, const struct digest *digest);
/* Makes it let go of the file and its frames. */
void helper_forget(struct helper *helper);

/* These may be called from any thread. While it is hurried, the helper has the daemon's own priority. */
void helper_hurry(struct helper *helper, bool hurry);
/* Makes the current call and all later ones fail at once. */
void helper_cancel(struct helper *helper);
uint64_t helper_replacements(struct helper *helper);

/* Runs this program anew, in a process group of its own, with these as its HELPER_*_FD. watch_fd may be -1.
 */
int helper_spawn(const char *name, const char *argument, int socket_fd, int frames_fd, int watch_fd,
		 pid_t *pid);
/* Waits a moment at most for a child that was killed. */
void helper_await_exit(pid_t pid);
