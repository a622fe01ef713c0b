/* libcurl's functions, once libcurl_load() has succeeded. */
#pragma once

#include <curl/curl.h>

#include "common/base/library.h"

// clang-format off
#define LIBCURL_FUNCTIONS(F) \
	F(curl_, easy_cleanup) F(curl_, easy_getinfo) F(curl_, easy_init) F(curl_, easy_perform) \
	F(curl_, easy_setopt) F(curl_, easy_strerror) F(curl_, global_init) F(curl_, multi_add_handle) \
	F(curl_, multi_cleanup) F(curl_, multi_info_read) F(curl_, multi_init) F(curl_, multi_perform) \
	F(curl_, multi_poll) F(curl_, multi_remove_handle) F(curl_, multi_strerror) F(curl_, multi_wakeup)
// clang-format on

extern struct libcurl {
	LIBCURL_FUNCTIONS(LIBRARY_POINTER)
} libcurl;

int libcurl_load(struct error *error);
