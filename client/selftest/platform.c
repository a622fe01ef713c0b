#include "client/selftest/platform.h"

#include <glob.h>
#include <sys/utsname.h>

#include "common/base/io.h"
#include "common/base/text.h"

static bool identifies_model(const char *key)
{
	static const char *const keys[] = {"cpu family",      "model",       "stepping", "microcode",
					   "CPU implementer", "CPU variant", "CPU part", "CPU revision"};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (streq(key, keys[i]))
			return true;
	return false;
}

json_t *platform_cpu(void)
{
	CLEANUP(fclosep) FILE *info = fopen("/proc/cpuinfo", "re");
	char line[8192], name[128] = "", numbers[512] = "";

	/* An empty line ends the first CPU. */
	while (info && fgets(line, sizeof(line), info) && *line != '\n') {
		size_t length = strlen(numbers);
		char key[32], value[sizeof(name)];

		if (sscanf(line, "%31[^\t:] : %127[^\n]", key, value) != 2)
			continue;
		if (streq(key, "model name"))
			memcpy(name, value, sizeof(name));
		else if (identifies_model(key))
			snprintf(numbers + length, sizeof(numbers) - length, ", %s %s", key, value);
	}
	snprintf(line, sizeof(line), "%s%s", name, numbers);
	return text_json(startswith(line, ", ") ?: line);
}

json_t *platform_kernel(void)
{
	struct utsname names = {0};
	char text[sizeof(names.release) + sizeof(names.machine)];

	uname(&names);
	snprintf(text, sizeof(text), "%s %s", names.release, names.machine);
	return text_json(text);
}

json_t *platform_mitigations(void)
{
	json_t *json = json_object();
	glob_t files;

	if (glob("/sys/devices/system/cpu/vulnerabilities/*", 0, NULL, &files) != 0)
		return json;
	for (size_t i = 0; i < files.gl_pathc; i++) {
		char state[512];

		if (read_line(state, sizeof(state), "%s", files.gl_pathv[i]) >= 0 &&
		    !streq(state, "Not affected"))
			json_object_set_new(json, basename(files.gl_pathv[i]), text_json(state));
	}
	globfree(&files);
	return json;
}
