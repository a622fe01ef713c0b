/* Where the kernel put the sections of a module. A snapshot does not say, but its symbols do. */
#pragma once

#include "lib/symbols/debug-file.h"

/* Sets the file's `code` to those that lie in the image. False if its functions are not the image's. */
bool debug_module_locate(struct debug_file *file, struct object *image);
