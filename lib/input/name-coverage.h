/* For which time a file can name tasks and code. */
#pragma once

#include "lib/model/recording.h"

/*
 * Once a CPU has its tracks, samples and waits: notes those that lie in code whose names were lost. Code that
 * never had any, such as a JIT's, is no loss. Returns 0 or -ENOMEM.
 */
int name_coverage_scan(const struct recording *recording, struct recording_cpu *cpu);
/* Adds to recording->names what that has found, and what the journal itself shows. Returns 0 or -ENOMEM. */
int name_coverage_read(struct recording *recording);
