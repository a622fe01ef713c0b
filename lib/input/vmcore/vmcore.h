/* The memory of a kernel that crashed. It is hostile input: any pointer may be wild, and any list endless. */
#pragma once

#include "common/base/error.h"
#include "common/elf/kernel-memory.h"
#include "lib/model/shortage.h"

/* One page can stand for any number of others, so no more is read of a dump than so many times its size. */
#define VMCORE_INFLATION_MAX 1000

struct vmcore;

/* Lack of memory makes it seem that the dump lacks what it has. That is noted, also if opening fails. */
int vmcore_open(const char *path, uint64_t keep_free, struct shortage *shortage, struct vmcore **result,
		struct error *error);
void vmcore_free(struct vmcore *core);
DEFINE_CLEANUP(struct vmcore *, vmcore_free)

bool vmcore_is_cut(const struct vmcore *core);
size_t vmcore_page_size(const struct vmcore *core);

/* A line of VMCOREINFO, such as "OSRELEASE". -ENOENT if there is none. */
int vmcore_info(struct vmcore *core, const char *key, char *value, size_t size);
/* The same as a number: hexadecimal for a SYMBOL(), and decimal for the rest. */
int vmcore_number(struct vmcore *core, const char *key, uint64_t *value);

/* Says where all physical memory is mapped, so that reading there needs no page tables. */
void vmcore_set_linear_map(struct vmcore *core, uint64_t start, uint64_t end);

/* Whether a read has failed because of VMCORE_INFLATION_MAX. */
bool vmcore_is_overinflated(const struct vmcore *core);
/* For a reader that will only read again what it has read. */
void vmcore_lift_inflation_limit(struct vmcore *core);

/* At a kernel address. -ENODATA if any of it is not in the dump, and -EFBIG past that limit. */
int vmcore_read(struct vmcore *core, uint64_t address, void *bytes, size_t size);
/* A number of at most 8 bytes. 0 if it is not in the dump. */
uint64_t vmcore_value(struct vmcore *core, uint64_t address, size_t size);
#define VMCORE_POINTER(core, address) vmcore_value(core, address, sizeof(uint64_t))
/* Cuts a longer string. Returns false if it is not in the dump. */
bool vmcore_string(struct vmcore *core, uint64_t address, char *text, size_t size);
struct kernel_memory vmcore_memory(struct vmcore *core);

/* Visitors return 0 to go on. The walk returns the first other value, or 0 at its end. */

/* Each list_head of a ring but `head` itself. -ENODATA if it breaks off, or has more than `limit`. */
int vmcore_walk_list(struct vmcore *core, uint64_t head, size_t limit,
		     int (*visit)(void *context, uint64_t node), void *context);
/* Every page in the dump, by physical address. The bytes are aligned. */
int vmcore_walk_pages(struct vmcore *core,
		      int (*visit)(void *context, uint64_t physical, const uint8_t *page), void *context);
/* Where the kernel's linear map has this physical address; 0 if that is not known. */
uint64_t vmcore_linear_address(struct vmcore *core, uint64_t physical);
