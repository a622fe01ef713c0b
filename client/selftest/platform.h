/* What kind of machine this is, without saying which one. Each returns a new value, or NULL if memory is out.
 */
#pragma once

#include <jansson.h>

/* "Intel(R) Xeon(R) ..., cpu family 6, model 85, stepping 7, microcode 0x5003604" */
json_t *platform_cpu(void);
/* The release and the architecture. */
json_t *platform_kernel(void);
/* The kernel's words on each vulnerability that affects the CPU. */
json_t *platform_mitigations(void);
