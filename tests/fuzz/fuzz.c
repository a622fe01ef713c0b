#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#include "client/cli-table.h"
#include "client/time-limit.h"
#include "lib/calls/calls.h"
#include "lib/model/local-file.h"

#define SYMFS "seeds/symfs"

/* Inputs name binaries and debug files. The linker sends their opening here, to keep it among the seeds. */
int __real_local_file_open(int folder, const char *path, struct stat *status, struct error *error);
int __wrap_local_file_open(int folder, const char *path, struct stat *status, struct error *error);
int __wrap_local_file_open(int folder, const char *path, struct stat *status, struct error *error)
{
	if (!startswith(path, SYMFS "/") || strstr(path, ".."))
		return -ENOENT;
	return __real_local_file_open(folder, path, status, error);
}

__attribute__((constructor)) static void start_as_the_client_does(void)
{
	time_limit_install();
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	assert(thread->top == call);
	assert(call->depth == (call->parent ? call->parent->depth + 1 : 0));
	assert(strlen(call->function->label) == call->function->length);
	++*(size_t *)context;
	return 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	assert(thread->top == call);
	assert(call->end >= call->start);
	--*(size_t *)context;
	return 0;
}

void fuzz_calls(struct recording *recording)
{
	CLEANUP(symbolizer_freep) struct symbolizer *symbolizer = NULL;
	CLEANUP(calls_freep) struct calls *calls = NULL;
	size_t open_calls = 0;
	const struct call_visitor visitor = {.context = &open_calls, .enter = enter, .leave = leave};
	struct query query = query_all(recording);
	int r = symbolizer_new(recording, &symbolizer);

	if (r >= 0)
		r = calls_open(recording, symbolizer,
			       &(struct call_options){.flow.threads = 1, .index_size = MIB}, &calls, NULL);
	if (r >= 0)
		r = calls_replay(calls, &query, &visitor, NULL);
	if (r >= 0 && recording->manifest.cpu_count) {
		struct time_span window = calls_totals(calls, 0)->window;

		query.from = query.until = window.from / 2 + window.until / 2;
		r = calls_replay(calls, &query, &visitor, NULL);
	}
	assert(r == 0 && open_calls == 0);
}

int fuzz_file(const char **path)
{
	static char name[32];
	static int fd = -1;

	if (fd < 0)
		fd = memfd_create("input", MFD_CLOEXEC);
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		abort();
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	*path = name;
	return fd;
}

static bool symfs_is_taken_by(const char *name)
{
	for (const struct command *command = cli_commands; name && command->name; command++)
		if (streq(command->name, name))
			return command->flags & FLAG_BIT(FLAG_SYMFS);
	return false;
}

void fuzz_command(const char *path, size_t size)
{
	static char *const commands[FUZZ_COMMANDS][4] = {
		{"show"},
		{"show", "--json"},
		{"check"},
		{"timeline"},
		{"timeline", "--json", "--last=90us"},
		{"tree"},
		{"calls"},
		{"calls", "--syscalls"},
		{"dump", "--branches"},
		{"dump", "--instructions"},
		{"dump", "--samples", "--json"},
		{"export", "--format=folded", "-o-"},
		{"export", "--format=perfetto", "-o-"},
		{"export", "--format=svg", "-o-"},
		{"trim", "--last=100us", "-o-"},
	};
	char *const *command = commands[size % FUZZ_COMMANDS];
	char *arguments[8] = {"lookback", "--threads=1"};
	size_t count = 2;
	struct cli cli;

	/* No input may choose what is asked of a server. */
	unsetenv("DEBUGINFOD_URLS");
	for (char *const *word = command; *word; word++)
		arguments[count++] = *word;
	if (symfs_is_taken_by(command[0]) && access(SYMFS, F_OK) == 0)
		arguments[count++] = "--symfs=" SYMFS;
	arguments[count++] = (char *)path;
	if (cli_parse((int)count, arguments, &cli) != EXIT_SUCCESS || cli.command->run(&cli) > EXIT_FAILURE)
		abort();
}
