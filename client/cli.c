/* Not getopt_long(), which takes abbreviations: each would be broken by a later flag. */
#include "client/cli.h"

#include <stdarg.h>

#include "client/cli-table.h"
#include "client/tty/progress.h"
#include "common/base/text.h"

static PRINTF_LIKE(1, 0) void report(const char *format, va_list arguments)
{
	char text[2048], escaped[4 * sizeof(text)];

	vsnprintf(text, sizeof(text), format, arguments);
	progress_clear();
	fprintf(stderr, "lookback: %s\n", text_escaped(escaped, sizeof(escaped), text));
}

void cli_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(format, arguments);
	va_end(arguments);
}

int cli_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(format, arguments);
	va_end(arguments);
	return EXIT_FAILURE;
}

int cli_usage_error(const struct cli *cli, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	report(format, arguments);
	va_end(arguments);
	if (cli->command)
		fprintf(stderr, "Try 'lookback %s --help'.\n", cli->command->name);
	else
		fputs("Try 'lookback --help'.\n", stderr);
	return EXIT_USAGE;
}

/* Matches --name, --name=VALUE, -x and -xVALUE. Returns FLAG_COUNT if nothing does. */
static enum flag_id find_flag(const char *word, const char **value)
{
	for (enum flag_id id = 0; id < FLAG_COUNT; id++) {
		const struct flag *flag = &cli_flags[id];
		const char *rest = word[1] == '-' ? startswith(word + 2, flag->name) : NULL;

		if (rest && (!*rest || *rest == '=')) {
			*value = *rest ? rest + 1 : NULL;
			return id;
		}
		if (word[1] == flag->letter) {
			*value = word[2] ? word + 2 : NULL;
			return id;
		}
	}
	return FLAG_COUNT;
}

/* Moves *words to the last one that it used. */
static int parse_flag(struct cli *cli, char ***words, uint64_t *given)
{
	const char *value = NULL;
	enum flag_id id = find_flag(**words, &value);

	if (id == FLAG_COUNT)
		return cli_usage_error(cli, "unknown option '%s'", **words);

	const struct flag *flag = &cli_flags[id];

	if (!flag->value && value)
		return cli_usage_error(cli, "--%s takes no value", flag->name);
	if (flag->value && *given & FLAG_BIT(id) & ~REPEATABLE_FLAGS)
		return cli_usage_error(cli, "--%s is given twice", flag->name);
	if (flag->value && !value && !(value = *++*words))
		return cli_usage_error(cli, "--%s needs a value: --%s %s", flag->name, flag->name,
				       flag->value);

	const char *expected = flag->set ? flag->set(cli, value) : NULL;

	if (expected)
		return cli_usage_error(cli, "--%s takes %s, not '%s'", flag->name, expected, value);
	*given |= FLAG_BIT(id);
	return EXIT_SUCCESS;
}

static int parse_operand(struct cli *cli, const char *word)
{
	if (cli->command && cli->command->takes_function && cli->argument && !cli->function) {
		cli->function = word;
		return EXIT_SUCCESS;
	}
	if (cli->command) {
		if (!cli->command->argument || cli->argument)
			return cli_usage_error(cli, "unexpected argument '%s'", word);
		cli->argument = word;
		return EXIT_SUCCESS;
	}
	for (const struct command *command = cli_commands; command->name; command++) {
		if (streq(command->name, word)) {
			cli->command = command;
			return EXIT_SUCCESS;
		}
	}
	return cli_usage_error(cli, "unknown command '%s'", word);
}

static int complain_about_choice(const struct cli *cli)
{
	char names[256] = "";
	size_t length = 0;

	for (enum flag_id id = 0; id < FLAG_COUNT && length < sizeof(names); id++)
		if (cli->command->one_of & FLAG_BIT(id))
			length += snprintf(names + length, sizeof(names) - length, "%s--%s",
					   length ? ", " : "", cli_flags[id].name);
	return cli_usage_error(cli, "%s needs %s%s", cli->command->name,
			       strchr(names, ',') ? "exactly one of " : "", names);
}

static int check_usage(const struct cli *cli, uint64_t given)
{
	const struct command *command = cli->command;

	if (!command)
		return cli_usage_error(cli, "no command given");
	if (given & ~command->flags)
		return cli_usage_error(cli, "%s does not take --%s", command->name,
				       cli_flags[__builtin_ctzll(given & ~command->flags)].name);
	if (cli->other_call.text && !command->takes_two_calls)
		return cli_usage_error(cli, "--call is given twice");
	if (command->one_of && __builtin_popcountll(given & command->one_of) != 1)
		return complain_about_choice(cli);
	if (cli->remote.hosts && cli->socket)
		return cli_usage_error(cli, "--socket does not go with --host");
	if (!cli->remote.hosts && given & REMOTE_FLAGS)
		return cli_usage_error(cli, "--%s needs --host",
				       cli_flags[__builtin_ctzll(given & REMOTE_FLAGS)].name);
	if (cli->filter.by_time && cli->filter.has_from)
		return cli_usage_error(cli, "--last does not go with --from");
	if (cli->filter.has_from && cli->filter.has_until && cli->filter.from > cli->filter.until)
		return cli_usage_error(cli,
				       "--from is later than --until: times before the trigger are negative");
	if (cli->filter.by_time && cli->filter.has_until && cli->filter.until < 0 &&
	    cli->filter.last < -(uint64_t)cli->filter.until)
		return cli_usage_error(cli, "--last starts later than --until");
	if (cli->recorder && (cli->listing == LISTING_SAMPLES || cli->waits))
		return cli_usage_error(cli, "--recorder has no effect with --%s",
				       cli->waits ? "waits" : "samples");
	if (cli->waits && cli->listing == LISTING_SAMPLES)
		return cli_usage_error(cli, "--samples has no effect with --waits");
	if (command->argument && command->argument[0] != '[' && !cli->argument)
		return cli_usage_error(cli, "%s needs a %s", command->name, command->argument);
	return EXIT_SUCCESS;
}

static int parse_words(struct cli *cli, char **words, uint64_t *given)
{
	bool flags_ended = false;

	for (; *words; words++) {
		int status = EXIT_SUCCESS;

		if (streq(*words, "--") && cli->command && cli->command->passes_on) {
			cli->rest = words + 1;
			break;
		}
		if (flags_ended || (*words)[0] != '-' || !(*words)[1])
			status = parse_operand(cli, *words);
		else if (streq(*words, "--"))
			flags_ended = true;
		else
			status = parse_flag(cli, &words, given);
		if (status != EXIT_SUCCESS)
			return status;
	}
	return EXIT_SUCCESS;
}

/* A mistyped path should be reported as one. */
static bool names_file(const char *word)
{
	const char *suffix = strrchr(word, '.');

	return access(word, F_OK) == 0 || streq(word, "-") || (suffix && streq(suffix, ".lbk")) ||
	       (strchr(word, '/') && !strstr(word, "operator/"));
}

void cli_find_function(struct cli *cli)
{
	if (cli->argument && !cli->function && !names_file(cli->argument))
		cli->function = TAKE_PTR(cli->argument);
}

int cli_parse(int argc, char **argv, struct cli *cli)
{
	struct cli parsed = {0};
	uint64_t given = 0;
	int status = parse_words(&parsed, argv + (argc > 0), &given);

	*cli = (struct cli){0};
	if (status != EXIT_SUCCESS)
		return status;

	if (given & FLAG_BIT(FLAG_HELP))
		cli_print_help(parsed.command);
	else if (given & FLAG_BIT(FLAG_VERSION))
		puts("lookback " PACKAGE_VERSION);
	else if ((status = check_usage(&parsed, given)) == EXIT_SUCCESS)
		*cli = parsed;
	return status;
}
