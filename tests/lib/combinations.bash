# shellcheck shell=bash
# Combinations of Source, Trace and options. Each is named SOURCE-TRACE-OPTIONS, where OPTIONS is "plain" or
# some of noretcomp, cyc, filter and cgroup, joined by "+".

# In the guest.
try_combination() {
	local source trace options settings group=/sys/fs/cgroup/combination
	IFS=- read -r source trace options <<<"$1"
	settings=(--set RingSize=256K --set "Source=$source" --set "Trace=$trace")
	[[ $options != *noretcomp* ]] || settings+=(--set ReturnCompression=no)
	[[ $options != *cyc* ]] || settings+=(--set CycleAccurate=yes)
	[[ $options != *filter* ]] || settings+=(--set AddressFilter=pipe_write)
	[[ $options != *cgroup* ]] || settings+=(--set "CGroup=$group")
	mkdir -p "$group"
	# shellcheck disable=SC2034 # attempt runs it
	ATTEMPT_WORK=(in_cgroup "$group" bash -c 'hot-loop 0.2 && mixed-work 300')
	attempt "$1" "${settings[@]}"
}

# What a refusal has to name; nothing if the combination has to record.
acceptable_reason() {
	case $1 in
	coresight-*) echo coresight ;;
	sampling-*-plain | sampling-*-cgroup) ;;
	sampling-*) echo 'ReturnCompression|CycleAccurate|AddressFilter' ;;
	*-user-*filter*) echo AddressFilter ;;
	esac
}

# On the host.
judge_combination() {
	local reason
	reason=$(acceptable_reason "$1")
	if [[ ! -d $1 ]]; then
		[[ $reason && $(<"$1.status") == [12] ]] && grep -qiE "$reason" "$1.log"
	elif [[ $1 == coresight-* || $(<"$1.status") != 0 ]]; then
		false
	elif [[ $1 == sampling-* ]]; then
		assert_report "$1" '.samples > 0' '.branches == 0'
	elif [[ $reason ]]; then
		assert_report "$1" '.samples > 0'
	else
		assert_report "$1" '.samples > 0' '.branches > 0'
	fi
}

# judge_combinations COUNT: all in the current folder.
judge_combinations() {
	local files=(*.status) file failed=0
	((${#files[@]} == $1))
	for file in "${files[@]}"; do
		judge_combination "${file%.status}" && continue
		echo "${file%.status}: exit status $(<"$file")"
		cat "${file%.status}.log"
		failed=1
	done
	return "$failed"
}
