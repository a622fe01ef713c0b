/*
 * usage: library-user LIBRARY
 * A position-independent program that opens late-library.so, prints "ready", and until it is killed calls
 * main > call_library > library_function > clock_gettime, which is in the vDSO.
 */
#include <dlfcn.h>
#include <err.h>

#include "tests/workloads/workload.h"

static TRACED void call_library(void (*function)(void))
{
	function();
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: library-user LIBRARY");

	void *library = dlopen(argv[1], RTLD_LAZY);
	void *function = library ? dlsym(library, "library_function") : NULL;

	if (!function)
		errx(1, "%s", dlerror());
	announce_ready();
	for (;;)
		call_library(function);
}
