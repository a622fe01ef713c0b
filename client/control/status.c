/* `lookback status`: what the daemon is doing. */
#include <inttypes.h>
#include <stdarg.h>

#include "client/cli.h"
#include "client/control/request.h"
#include "client/output.h"
#include "common/text.h"

static PRINTF_LIKE(2, 3) void print_row(const char *label, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printf("%-10s %s\n", label, TEXT(text));
}

static void print_member(const char *label, const json_t *object, const char *key)
{
	if (member_text(object, key, NULL))
		print_row(label, "%s", member_text(object, key, NULL));
}

static void print_texts(const char *label, const char *prefix, const json_t *texts)
{
	for (size_t i = 0; i < json_array_size(texts); i++)
		if (json_is_string(json_array_get(texts, i)))
			print_row(label, "%s%s", prefix, json_string_value(json_array_get(texts, i)));
}

static void print_sources(const json_t *status)
{
	const char *source = member_text(status, "source", "none");
	const char *why = member_text(status, "why", NULL), *trace = member_text(status, "trace", NULL);

	if (why)
		print_row("source", "%s (%s)", source, why);
	else if (!streq(source, "sampling") && member_number(status, "ring_size"))
		print_row("source", "%s, %s for each CPU", source,
			  TEXT_SIZE(member_number(status, "ring_size")));
	else
		print_row("source", "%s", source);
	if (member_text(status, "sampler", NULL))
		print_row("samples", "%s at %" PRIu64 " Hz", member_text(status, "sampler", NULL),
			  member_number(status, "sample_frequency"));
	if (trace)
		print_row("code", "%s", streq(trace, "both") ? "kernel and user" : trace);
	print_member("scope", status, "scope");
}

/* One row for each run of neighbours in the same state. */
static void print_cpus(const json_t *cpus)
{
	for (size_t i = 0, end; i < json_array_size(cpus); i = end) {
		const char *state = member_text(json_array_get(cpus, i), "state", "");
		uint64_t first = member_number(json_array_get(cpus, i), "cpu"), last = first;

		for (end = i + 1; member_number(json_array_get(cpus, end), "cpu") == last + 1 &&
				  streq(member_text(json_array_get(cpus, end), "state", ""), state);
		     end++)
			last++;
		if (first == last)
			print_row(i ? "" : "cpus", "%" PRIu64 " %s", first, state);
		else
			print_row(i ? "" : "cpus", "%" PRIu64 "-%" PRIu64 " %s", first, last, state);
	}
}

static void print_summary(const json_t *status, bool recording)
{
	const json_t *store = json_object_get(status, "store"),
		     *counts = json_object_get(status, "snapshots"),
		     *memory = json_object_get(status, "memory");
	uint64_t files = member_number(store, "files");

	printf("lookbackd %s (pid %" PRIu64 ") is %s\n", TEXT(member_text(status, "version", "?")),
	       member_number(status, "pid"), recording ? "recording" : "not recording");
	print_sources(status);
	print_cpus(json_object_get(status, "cpus"));
	if (member_number(memory, "max"))
		print_row("memory", "%s of %s", TEXT_SIZE(member_number(memory, "used")),
			  TEXT_SIZE(member_number(memory, "max")));
	if (counts)
		print_row("snapshots", "%" PRIu64 " taken, %" PRIu64 " failed",
			  member_number(counts, "taken"), member_number(counts, "failed"));
	print_member("last error", counts, "last_error");
	print_row("store", "%s: %" PRIu64 " file%s, %s", member_text(store, "path", "?"), files,
		  plural(files), TEXT_SIZE(member_number(store, "size")));
	print_member("newest", store, "newest");
	print_texts("a crash", "would lose ", json_object_get(status, "crash_loses"));
	print_texts("warning", "", json_object_get(status, "warnings"));
}

int command_status(const struct cli *cli)
{
	json_auto_t *status = NULL;
	struct error error;

	if (request_get(cli_socket(cli), "/v1/status", &status, &error) < 0)
		return cli_fail("%s", error.text);
	bool recording = json_is_true(json_object_get(status, "recording"));

	if (cli->json)
		print_answer(status);
	else
		print_summary(status, recording);
	return recording ? EXIT_SUCCESS : EXIT_FAILURE;
}
