#include <fcntl.h>
#include <getopt.h>

#include "common/base/text.h"
#include "daemon/code/tracker.h"
#include "daemon/crash-rescue.h"
#include "daemon/crash-sweep.h"
#include "daemon/service.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
	"usage: lookbackd [--config FILE] [--set KEY=VALUE]... [-- COMMAND]\n"
	"       lookbackd [--config FILE] [--set KEY=VALUE]... --recover FOLDER [--spool FOLDER]\n"
	"       lookbackd --rescue VMCORE --spool FOLDER\n";
static const char help[] =
	"\nKeeps each CPU's recent execution in rings, and saves it on SIGUSR2 or `lookback snapshot`.\n"
	"With a command, records only that, and saves it when it exits or crashes.\n\n"
	"  --config FILE     read FILE instead of " CONFIG_DEFAULT_PATH "\n"
	"  --set KEY=VALUE   override a key of that file\n"
	"  --recover FOLDER  put a snapshot of each new crash dump in FOLDER into the store, and exit\n"
	"  --rescue VMCORE   in the crash kernel: leave a snapshot in the spool, and exit\n"
	"  --spool FOLDER    where --rescue leaves snapshots, and --recover collects them\n"
	"  --help            show this text\n"
	"  --version         show the version\n";

static sigset_t inherited_mask;

static void block_signals(int argc UNUSED, char **argv UNUSED, char **environment UNUSED)
{
	sigset_t signals;

	service_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
}

/* Before even the libraries' constructors: a trigger that comes early must wait, not kill. */
__attribute__((section(".preinit_array"), used)) static __typeof__(block_signals) *const preinit =
	block_signals;

/* Else a message could land in the file that next gets the number. A command still finds them closed. */
static void fill_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		;
	closep(&fd);
}

static int wrong_usage(const char *problem, const char *argument)
{
	fprintf(stderr, "lookbackd: %s: %s\n%s", problem, TEXT(argument), usage);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{"config", required_argument, NULL, 'c'},  {"set", required_argument, NULL, 's'},
		{"recover", required_argument, NULL, 'r'}, {"help", no_argument, NULL, 'h'},
		{"rescue", required_argument, NULL, 'R'},  {"spool", required_argument, NULL, 'S'},
		{"version", no_argument, NULL, 'V'},       {0},
	};
	CLEANUP(freep) char **overrides = NULL;
	struct config_origin origin = {0};
	const char *dumps = NULL, *vmcore = NULL, *spool = NULL;
	int parsed = 1;

	tracker_run_helper_if_asked(argc, argv);
	fill_standard_descriptors();
	origin.overrides = overrides = calloc((size_t)argc + 1, sizeof(*overrides));
	if (!overrides)
		return EXIT_FAILURE;
	for (int option; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1; parsed = optind) {
		switch (option) {
		case 'c':
			if (origin.path_count == CONFIG_FILES_MAX)
				return wrong_usage("too many files", optarg);
			origin.paths[origin.path_count++] = optarg;
			break;
		case 's':
			if (!strchr(optarg, '='))
				return wrong_usage("--set takes KEY=VALUE", optarg);
			overrides[origin.override_count++] = optarg;
			break;
		case 'r':
			dumps = optarg;
			break;
		case 'R':
			vmcore = optarg;
			break;
		case 'S':
			spool = optarg;
			break;
		case 'h':
			return printf("%s%s", usage, help) < 0;
		case 'V':
			return puts("lookbackd " PACKAGE_VERSION) < 0;
		default:
			return wrong_usage(option == ':' ? "this option needs a value" : "unknown option",
					   argv[parsed]);
		}
	}
	if (dumps && parsed < argc)
		return wrong_usage("--recover takes no command", argv[argc - 1]);
	if (vmcore && (!spool || dumps || parsed < argc || origin.path_count || origin.override_count))
		return wrong_usage("--rescue takes --spool, and nothing else", vmcore);
	if (spool && !dumps && !vmcore)
		return wrong_usage("--spool goes with --recover or --rescue", spool);
	if (dumps || vmcore) {
		sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
		signal(SIGCHLD, SIG_DFL);
		return vmcore ? crash_rescue_run(vmcore, spool) : crash_sweep_run(&origin, dumps, spool);
	}
	if (parsed >= argc)
		return service_run(&origin, NULL, &inherited_mask);
	if (optind == parsed)
		return wrong_usage("a command must follow --", argv[parsed]);
	if (optind == argc)
		return wrong_usage("a command is missing after", "--");
	/* The system's file names the system daemon's store and socket. */
	if (!origin.path_count)
		origin.paths[origin.path_count++] = "/dev/null";
	return service_run(&origin, argv + optind, &inherited_mask);
}
