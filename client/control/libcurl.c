#include "client/control/libcurl.h"

struct libcurl libcurl;

int libcurl_load(struct error *error)
{
	static const char *const names[] = {LIBCURL_FUNCTIONS(LIBRARY_NAME) NULL};

	return library_load("libcurl", 4, names, &libcurl, error);
}
