#include "lib/export/trim/trim.h"

#include "client/out-file.h"
#include "lib/export/trim/code.h"
#include "lib/model/perf-records.h"
#include "lib/trace/format.h"

static int copy_manifest(const struct manifest *original, struct manifest *copy, struct error *error)
{
	struct manifest without_cpus = *original;

	without_cpus.cpu_count = 0;

	json_auto_t *json = manifest_to_json(&without_cpus);
	CLEANUP(freep) char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;

	return text ? manifest_parse(text, strlen(text), copy, error) : -ENOMEM;
}

static int describe(struct reading *reading, struct manifest *manifest)
{
	const struct perf_layout layout = {.sample_type = RECORD_TRAILER_FIELDS, .sample_id_all = true};
	int r = copy_manifest(&reading->recording->manifest, manifest, &reading->error);

	if (r < 0)
		return r;
	manifest->layouts[STREAM_EVENTS] = manifest->layouts[STREAM_SWITCHES] = layout;
	manifest->layouts[STREAM_SAMPLES] = manifest->layouts[STREAM_WAITS] =
		(struct perf_layout){.sample_type = RECORD_SAMPLE_FIELDS, .sample_id_all = true};
	if (!trim_keeps_cause(reading))
		manifest->cause = (struct trigger_cause){0};
	if (!trim_keeps_waits(reading))
		manifest->recorder.wait_frequency = 0;
	manifest->trimmed.code = true;
	manifest->trimmed.cpus |= reading->cli->filter.by_cpu;
	manifest->trimmed.tasks |= query_chooses_tasks(&reading->query);
	manifest->trimmed.from = MAX(manifest->trimmed.from, reading->query.from);
	if (reading->query.until != TIME_NEVER &&
	    (!manifest->trimmed.until || reading->query.until < manifest->trimmed.until))
		manifest->trimmed.until = reading->query.until;
	return query_chooses_tasks(&reading->query) ? hide_other_tasks(manifest) : 0;
}

static int refuse_damage(struct reading *reading)
{
	int r = reader_check(reading->reader, &reading->error);

	if (r < 0 || !reading->recording->damage_count)
		return r;
	return error_set(&reading->error, -EBADMSG, "%s is damaged, which a trimmed copy would hide",
			 reading->reader->path);
}

int trim_view(struct reading *reading, struct snapshot_parts *parts)
{
	struct trim trim = {.reading = reading, .parts = parts, .first = TIME_NEVER};
	CLEANUP(used_code_done) struct used_code used = {0};
	int r = refuse_damage(reading);

	if (r >= 0)
		r = trace_load_library(reading->recording->manifest.trace_format, &reading->error);
	if (r >= 0)
		r = describe(reading, &parts->manifest);
	for (size_t i = 0; i < reading->recording->manifest.cpu_count && r >= 0; i++)
		if (query_has_cpu_index(&reading->query, i))
			r = trim_cpu(&trim, &reading->recording->cpus[i]);
	if (r < 0)
		return r;
	if (trim.first > trim.last)
		return error_set(
			&reading->error, -ENODATA, "%s holds no trace and no sample of what was chosen%s",
			reading->reader->path,
			reading->cli->filter.from > 0 ? ": times before the trigger are negative" : "");
	trim.last = MAX(trim.last, reading->query.until);
	if ((r = trim_code(&trim, &used)) < 0 || (r = trim_journal(&trim, &used)) < 0)
		return r;
	return refuse_damage(reading);
}

static int trim(struct reading *reading)
{
	const char *output = reading->cli->output;
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = out_file_spare_input(output, reading->reader->path, &reading->error);

	if (r >= 0)
		r = trim_view(reading, &parts);
	if (r >= 0)
		r = out_file_open(output, &file, &reading->error);
	if (r >= 0)
		r = snapshot_write(&parts, file.fd, &reading->error);
	return r < 0 ? r : out_file_commit(&file, &reading->error);
}

int command_trim(const struct cli *cli)
{
	if (!cli->output)
		return cli_usage_error(cli, "trim needs -o OUT, or -o - for standard output");
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(
			cli, "a snapshot is not for a terminal: redirect the output, or use -o FILE");
	return reading_run(cli, trim);
}
