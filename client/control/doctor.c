/* `lookback doctor`: what this machine can record, and how to mend what it cannot. */
#include "client/cli.h"
#include "client/control/probes.h"
#include "client/control/request.h"
#include "common/base/text.h"

static const char *const verdict_names[] = {"ok", "limited", "failed"};

static void print_finding(const char *name, const struct finding *finding)
{
	printf("%-7s  %-14s  %s\n", verdict_names[finding->verdict], name, TEXT(finding->detail));
	if (finding->remedy)
		printf("%25sto mend: %s\n", "", finding->remedy);
}

static json_t *finding_json(const char *name, const struct finding *finding)
{
	return json_pack("{s:s, s:s, s:o, s:s?}", "name", name, "result", verdict_names[finding->verdict],
			 "detail", text_json(finding->detail), "remedy", finding->remedy);
}

static void print_conclusion(const struct machine *machine)
{
	if (!machine->can_sample)
		puts("\nThis user cannot record the whole machine.");
	else if (machine->has_coresight)
		puts("\nThis machine can record every branch with CoreSight, and sampled stacks.");
	else if (machine->can_trace)
		puts("\nThis machine can record every branch with Intel PT, and sampled stacks.");
	else
		puts("\nThis machine can record sampled stacks, but no hardware trace.");
}

int command_doctor(const struct cli *cli)
{
	struct machine machine = {.socket = cli_socket(cli)};
	json_auto_t *checks = json_array();

	for (const struct probe *probe = probes; probe->name; probe++) {
		struct finding finding = {0};

		probe->run(&machine, &finding);
		if (cli->json)
			json_array_append_new(checks, finding_json(probe->name, &finding));
		else
			print_finding(probe->name, &finding);
	}
	if (cli->json) {
		const char *best = machine.has_coresight ? "coresight"
				   : machine.can_trace   ? "intel_pt"
							 : "sampling";
		json_auto_t *report = json_pack("{s:s?, s:O}", "source", machine.can_sample ? best : NULL,
						"checks", checks);

		print_answer(report);
	} else {
		print_conclusion(&machine);
	}
	return machine.can_sample ? EXIT_SUCCESS : EXIT_FAILURE;
}
