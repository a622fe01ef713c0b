/* usage: record-flood names|switches COUNT. Makes the kernel write that many records, and does little else.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void pass_ball(int from, int to, long count)
{
	for (char ball; count > 0; count--)
		if (read(from, &ball, 1) != 1 || write(to, &ball, 1) != 1)
			err(1, "cannot pass the ball");
}

/* On one CPU, each pass is a switch. */
static void switch_tasks(long count)
{
	int there[2], back[2];

	if (pipe(there) < 0 || pipe(back) < 0 || write(there[1], "o", 1) != 1)
		err(1, "cannot make the pipes");

	pid_t child = fork();

	if (child < 0)
		err(1, "cannot fork");
	pass_ball(child ? there[0] : back[0], child ? back[1] : there[1], count / 2);
	if (child)
		wait(NULL);
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	if (count > 0 && strcmp(argv[1], "switches") == 0)
		switch_tasks(count);
	else if (count > 0 && strcmp(argv[1], "names") == 0)
		while (count--)
			prctl(PR_SET_NAME, "renamed");
	else
		errx(2, "usage: record-flood names|switches COUNT");
	return 0;
}
