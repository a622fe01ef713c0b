#include "client/control/query.h"

#include "client/control/request.h"

int query_run(const struct cli *cli, const struct fleet_task *task)
{
	json_auto_t *answer = NULL;
	struct error error;

	if (cli->remote.hosts)
		return fleet_run(cli, task);

	int r = task->post ? request_post(cli_socket(cli), task->route, task->body, &answer, &error)
			   : request_get(cli_socket(cli), task->route, &answer, &error);

	if (r < 0)
		return cli_fail("%s", error.text);
	if (cli->json)
		print_answer(answer);
	else
		task->print(NULL, answer);
	return task->judge && task->judge(answer) ? EXIT_FAILURE : EXIT_SUCCESS;
}
