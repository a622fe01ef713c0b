/* --help, made from the tables. */
#include "client/cli-table.h"

static void print_flag(const struct flag *flag)
{
	char letter[8] = "    ", form[64];

	if (flag->letter)
		snprintf(letter, sizeof(letter), "-%c, ", flag->letter);
	snprintf(form, sizeof(form), "%s--%s %s", letter, flag->name, flag->value ? flag->value : "");
	printf("  %-23s %s\n", form, flag->help);
}

static void print_command_help(const struct command *command)
{
	const char *separator = " ";

	printf("Usage: lookback %s", command->name);
	if (command->argument)
		printf(" %s", command->argument);
	for (enum flag_id id = 0; id < FLAG_COUNT; id++) {
		if (command->one_of & FLAG_BIT(id)) {
			printf("%s--%s", separator, cli_flags[id].name);
			if (cli_flags[id].value)
				printf(" %s", cli_flags[id].value);
			separator = "|";
		}
	}
	printf(" [OPTION]...\n\n%s\n\nOptions:\n", command->description);
	for (enum flag_id id = 0; id < FLAG_COUNT; id++)
		if (id == FLAG_HELP || command->flags & FLAG_BIT(id))
			print_flag(&cli_flags[id]);
}

static void print_overview(void)
{
	char form[64];

	puts("Usage: lookback COMMAND [OPTION]...\n\n"
	     "Takes snapshots from lookbackd, and explains what every CPU did before them.\n\n"
	     "Commands:");
	for (const struct command *command = cli_commands; command->name; command++) {
		snprintf(form, sizeof(form), "%s %s", command->name,
			 command->argument ? command->argument : "");
		printf("  %-23s %s\n", form, command->summary);
	}
	puts("\nOptions:");
	print_flag(&cli_flags[FLAG_HELP]);
	print_flag(&cli_flags[FLAG_VERSION]);
	puts("\n`lookback COMMAND --help` lists a command's options.\n"
	     "Exit status: 0 done, 1 failed, 2 wrong usage.");
}

void cli_print_help(const struct command *command)
{
	if (command)
		print_command_help(command);
	else
		print_overview();
}
