/* What the code says of an address that is claimed to be a return address, or to be in some function. */
#pragma once

#include "lib/model/code.h"

/* A process at some time. */
struct code_context {
	struct recording *recording;
	int32_t pid;
	uint64_t time;
};

/* Returns whether a call ends there. *target is where to, or 0 if it is indirect. */
bool call_site_before(const struct code_context *context, uint16_t machine, uint64_t address,
		      uint64_t *target);
/* Where the function that holds the address starts; 0 if that is not known. */
uint64_t call_site_function_start(const struct code_context *context, uint64_t address);
/* Whether it is in a PLT stub, for which linkers do not always write frame rules. */
bool call_site_in_stub(const struct code_context *context, uint64_t address);
/* Whether both are known to be in one function. */
bool call_site_same_function(const struct code_context *context, uint64_t a, uint64_t b);
/* Whether a direct call to `target` is a way into the function that holds `address`. */
bool call_site_leads_to(const struct code_context *context, uint64_t target, uint64_t address);
/* Whether it can lead nowhere else: it goes to that function, or to the PLT stub of its name. */
bool call_site_names(const struct code_context *context, uint64_t target, uint64_t address);
