#include "common/base/library.h"

#include <dlfcn.h>
#include <pthread.h>

static int load(const char *name, int version, const char *const *names, void *pointers, struct error *error)
{
	size_t count = 0;
	char soname[64];
	void *function;

	memcpy(&function, pointers, sizeof(function));
	if (function)
		return 0;
	snprintf(soname, sizeof(soname), "%s.so.%d", name, version);

	void *library = dlopen(soname, RTLD_NOW);

	while (names[count])
		count++;
	/* The first comes last, since it says that all are there. */
	while (count-- > 0) {
		function = library ? dlsym(library, names[count]) : NULL;
		if (!function)
			return error_set(error, -ELIBACC, "cannot load a library: %s", dlerror());
		memcpy((void **)pointers + count, &function, sizeof(function));
	}
	return 0;
}

int library_load(const char *name, int version, const char *const *names, void *pointers, struct error *error)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);

	int r = load(name, version, names, pointers, error);

	pthread_mutex_unlock(&lock);
	return r;
}
