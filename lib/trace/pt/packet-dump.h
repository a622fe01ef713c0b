/* A trace as its packets, one a line, for people who debug decoders and hardware. */
#pragma once

#include "lib/model/recording.h"

int packets_dump(struct recording *recording, size_t cpu_index, FILE *out);
