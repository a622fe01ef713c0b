#!/usr/bin/env bats
# User code that comes, goes and changes inside the window.
load ../lib/vm
load ../lib/secrets
load ../lib/perf-export

without_kernel() {
	LC_ALL=C grep -v ' ffff[0-9a-f]\{12\} => ffff'
}

# Counting is slow, so the tests of a scenario share it.
branches_of() {
	local counted=$BATS_FILE_TMPDIR/$1
	scenario "$1"
	[[ -f $counted ]] || { count_branches all without_kernel && cp "$BATS_TEST_TMPDIR/branches" "$counted"; }
	cp "$counted" "$BATS_TEST_TMPDIR/branches"
}

assert_exact() {
	assert_report all '.gaps == []' 'all(.cpus[]; .wrapped | not)'
	judge_branches all
}

# assert_branches COUNT COMM FROM_NAME TO_NAME
assert_branches() {
	local count
	count=$(branches_where "comm == \"$2\" && from_name == \"$3\" && to_name == \"$4\"")
	((count == $1)) || { echo "$2 has $count branches from $3 to $4, not $1" && false; }
}

# assert_ran COMM FUNCTION: it called this version, and no other.
assert_ran() {
	assert_branches 1 "$1" run_version "$2"
	assert_no_branch "comm == \"$1\" && to_name ~ /^version_(one|two|bare)$/ && to_name != \"$2\""
}

# assert_gaps OBJECT CAUSE DETAIL: the object has gaps of this cause, and each says this.
assert_gaps() {
	assert_report all "[.gaps[] | select((.object | endswith(\"$1\")) and .cause == \"$2\")] |
		length > 0 and all(.detail | contains(\"$3\"))"
}

build_id() {
	readelf -n "$BUILD/tests/workloads/$1" | sed -n 's/.*Build ID: //p'
}

@test "processes that fork, exec, reuse pids, are 32-bit or probed decode exactly" {
	scenario processes
	assert_exact
}

@test "a forked child runs its parent's code, and after an exec its own" {
	branches_of processes
	assert_branches 1 fork become in_child
	assert_ran after-fork version_one
}

@test "so does a child of vfork" {
	branches_of processes
	assert_branches 1 vfork become in_child
	assert_ran after-vfork version_two
}

@test "two owners of one pid each have their own code" {
	branches_of processes
	assert_ran first-owner version_one
	assert_ran second-owner version_two
}

@test "a 32-bit process decodes, with its vDSO" {
	branches_of processes
	assert_branches 10 compat32 compat_main call_kernel
	assert_branches 10 compat32 call_kernel __kernel_vsyscall
	assert_branches 10 compat32 __kernel_vsyscall call_kernel
}

@test "functions with uprobes and uretprobes decode" {
	branches_of processes
	[[ $(awk '{ print $3 }' probe-hits | xargs) == "5 5 5" ]]
	assert_branches 5 probed probed_caller probed_leaf
	assert_branches 5 probed probed_leaf asm_exc_int3
	if [[ $VM_KERNEL == 6.1 ]]; then
		assert_branches 5 probed probed_leaf '[uprobes]'
	else
		assert_branches 5 probed probed_leaf uretprobe_trampoline_entry
		assert_branches 5 probed uretprobe_trampoline_entry probed_caller
	fi
}

@test "files that are swapped, deleted, replaced or patched, and JIT code, decode exactly" {
	scenario files
	assert_exact
}

@test "two libraries that take turns at one address each have their own code" {
	branches_of files
	assert_branches 2 reuse-address run_version version_one
	assert_branches 1 reuse-address run_version version_two
}

@test "a deleted binary has its code" {
	branches_of files
	assert_ran deleted version_two
}

@test "a binary that is replaced in place has the code of each time" {
	branches_of files
	assert_ran before version_one
	assert_ran after version_two
}

@test "two binaries at one path in two mount namespaces, both deleted, each have their own code" {
	branches_of files
	assert_ran in-one version_one
	assert_ran in-two version_two
}

@test "two programs that share a build id each have their own code" {
	branches_of files
	[[ $(build_id version-one) && $(build_id version-one) == "$(build_id version-two)" ]]
	assert_ran twin-one version_one
	assert_ran twin-two version_two
}

@test "a binary without a build id has its code" {
	branches_of files
	[[ ! $(build_id version-bare) ]]
	assert_ran bare version_bare
}

@test "a memfd executable has its code" {
	branches_of files
	assert_ran from-memfd version_two
}

@test "a library that a process patched has the patch there, and keeps its names" {
	branches_of files
	assert_branches 1 patch run_version replacement
	assert_branches 0 patch run_version version_one
}

@test "JIT code decodes with its latest names, in anonymous memory and in a shared memfd" {
	branches_of files
	for comm in jit-once jit-shared; do
		assert_branches 1 $comm jit_outer jit_inner
		assert_branches 19 $comm jit_inner jit_inner
	done
}

@test "a forked JIT and its parent each have their own code at one address" {
	branches_of files
	assert_branches 1 jit-forked jit_outer jit_inner
	assert_branches 1 jit-child jit_child call_generated
}

@test "around code that cannot be had nothing is wrong, and there is no other gap" {
	scenario gaps
	assert_report all '[.gaps[] | [.cause, (.object | sub(".*/"; ""))]] | unique == [
		["code-changed", "anon"], ["no-code", "anon"],
		["no-code", "overwritten.so"], ["no-code", "version-large.so"]]'
	run judge_branches all
	[[ $output =~ cpu1:.*\ 0\ wrong,\ 0\ short,\ (99|100)\. ]]
}

@test "JIT code that is rewritten inside the window is a gap" {
	branches_of gaps
	assert_gaps //anon code-changed "not what ran"
	# The packets of an interrupt give both its ends, whatever the code was.
	assert_no_branch 'comm == "jit-rewritten" && from_name ~ /^jit_(outer|inner)/ && to_name !~ /^asm_/'
}

@test "JIT code that is mapped over is a gap, and its successor decodes" {
	branches_of gaps
	assert_gaps //anon no-code "before it could be copied"
	assert_branches 1 jit-remapped jit_second call_generated
	assert_branches 1 jit-remapped call_generated jit_second
}

@test "a library that is overwritten while it is mapped is a gap from then on" {
	branches_of gaps
	assert_gaps overwritten.so no-code "changed after it was mapped"
	assert_ran overwrite version_one
}

@test "an object over MaxObject is a gap" {
	branches_of gaps
	assert_gaps version-large.so no-code "size limit"
	assert_no_branch 'comm == "call" && to_name ~ /^(run_version|version_one)$/'
}

@test "no stack or heap is copied, executable or not, and no trim has what lies beside generated code" {
	scenario secrets
	assert_nowhere "$SECRET" all cache
	[[ $(files_with "$CONSTANT" all) ]]
	assert_private all/snapshot.lbk names code generated-pages

	local file=$PWD/all/snapshot.lbk
	cd "$BATS_TEST_TMPDIR"
	lookback trim "$file" -o whole.lbk
	lookback export "$file" --format perf -o perf
	pass_on "$file" chosen --comm exec-stack
	assert_nowhere "$SECRET" whole.lbk perf chosen
	assert_nowhere "$CONSTANT" whole.lbk chosen
	assert_nowhere exec-heap chosen
	assert_private whole.lbk names code generated-code
}

@test "generated code decodes beside executable stacks and heaps, also after a trim, and in perf" {
	scenario secrets
	local comm file=$PWD/all/snapshot.lbk
	cd "$BATS_TEST_TMPDIR"
	for comm in plain exec-heap exec-stack; do
		lookback trim "$file" --comm $comm -o $comm.lbk
		lookback dump --branches "$file" --comm $comm | grep -F keeper_code >expected
		grep -F 'keeper_code+0x1 => keeper_code+0x1a' expected
		cmp expected <(lookback dump --branches $comm.lbk | grep -F keeper_code)
	done
	lookback export plain.lbk --format perf -o export
	perf_script export --itrace=b -F ip,addr,sym,symoff 2>/dev/null |
		grep -E 'keeper_code\+0x1 => +[0-9a-f]+ keeper_code\+0x1a$'
}
