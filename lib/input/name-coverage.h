/* For which time the journal can name tasks and code. */
#pragma once

#include "lib/model/recording.h"

/* Adds to recording->names what the journal itself shows. Returns 0 or -ENOMEM. */
int name_coverage_read(struct recording *recording);
