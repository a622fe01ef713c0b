# shellcheck shell=bash
# For tests of `lookback export`: `load ../lib/export`. Each function writes into the current folder.

# export_slices FILE [ARG...]
export_slices() {
	lookback export "$@" --format perfetto -o trace.pftrace
	"$SOURCE_ROOT/tests/lib/perfetto-slices" trace.pftrace >slices
}

# assert_slices FILTER...: each jq filter is true of the list of slices. on(TRACK) and named(NAME) narrow it.
assert_slices() {
	local filter
	for filter; do
		# shellcheck disable=SC2016 # jq's variables
		jq -se 'def on($track): map(select(.track == $track)); def named($name): map(select(.name == $name));
			'"$filter" slices >/dev/null && continue
		echo "not true: $filter"
		return 1
	done
}

# export_svg FILE [ARG...]: requires well-formed XML that only draws.
export_svg() {
	lookback export "$@" --format svg -o picture.svg
	xmllint --noout picture.svg
	[[ $(svg_query "count(//*[not(contains(' svg style defs pattern path rect title text ',
		concat(' ', name(), ' ')))] | //@*[starts-with(name(), 'on') or contains(name(), 'href')])") == 0 ]]
}

svg_query() {
	xmllint --xpath "$1" picture.svg
}

# count_boxes STYLE PREFIX: how many boxes of this class have a tooltip that starts so.
count_boxes() {
	svg_query "count(//*[name() = 'rect'][@class = '$1'][starts-with(*, '$2')])"
}

# Sums the weights of folded stacks.
total_weight() {
	awk '{ total += $NF } END { printf "%.0f\n", total }'
}
