#!/usr/bin/env bats
# A panic with no daemon running, and free memory in the dump.
load ../lib/crash

@test "a dump with no Lookback in it says so" {
	scenario killed
	recover elf
	((status == 1))
	[[ $output == 'lookback: elf: no lookbackd was recording the machine when it crashed' ]]
	[[ ! -e $RECOVERED/snapshot.lbk ]]
}

@test "a search does not take what a killed daemon left for a recording" {
	scenario killed
	grep -qa LBKRING elf
	recover "$(edited_dump no-btf)"
	((status == 1))
	[[ $output == *'the kernel has no BTF'*'found no lookbackd that was recording' ]]
}
