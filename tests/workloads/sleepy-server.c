/*
 * usage: sleepy-server
 * Serves 100 requests, of which every 25th sleeps for 20 ms in main > handle_request > flush_log. Then prints
 * "ready" and stays.
 */
#include <time.h>

#include "tests/workloads/workload.h"

static TRACED void parse_request(void)
{
	for (volatile int i = 0; i < 200000; i++)
		;
}

static TRACED void flush_log(void)
{
	nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

static TRACED void handle_request(int number)
{
	parse_request();
	if (number % 25 == 10)
		flush_log();
}

int main(void)
{
	for (int number = 0; number < 100; number++)
		handle_request(number);
	stay();
}
