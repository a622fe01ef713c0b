#!/usr/bin/env bats
# .ci/layers, on a copy of the sources and the built objects into which a violation is planted.

load ../lib/common

setup_file() {
	local root=$BATS_TEST_DIRNAME/../.. copy=$BATS_FILE_TMPDIR/tree
	mkdir -p "$copy/build"
	cp -r "$root"/{.ci,common,lib,client,daemon,gateway} "$copy"
	cp -rs "$BUILD"/{common,lib,client,daemon,gateway} "$copy/build"
}

setup() {
	cd "$BATS_FILE_TMPDIR/tree" || return
	find . -name 'planted*' -prune -exec rm -r {} +
}

# plant FOLDER LINE...: a source file, with its object.
plant() {
	mkdir -p "$1" "build/$1"
	printf '%s\n' "${@:2}" >"$1/planted.c"
	grep -v '#include "' "$1/planted.c" | cc -w -c -x c - -o "build/$1/planted.o"
}

# finds LINE...: these and no others, in this order.
finds() {
	BUILD=build run -1 .ci/layers
	diff <(printf '%s\n' "$@") <(echo "$output")
}

@test "the tree keeps to its layers, and a use of a lower one is allowed" {
	plant lib/export/perf '#include "lib/model/recording.h"' 'void f() { recording_free(); }'
	plant daemon '#include "daemon/api/server.h"'
	BUILD=build run -0 .ci/layers
	[[ -z $output ]]
}

@test "an include from above, or from another program, fails" {
	plant client '#include "daemon/sys/log.h"'
	plant common/base '#include "common/format/manifest.h"' '#include "../format/object.h"'
	plant daemon/api '#include "daemon/recorder.h"'
	plant daemon/code/user '#include "daemon/snapshot/store.h"' '#include "lib/model/code.h"'
	plant gateway '#include "daemon/sys/log.h"'
	echo '#include <lib/input/open.h>' >lib/model/planted.h
	finds 'client/planted.c: includes daemon/sys/log.h, which is not below client/' \
		'common/base/planted.c: includes ../format/object.h, which is not a path from the root' \
		'common/base/planted.c: includes common/format/manifest.h, which is not below common/base/' \
		'daemon/api/planted.c: includes daemon/recorder.h, which is not below daemon/api/' \
		'daemon/code/user/planted.c: includes daemon/snapshot/store.h, which is not below daemon/code/' \
		'daemon/code/user/planted.c: includes lib/model/code.h, which is not below daemon/code/' \
		'gateway/planted.c: includes daemon/sys/log.h, which is not below gateway/' \
		'lib/model/planted.h: includes lib/input/open.h, which is not below lib/model/'
}

@test "a symbol from above fails without any include" {
	plant daemon/sys 'void recording_free(); void f() { recording_free(); }'
	plant lib/model 'int recording_open(); void f() { recording_open(); }'
	finds 'daemon/sys/planted.c: links to recording_free in lib/model/recording.c, which is not below daemon/sys/' \
		'lib/model/planted.c: links to recording_open in lib/input/open.c, which is not below lib/model/'
}

@test "a library that prints, reads options, or sets a handler or the allocator fails" {
	local code=('#include <getopt.h>' '#include <malloc.h>' '#include <signal.h>' '#include <unistd.h>')
	plant common/ini "${code[@]}" 'void f() { getopt_long(0, 0, 0, 0, 0); mallopt(0, 0); sigaction(0, 0, 0); }'
	plant lib/trace "${code[@]}" 'void f() { puts("a"); fflush(stderr); write(STDOUT_FILENO, "", 0); }'
	plant client "${code[@]}" 'void f() { puts("a"); mallopt(0, 0); }'
	finds "common/ini/planted.c: uses getopt_long, and the command line is the program's" \
		"common/ini/planted.c: uses mallopt, and an allocator setting is the program's" \
		"common/ini/planted.c: uses sigaction, and a signal handler is the program's" \
		"lib/trace/planted.c: uses STDOUT_FILENO, and a standard stream is the program's" \
		"lib/trace/planted.c: uses puts, and a standard stream is the program's" \
		"lib/trace/planted.c: uses stderr, and a standard stream is the program's"
}

@test "a folder of 21 sources fails, and so does one that is in no layer" {
	mkdir lib/planted lib/trace/planted-{full,crowded}
	touch lib/planted/a.c lib/trace/planted-full/{1..20}.c lib/trace/planted-crowded/{1..21}.c
	finds 'lib/planted/a.c: is in no layer' 'lib/trace/planted-crowded/: has 21 .c files, which is more than 20'
}

@test "a client that outgrows the library fails" {
	find lib -name '*.[ch]' -exec cat {} + | tr -cd '\n' >client/planted.h
	BUILD=build run -1 .ci/layers
	[[ ${#lines[@]} == 1 && $output == 'client/: has '*' lines, and should have fewer than the '*' of lib/' ]]
}
