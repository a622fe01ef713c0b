#include "common/format/missing-code.h"

#include "common/base/text.h"

void missing_code_warn(struct missing_code *missing, struct manifest *manifest, const char *name,
		       enum code_status why)
{
	if (why == CODE_DATA)
		return;
	for (size_t i = 0; i < missing->count; i++)
		if (streq(missing->named[i], name))
			return;
	if (missing->count == ARRAY_SIZE(missing->named)) {
		missing->others++;
		return;
	}
	missing->named[missing->count++] = name;
	manifest_warn(manifest, "the code of %s is missing: %s", TEXT(name), code_status_text(why));
}

void missing_code_finish(const struct missing_code *missing, struct manifest *manifest)
{
	if (missing->others)
		manifest_warn(manifest, "the code of %zu more mappings is missing", missing->others);
}
