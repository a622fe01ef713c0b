/* `lookback import` */
#include "lib/input/import.h"

#include "client/cli.h"
#include "client/out-file.h"
#include "common/base/parse.h"

static void sources_done(struct import_sources *sources)
{
	for (size_t i = 0; i < sources->code_count; i++)
		free(sources->code[i].path);
	free(sources->code);
}

/* A file's own name may hold an @, so only a number after the last one counts. */
static int parse_code(const char *text, struct imported_code *code)
{
	const char *at = strrchr(text, '@'), *digits = at ? at + 1 : "";

	if (strncasecmp(digits, "0x", 2) == 0)
		digits += 2;

	size_t count = strspn(digits, "0123456789abcdefABCDEF");

	code->has_address = at && count && count <= 16 && !digits[count];
	code->address = code->has_address ? strtoull(digits, NULL, 16) : 0;
	code->path = code->has_address ? strndup(text, (size_t)(at - text)) : strdup(text);
	return code->path ? 0 : -ENOMEM;
}

static bool parse_cpu_model(const char *text, struct import_sources *sources)
{
	uint64_t numbers[3];
	char copy[64], *rest = copy;

	if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!rest || parse_u64(strsep(&rest, "/"), &numbers[i]) < 0)
			return false;
	sources->family = (uint16_t)numbers[0];
	sources->model = (uint8_t)numbers[1];
	sources->stepping = (uint8_t)numbers[2];
	return !rest && numbers[0] <= UINT16_MAX && numbers[1] <= UINT8_MAX && numbers[2] <= UINT8_MAX;
}

/* Returns an exit status. */
static int read_options(const struct cli *cli, struct import_sources *sources)
{
	if (!cli->import.trace || !cli->import.cpu_model || !cli->output)
		return cli_usage_error(cli, "import needs --pt, --cpu-model and -o");
	if (!parse_cpu_model(cli->import.cpu_model, sources))
		return cli_usage_error(cli,
				       "--cpu-model takes family/model/stepping, such as 6/85/7, not '%s'",
				       cli->import.cpu_model);
	if (cli->import.tsc_mhz && (cli->import.tsc_mhz < TSC_MHZ_MIN || cli->import.tsc_mhz > TSC_MHZ_MAX))
		return cli_usage_error(cli, "--tsc-mhz takes %d to %d", TSC_MHZ_MIN, TSC_MHZ_MAX);
	sources->tsc_mhz = cli->import.tsc_mhz;
	sources->trace = cli->import.trace;
	sources->code = calloc(cli->import.code_count + 1, sizeof(*sources->code));
	if (!sources->code)
		return cli_fail("%m");
	for (size_t i = 0; i < cli->import.code_count; i++) {
		struct imported_code *code = &sources->code[sources->code_count++];
		const char *text = cli->import.code[i].text;

		code->raw = cli->import.code[i].raw;
		if (parse_code(text, code) < 0)
			return cli_fail("%m");
		if (code->raw && !code->has_address)
			return cli_usage_error(cli, "--raw takes FILE@ADDRESS, in hexadecimal, not '%s'",
					       text);
	}
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, "a snapshot is not written to a terminal");
	return EXIT_SUCCESS;
}

static int import(const struct import_sources *sources, const char *output, struct error *error)
{
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	CLEANUP(out_file_done) struct out_file out = {0};
	int r = out_file_spare_import_input(output, sources->trace, error);

	for (size_t i = 0; r >= 0 && i < sources->code_count; i++)
		r = out_file_spare_import_input(output, sources->code[i].path, error);
	if (r < 0 || (r = import_pt(sources, &parts, error)) < 0 ||
	    (r = out_file_open(output, &out, error)) < 0 || (r = snapshot_write(&parts, out.fd, error)) < 0)
		return r;
	out.is_import = true;
	return out_file_commit(&out, error);
}

int command_import(const struct cli *cli)
{
	CLEANUP(sources_done) struct import_sources sources = {0};
	int status = read_options(cli, &sources);
	struct error error;

	if (status != EXIT_SUCCESS)
		return status;
	return import(&sources, cli->output, &error) < 0 ? cli_fail("%s", error.text) : EXIT_SUCCESS;
}
