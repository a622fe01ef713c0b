#include <getopt.h>

#include "common/base/text.h"
#include "gateway/gateway.h"

enum { EXIT_USAGE = 2 };

#define USAGE "usage: lookback-gateway [--config FILE] [--set KEY=VALUE]...\n"

static const char help[] =
	USAGE "\nServes lookbackd's control API, and metrics for Prometheus, over mutual TLS.\n\n"
	      "  --config FILE     read FILE instead of " SETTINGS_DEFAULT_PATH "\n"
	      "  --set KEY=VALUE   override a key of that file\n"
	      "  --help            show this text\n"
	      "  --version         show the version\n";

static int wrong_usage(const char *problem, const char *argument)
{
	fprintf(stderr, "lookback-gateway: %s: %s\n" USAGE, problem, TEXT(argument));
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{"config", required_argument, NULL, 'c'},
		{"set", required_argument, NULL, 's'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},
		{0},
	};
	CLEANUP(freep) char **overrides = calloc((size_t)argc + 1, sizeof(*overrides));
	struct config_origin origin = {.overrides = overrides};

	if (!overrides)
		return EXIT_FAILURE;
	for (int option, at = 1; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
	     at = optind) {
		if (option == 'h')
			return fputs(help, stdout) < 0;
		if (option == 'V')
			return puts("lookback-gateway " PACKAGE_VERSION) < 0;
		if (option == 'c' && origin.path_count == CONFIG_FILES_MAX)
			return wrong_usage("too many files", optarg);
		if (option == 'c')
			origin.paths[origin.path_count++] = optarg;
		else if (option != 's')
			return wrong_usage(option == ':' ? "this option needs a value" : "unknown option",
					   argv[at]);
		else if (strchr(optarg, '='))
			overrides[origin.override_count++] = optarg;
		else
			return wrong_usage("--set takes KEY=VALUE", optarg);
	}
	return optind < argc ? wrong_usage("unexpected argument", argv[optind]) : gateway_run(&origin);
}
