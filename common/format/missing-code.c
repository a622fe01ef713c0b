#include "common/format/missing-code.h"

#include "common/base/text.h"

#define ONE_IS_MISSING " is missing: "
#define MORE_ARE_MISSING " more mappings is missing"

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
	manifest_warn(manifest, "the code of %s" ONE_IS_MISSING "%s", TEXT(name), code_status_text(why));
}

void missing_code_finish(const struct missing_code *missing, struct manifest *manifest)
{
	if (missing->others)
		manifest_warn(manifest, "the code of %zu" MORE_ARE_MISSING, missing->others);
}

size_t missing_code_warnings(const struct manifest *manifest)
{
	size_t count = 0;

	for (size_t i = 0; i < manifest->warning_count; i++)
		count += strstr(manifest->warnings[i], ONE_IS_MISSING) ||
			 strstr(manifest->warnings[i], MORE_ARE_MISSING);
	return count;
}
