#include "tests/unit/test.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <syslog.h>

#include "common/base/io.h"
#include "common/ini/words.h"
#include "daemon/config/config.h"
#include "daemon/snapshot/store.h"

/* The build names the file, so that the test runs from any folder. */
#ifndef SHIPPED_CONFIG
#define SHIPPED_CONFIG "conf/lookbackd.conf"
#endif

static struct config config;
static struct error error;
static char path[32];

/* With old, as a reload. */
static int load_over(const struct config *old, const char *text, size_t size, char *override)
{
	CLEANUP(closep) int fd = memfd_create("config", MFD_CLOEXEC);
	struct config_origin origin = {{path}, 1, .overrides = &override, .override_count = !!override};

	assert_int_equal(write_all(fd, text, size), 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return old ? config_reload(&origin, old, &config, &error) : config_load(&origin, &config, &error);
}

static int load_bytes(const char *text, size_t size, char *override)
{
	return load_over(NULL, text, size, override);
}

static void load(const char *text)
{
	if (load_bytes(text, strlen(text), NULL) < 0)
		fail_msg("%s", error.text);
}

static void assert_refused(const char *text, const char *message)
{
	assert_int_equal(load_bytes(text, strlen(text), NULL), -EINVAL);
	assert_non_null(startswith(error.text, path));
	assert_string_equal(error.text + strlen(path), message);
}

TEST(an_empty_file_gives_the_defaults)
{
	load("");
	assert_int_equal(config.source, SOURCE_AUTO);
	assert_int_equal(config.ring_size, 4 * MIB);
	assert_int_equal(config.keep_free, KEEP_FREE_AUTO);
	assert_int_equal(config.log_level, LOG_INFO);
	assert_true(config.return_compression);
	assert_string_equal(config.store, "/var/lib/lookback");
	assert_false(config.given.store || config.given.cpus || config.given.snapshot_on_exit);
}

TEST(every_key_reaches_its_field)
{
	load("Source=intel_pt\nTrace=user\nCPUs=1-2,5\nCGroup=a.slice\nSampleFrequency=7\nRingSize=64K\n"
	     "ReturnCompression=no\nCycleAccurate=yes\nAddressFilter=vfs_read , 0xff00 - ff10\nMemoryMax=9M\n"
	     "JournalSize=2M\nStore=/"
	     "s\nMaxFiles=3\nMaxUse=5M\nKeepFree=6M\nMaxSnapshot=7M\nSnapshotOnExit=no\n"
	     "Cache=/c\nCacheMax=8M\nMaxObject=1M\nCodeWait=2.5s\nSocket=/k\nLogLevel=warning\n"
	     "Precise=yes\nUnwind=dwarf\nStackSize=16K\nWaitStacks=no\nWaitFrequency=11");
	assert_string_equal(source_choice_name(config.source), "intel_pt");
	assert_int_equal(config.trace, TRACE_USER);
	assert_int_equal(config.cpus.words[0], 0x26);
	assert_string_equal(config.cgroup, "a.slice");
	assert_int_equal(config.sample_frequency, 7);
	assert_true(config.precise);
	assert_int_equal(config.unwind, UNWIND_DWARF);
	assert_int_equal(config.stack_size, 16 * KIB);
	assert_int_equal(config.wait_stacks, WAITS_NO);
	assert_int_equal(config.wait_frequency, 11);
	assert_int_equal(config.ring_size, 64 * KIB);
	assert_true(!config.return_compression && config.cycle_accurate && !config.snapshot_on_exit);
	assert_string_equal(config.address_filter, "vfs_read,0xff00-ff10");
	assert_int_equal(config.memory_max, 9 * MIB);
	assert_int_equal(config.journal_size, 2 * MIB);
	assert_string_equal(config.store, "/s");
	assert_int_equal(config.max_files, 3);
	assert_int_equal(config.max_use, 5 * MIB);
	assert_int_equal(config.keep_free, 6 * MIB);
	assert_int_equal(config.max_snapshot, 7 * MIB);
	assert_string_equal(config.cache, "/c");
	assert_int_equal(config.cache_max, 8 * MIB);
	assert_int_equal(config.max_object, MIB);
	assert_int_equal(config.code_wait, 2500 * NSEC_PER_MSEC);
	assert_string_equal(config.socket, "/k");
	assert_int_equal(config.log_level, LOG_WARNING);
	assert_true(config.given.cpus && config.given.ring_size && config.given.store && config.given.cache &&
		    config.given.socket && config.given.snapshot_on_exit);
}

TEST(the_shipped_file_shows_every_default)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	struct config defaults;
	int keys = 0;

	load("");
	memcpy(&defaults, &config, sizeof(config));
	assert_int_equal(read_file_at(AT_FDCWD, SHIPPED_CONFIG, MIB, &text), 0);
	for (char *line = (char *)text.data; (line = strstr(line, "\n#")); line++) {
		if (line[2] != ' ') {
			line[1] = ' ';
			keys++;
		}
	}
	assert_int_equal(keys, 32);
	load((char *)text.data);
	assert_memory_equal(&config, &defaults, offsetof(struct config, given));
}

TEST(spellings_are_read_alike)
{
	static const char *const files[] = {
		"RingSize=8M\nStore=/a b\n",
		"[Recorder]\r\nRingSize=8m\r\nStore=/a b\r\n",
		"RingSize\u00a0=\u00a08M\nStore=/a\u00a0b\u00a0\n",
		"RingSize=8MiB\rStore=/a b",
		"\xef\xbb\xbfRingSize=8 MiB\n\xef\xbb\xbfStore=/a b\n",
		"  [ recorder ] # here\n\tringsize = 8192K \n    STORE\t=\t/a b\t\n",
		"RingSize=\"8M\"\nStore = '/a b' ; why\n",
		"RingSize=1M\nRingSize: 8M # the last one holds\n\n; Store=/c\nStore=/a b ; why\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		load(files[i]);
		assert_int_equal(config.ring_size, 8 * MIB);
		assert_string_equal(config.store, "/a b");
	}
	load("Store=\"/a #b ;c\"\nCache=/d#e;f=g:h");
	assert_string_equal(config.store, "/a #b ;c");
	assert_string_equal(config.cache, "/d#e;f=g:h");
}

TEST(long_lines_are_read_whole)
{
	char text[4096];

	for (int length = 180; length < 1000; length++) {
		snprintf(text, sizeof(text), "#%*sMaxFiles=1\nStore=/%0*d\n", length, "", length, 7);
		load(text);
		assert_int_equal(config.max_files, 100);
		assert_int_equal(strlen(config.store), length + 1);
		assert_int_equal(config.store[length], '7');
	}
}

TEST(errors_name_file_line_and_key)
{
	assert_refused("\r\n\r\nRingSize=big\r\n",
		       ":3: RingSize=big: expected a size such as 512K, 4M or 1.5G");
	assert_refused("RingSize=3M", ":1: RingSize=3M: expected a power of two, such as 2 MiB or 4 MiB");
	assert_refused("RingSize=4", ":1: RingSize=4: expected a size from 4 KiB to 1 GiB");
	assert_refused("#\nTrace=all", ":2: Trace=all: expected both, kernel or user");
	assert_refused("MaxFiles=-1", ":1: MaxFiles=-1: expected a whole number from 0 to 1000000");
	assert_refused("CycleAccurate=maybe", ":1: CycleAccurate=maybe: expected yes or no");
	assert_refused("Store=here", ":1: Store=here: expected an absolute path");
	assert_refused("Store=\"/a", ":1: Store: the quotes must enclose the whole value");
	assert_refused("Ringsize=4M\nRing=4M\nBad=1", ":2: Ring: unknown key");
	assert_refused("RingSize 4M\nBad=1", ":1: expected KEY=VALUE");
	assert_refused("Store=/a\n  /b", ":2: expected KEY=VALUE");
	assert_refused("=1", ":1: expected KEY=VALUE");
	assert_refused("\n[Other]\n", ":2: [Other]: unknown section; expected [Recorder] or [Trigger NAME]");
	assert_refused("[Recorder] MaxFiles=1", ":1: expected [SECTION] on a line of its own");
	assert_int_equal(load_bytes("\xff\xfeS\0", 4, NULL), -EINVAL);
	assert_non_null(strstr(error.text, "UTF-16"));
}

TEST(bad_filters_are_refused)
{
	static char *const filters[] = {"AddressFilter=a,,b", "AddressFilter=a,",
					"AddressFilter=a b",  "AddressFilter=20-10",
					"AddressFilter=0x10", "AddressFilter=1-10000000000000000"};

	for (size_t i = 0; i < ARRAY_SIZE(filters); i++)
		assert_int_equal(load_bytes("", 0, filters[i]), -EINVAL);
}

TEST(overrides_beat_the_file)
{
	assert_int_equal(load_bytes("Store=/a", 8, "Store=b #c"), 0);
	assert_string_equal(config.store, "b #c");
	assert_int_equal(load_bytes("Store=/a", 8, "Store="), -EINVAL);
	assert_int_equal(load_bytes("CPUs=1", 6, "CPUs="), 0);
	assert_false(config.given.cpus);
	assert_int_equal(load_bytes("", 0, "Store"), -EINVAL);
	assert_string_equal(error.text, "--set: Store: expected KEY=VALUE");
}

static const struct trigger_config *trigger_called(const char *name)
{
	for (size_t i = 0; i < config.trigger_count; i++)
		if (streq(config.triggers[i].name, name))
			return &config.triggers[i];
	fail_msg("no trigger %s", name);
	return NULL;
}

TEST(sections_add_triggers_or_change_built_in_ones)
{
	load("[Trigger slow]\nType=function\nFunction=f\nSlowerThan=2ms\n[Recorder]\nDefaultTriggers=no\n"
	     "[ trigger  OOPS ]\nEnabled=yes\nMaxFiles=4\n[Trigger slow]\nDelay=1s\n");
	assert_int_equal(config.trigger_count, BUILT_IN_TRIGGERS + 1);
	assert_int_equal(config.max_files, 100);
	assert_true(trigger_called("slow")->enabled && trigger_called("oops")->enabled);
	assert_false(trigger_called("warning")->enabled);
	assert_int_equal(trigger_called("oops")->max_files, 4);
	assert_int_equal(trigger_called("slow")->slower_than, 2 * NSEC_PER_MSEC);
	assert_int_equal(trigger_called("slow")->delay, NSEC_PER_SEC);

	assert_int_equal(load_bytes("", 0, "Trigger.hung-task.Enabled=no"), 0);
	assert_true(trigger_called("lockup")->enabled && !trigger_called("hung-task")->enabled);
}

TEST(a_section_with_a_type_keeps_the_name_of_a_newer_built_in_trigger)
{
	load("DefaultTriggers=no\n[Trigger OOM-kill]\nType=tracepoint\nTracepoint=oom:mark_victim\n"
	     "[Trigger rcu-stall]\nType=kernel-log\nPattern=mine\n[Trigger Service-Failure]\nMaxFiles=4\n"
	     "[Trigger oom]\nType=pressure\nResource=memory\nThreshold=1s\n");

	const struct trigger_config *own = trigger_called("OOM-kill"),
				    *changed = trigger_called("service-failure");

	assert_true(own->type == TRIGGER_TRACEPOINT && own->enabled && !own->built_in && !*own->pattern);
	assert_true(trigger_called("rcu-stall")->enabled && trigger_called("rcu-stall")->pattern_given);
	assert_true(trigger_called("oom")->enabled && trigger_called("oom")->type == TRIGGER_PRESSURE);
	assert_true(changed->type == TRIGGER_SERVICE_FAILURE && !changed->enabled && changed->max_files == 4);
}

TEST(hung_tasks_are_found_in_the_log_only_if_the_section_says_so)
{
	load("[Trigger hung-task]\nDelay=1s");
	assert_int_equal(trigger_called("hung-task")->type, TRIGGER_HUNG_TASK);
	load("[Trigger hung-task]\nPattern=^INFO: task postgres");
	assert_int_equal(trigger_called("hung-task")->type, TRIGGER_KERNEL_LOG);
	assert_string_equal(trigger_called("hung-task")->pattern, "^INFO: task postgres");
	load("[Trigger hung-task]\nType=kernel-log");
	assert_int_equal(trigger_called("hung-task")->type, TRIGGER_KERNEL_LOG);
	assert_string_equal(trigger_called("hung-task")->pattern, "^INFO: task .* blocked .*for more than ");
}

TEST(built_in_triggers_take_no_room_from_the_users)
{
	char text[4096], *end = text;

	for (int i = 0; i < 32; i++)
		end += sprintf(end, "[Trigger t%d]\nType=function\nFunction=f\n", i);
	load(text);
	assert_true(trigger_called("t31")->enabled && trigger_called("oom-kill")->enabled);
	end = stpcpy(end, "[Trigger more]");
	assert_int_equal(load_bytes(text, (size_t)(end - text), NULL), -EINVAL);
	assert_non_null(strstr(error.text, "more than 32 triggers"));
}

TEST(unsound_triggers_are_refused)
{
	static const char *const cases[][2] = {
		{"[Trigger a]", "[Trigger a]: Type= is missing"},
		{"[Trigger a]\nType=function", "Type=function needs Function="},
		{"[Trigger oops]\nFunction=f", "Type=kernel-log takes no Function="},
		{"[Trigger oops]\nPattern=(", ":2: Pattern=(: not a regular expression"},
		{"[Trigger a]\nTracepoint=../x:y", "expected GROUP:NAME"},
		{"[Trigger a]\nType=pressure\nResource=io\nThreshold=3s",
		 "Threshold= is longer than Window="},
		{"[Trigger a]\nRingSize=4M", ":2: RingSize: unknown key"},
		{"[Trigger ../a]", "a trigger's name is up to 32 letters"},
		{"[Trigger a--b]", "a trigger's name is up to 32 letters"},
		{"ExecOnSnapshot=upload now", "expected a program's absolute path"},
		{"ExecOnSnapshot=/upload 'now", "a quote is not closed"},
		{"ExecOnSnapshot=/upload \\\n  now", "lines do not continue"},
		{"ExecOnSnapshot=/upload \\x00", "expected an escape from"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (load_bytes(cases[i][0], strlen(cases[i][0]), NULL) != -EINVAL ||
		    !strstr(error.text, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], error.text);
}

TEST(doubtful_limits_are_refused)
{
	static const char *const cases[][2] = {
		{"MaxUse=500", "MaxUse=500: expected a size with its unit"},
		{"MaxUse=500000", "with its unit"},
		{"MaxUse=500B", "expected a size from 64 KiB"},
		{"MaxUse=1.500M", "group digits"},
		{"MaxUse=1,5G", "expected a size such as"},
		{"KeepFree=500", "with its unit"},
		{"KeepFree=10%", "expected a size such as"},
		{"CacheMax=100000", "with its unit"},
		{"MaxSnapshot=100000", "with its unit"},
		{"MaxObject=4096", "with its unit"},
		{"MaxFiles=1.000", "expected a whole number"},
		{"MaxFiles=", "expected a value"},
		{"MaxUse=\"\"", "expected a value"},
		{"Store=", "expected a value"},
		{"Store=/aMaxFiles=0", "MaxFiles is part of the value"},
		{"Store=/a maxuse = 0", "MaxUse is part of the value"},
		{"ExecOnSnapshot=/up 'a'MaxUse=0", "MaxUse is part of the value"},
		{"ExecOnSnapshot=/up[Trigger oops]", "Trigger is part of the value"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *line = (char *)cases[i][0];

		if (load_bytes(line, strlen(line), NULL) != -EINVAL || !strstr(error.text, cases[i][1]) ||
		    load_bytes("", 0, line) != -EINVAL || !strstr(error.text, cases[i][1]))
			fail_msg("%s: %s", line, error.text);
	}
	assert_int_equal(load_bytes("", 0, "Trigger.oops.MaxUse=100000"), -EINVAL);
	assert_int_equal(load_bytes("MaxUse=9G\nMaxUse=1G", 19, NULL), -EINVAL);
	assert_non_null(strstr(error.text, ":1 sets it too"));
	load("MaxUse=0\nMaxUse=0\nKeepFree=0\nCacheMax=1.25G\n[Trigger oops]\nMaxUse=1M\n[Trigger "
	     "lockup]\nMaxUse=2M");
	assert_true(!config.max_use && !config.keep_free && config.cache_max == 1280 * MIB);
}

TEST(a_comment_may_mention_a_limit_but_not_swallow_it)
{
	static const char *const swallowed[] = {
		"# Keep all.MaxFiles=0",    "#MaxUse=4GMaxUse=0",       "#MaxUse=4G MaxFiles=0",
		"Trace=user # whyMaxUse=0", "[Recorder] # ourmaxuse=0", "# Few.[Trigger oops]\nMaxFiles=1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(swallowed); i++)
		if (load_bytes(swallowed[i], strlen(swallowed[i]), NULL) != -EINVAL ||
		    !strstr(error.text, "is part of a comment"))
			fail_msg("%s: %s", swallowed[i], error.text);
	load("# MaxUse=0 and MaxFiles=0 keep all (KeepFree=0 too); see `Store=` and [Trigger NAME].\n"
	     "#MaxUse=1G # or MaxFiles=3\n## MaxFiles=2\n;MaxFiles=2\n# --set Trigger.oops.MaxFiles=3, "
	     "restore=no\n"
	     "ExecOnSnapshot=/up --store=a --cgroup=b Source=x ContentType=y 'MaxUse=1'");
	assert_int_equal(config.max_files, 100);
}

TEST(a_reload_tightens_a_limit_only_on_purpose)
{
	static const char *const cases[][3] = {
		{"MaxFiles=0", "", "MaxFiles= is gone"},
		{"MaxUse=9G", "MaxFiles=9", "MaxUse= is gone"},
		{"KeepFree=0", "", "KeepFree= is gone"},
		{"CacheMax=9G", "", "CacheMax= is gone"},
		{"[Trigger oops]\nMaxFiles=99", "", "[Trigger oops]: MaxFiles= is gone"},
		{"", "Store=/small\nMaxUse=1M", "MaxUse= would delete from the old folder"},
		{"MaxUse=9G", "MaxUse=4G", NULL},
		{"MaxFiles=2\nKeepFree=9G", "", NULL},
		{"MaxUse=1M", "Store=/other\nMaxUse=1M", NULL},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		load(cases[i][0]);
		assert_int_equal(load_over(&config, cases[i][1], strlen(cases[i][1]), NULL),
				 cases[i][2] ? -EINVAL : 0);
		assert_true(!cases[i][2] || startswith(error.text, cases[i][2]));
	}
}

TEST(commands_are_quoted_as_for_systemd)
{
	static const char *const cases[][2] = {
		{"\"/my tools/up\" --fast", "/my tools/up|--fast|"},
		{"'/my tools/up'", "/my tools/up|"},
		{"/up \"see #12\" 'a ; b' # isn't that all?", "/up|see #12|a ; b|"},
		{"/up --to=\"a b\"c '' $HOME %h", "/up|--to=a bc||$HOME|%h|"},
		{"/up \"a \\\" #b\" 'it'\\''s' a\\ b \\;", "/up|a \" #b|it's|a b|;|"},
		{"/up \\x41\\102\\s\\t\\\\ 'a\\.b'", "/up|AB \t\\|a\\.b|"},
		{"\"/bin/sh -c 'a #b'\"", "/bin/sh|-c|a #b|"},
		{"\"\"", ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char line[128], *end;
		struct words words;

		snprintf(line, sizeof(line), "ExecOnSnapshot=%s", cases[i][0]);
		load(line);
		assert_int_equal(words_split(config.exec_on_snapshot, &words, NULL), 0);
		for (end = words.text; words.count--; *end++ = '|')
			end += strlen(end);
		assert_string_equal(words.text, cases[i][1]);
	}
	load("[Trigger process-crash]\nFilter=comm != \"a #1\" # why");
	assert_string_equal(trigger_called("process-crash")->filter, "comm != \"a #1\"");
}

TEST(a_failure_changes_nothing)
{
	load("MaxFiles=3");
	assert_refused("MaxFiles=4\nBad=1", ":2: Bad: unknown key");
	assert_int_equal(
		config_load(&(struct config_origin){{"/proc/none"}, .path_count = 1}, &config, &error),
		-ENOENT);
	assert_int_equal(config.max_files, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_file_gives_the_defaults),
		cmocka_unit_test(every_key_reaches_its_field),
		cmocka_unit_test(the_shipped_file_shows_every_default),
		cmocka_unit_test(spellings_are_read_alike),
		cmocka_unit_test(long_lines_are_read_whole),
		cmocka_unit_test(errors_name_file_line_and_key),
		cmocka_unit_test(bad_filters_are_refused),
		cmocka_unit_test(overrides_beat_the_file),
		cmocka_unit_test(sections_add_triggers_or_change_built_in_ones),
		cmocka_unit_test(a_section_with_a_type_keeps_the_name_of_a_newer_built_in_trigger),
		cmocka_unit_test(hung_tasks_are_found_in_the_log_only_if_the_section_says_so),
		cmocka_unit_test(built_in_triggers_take_no_room_from_the_users),
		cmocka_unit_test(unsound_triggers_are_refused),
		cmocka_unit_test(doubtful_limits_are_refused),
		cmocka_unit_test(a_comment_may_mention_a_limit_but_not_swallow_it),
		cmocka_unit_test(a_reload_tightens_a_limit_only_on_purpose),
		cmocka_unit_test(commands_are_quoted_as_for_systemd),
		cmocka_unit_test(a_failure_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
