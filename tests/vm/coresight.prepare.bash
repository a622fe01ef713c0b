# shellcheck shell=bash
# What the host encodes for coresight.guest.bash before the machine boots.

# shellcheck source=../lib/arm.bash
source "$SOURCE_ROOT/tests/lib/arm.bash"

mkdir "$VM_RESULTS/coresight-streams"
make_arm_program "$VM_RESULTS/coresight-streams"
encode_etm sink "$ARM/fixed" --ids 16,18
cat "$ARM"/fixed{,,,} >"$ARM/repeated"
encode_etm sink "$ARM/dynamic" --ete --ids 1,2
encode_etm sink "$ARM/raw0" --ete --ids 1,2 --raw 0
encode_etm sink "$ARM/raw1" --ete --ids 1,2 --raw 1
