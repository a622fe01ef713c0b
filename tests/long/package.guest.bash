# shellcheck shell=bash
# machine: --systemd --memory 3G --append pti=off
# timeout: 900
# Each scenario installs the packages if none has, and leaves the unit's journal beside its results.

STORE=/var/lib/lookback SOCKET=/run/lookback/control.sock CONFIG=/etc/lookback/lookbackd.conf
# shellcheck disable=SC2034 # wait_until reads them
WAIT_LIMIT=300 WAIT_INTERVAL=2

keep_logs() {
	local status=$?
	set +e
	trap - ERR
	stop_workloads
	journalctl --sync
	journalctl -b --no-pager -o short-monotonic >"$OUT/journal"
	systemctl status --no-pager --full --all 'lookback*' >"$OUT/systemctl"
	((status == 0)) || tail -n 25 "$OUT/journal"
	exit "$status"
}

install_packages() {
	# The host's files are no part of this machine; its policy may forbid services, and mandb takes minutes.
	rm -rf /usr/sbin/policy-rc.d /var/lib/man-db/auto-update /var/crash /etc/lookback "$STORE" /var/cache/lookback
	systemctl import-environment OPENSSL_ia32cap
	dpkg -i /out/package/*.deb
	# Code is copied slowly here.
	printf '[Recorder]\nCodeWait=180s\n' >>"$CONFIG"
	reload
}

begin() {
	trap keep_logs EXIT
	[[ -e $CONFIG && -e /usr/sbin/lookbackd ]] || install_packages
}

# So that a daemon that cannot start fails a scenario at once, and one that an earlier scenario broke does not.
begin_recording() {
	begin
	systemctl reset-failed
	systemctl start lookbackd
}

main_pid() {
	systemctl show -P MainPID lookbackd
}

count_reloads() {
	journalctl -b -u lookbackd -o cat | grep -cx reloaded || true
}

has_reloaded_more_than() {
	(($(count_reloads) > $1))
}

reload() {
	local before
	before=$(count_reloads)
	systemctl reload lookbackd
	wait_until has_reloaded_more_than "$before"
}

# keep_status NAME
keep_status() {
	wait_until has_caught_up
	daemon-status "$SOCKET" >"$OUT/$1.json"
}

has_taken_a_snapshot() {
	[[ $(daemon-status "$SOCKET") =~ \"taken\":\ ?[1-9] ]]
}

# snapshot_by_systemctl NAME: the first snapshot of this daemon.
snapshot_by_systemctl() {
	systemctl kill -s USR2 lookbackd
	wait_until has_taken_a_snapshot
	export_newest "$1"
	find "$STORE" -name '*.lbk' | sort | tail -n 1 >"$OUT/$1/path"
}

# as_user GROUP COMMAND...
as_user() {
	setpriv --reuid 4242 --regid 4242 --groups "$1" "${@:2}"
}

scenario_install() {
	local unit
	begin
	for unit in lookbackd.service lookbackd.socket lookback-gateway.service; do
		echo "$unit $(systemctl show -P UnitFileState "$unit") $(systemctl show -P ActiveState "$unit")"
	done >"$OUT/units"
	cat /proc/sys/kernel/perf_event_paranoid >"$OUT/paranoid"
	cat "/proc/$(main_pid)/status" >"$OUT/process"
	cat "/proc/$(main_pid)/mountinfo" >"$OUT/mountinfo"
	ps -L -o cls=,comm= -p "$(main_pid)" | awk '{ print $1, $2 }' >"$OUT/threads"
	keep_status status
}

# The daemon and its helper, without a parser that the helper may have at the moment.
unit_processes() {
	main_pid
	pgrep -P "$(main_pid)"
}

has_logged() {
	journalctl -b -u lookbackd -o json >"$OUT/journal.json"
	grep -qF "$1" "$OUT/journal.json"
}

scenario_signal() {
	local as_stranger=(taskset -c 1 setpriv --reuid 4242 --regid 4242 --clear-groups)
	begin_recording
	install -d -o 4242 -m 700 /tmp/lookback-user /home/lookback-user
	install -o 4242 -m 700 "$BUILD/tests/workloads/hot-loop" /tmp/lookback-user/from-tmp
	install -o 4242 -m 700 "$BUILD/tests/workloads/incident" /home/lookback-user/from-home
	start_workload "${as_stranger[@]}" /tmp/lookback-user/from-tmp
	start_workload "${as_stranger[@]}" /home/lookback-user/from-home hog
	wait_until has_caught_up
	unit_processes >"$OUT/processes-before"
	snapshot_by_systemctl signal
	stop_workloads
	keep_status status
	unit_processes >"$OUT/processes-after"
	wait_until has_logged "$(<"$OUT/signal/path")"
}

scenario_reload() {
	begin_recording
	keep_status before
	echo SampleFrequency=49 >>"$CONFIG"
	reload
	keep_status after
}

is_running_other_than() {
	[[ $(systemctl show -P SubState lookbackd) == running && $(main_pid) != "$1" ]]
}

scenario_restart() {
	local pid
	begin_recording
	keep_status before
	systemctl restart lookbackd
	keep_status restarted
	pid=$(main_pid)
	kill -KILL "$pid"
	wait_until has_exited "$pid"
	wait_until is_running_other_than "$pid"
	systemctl show -P NRestarts lookbackd >"$OUT/restarts"
	keep_status revived
	snapshot_by_systemctl revived
}

scenario_activation() {
	begin_recording
	systemctl stop lookbackd
	systemctl show -P ActiveState lookbackd >"$OUT/stopped"
	/usr/bin/lookback status
	wait_until is_running_other_than 0
	systemctl show -P ActiveState lookbackd >"$OUT/started"
	keep_status status
}

# verdict LABEL COMMAND...
verdict() {
	if "${@:2}" >/dev/null; then echo "$1 yes"; else echo "$1 no"; fi
}

scenario_access() {
	local file who
	local -A group=([member]=lookback [stranger]=4242)
	begin_recording
	wait_until has_caught_up
	file=$(as_user lookback /usr/bin/lookback snapshot --size 64K)
	stat -c '%a %U:%G %F' "$SOCKET" "$STORE" "$file" /var/cache/lookback >"$OUT/modes"
	for who in member stranger; do
		verdict "$who socket" as_user "${group[$who]}" /usr/bin/lookback list
		verdict "$who read" as_user "${group[$who]}" cat "$file"
		verdict "$who delete" as_user "${group[$who]}" rm -f "$file"
		verdict "$who cache" as_user "${group[$who]}" ls /var/cache/lookback
	done >"$OUT/verdicts"
}

# probe NAME [SETTING]: runs sandbox-probe as a copy of the installed unit.
probe() {
	{
		systemctl cat lookbackd.service
		printf '%s\n' '[Service]' Type=oneshot Restart=no WatchdogSec=0 ExecStart= \
			"ExecStart=/bin/bash $SOURCE_ROOT/tests/long/sandbox-probe 5140" \
			"StandardOutput=truncate:/run/probe.out" StandardError=journal "${2-}"
	} >/run/systemd/system/probe.service
	systemctl daemon-reload
	systemctl start probe
	cp /run/probe.out "$OUT/$1"
}

scenario_sandbox() {
	begin
	# Something of our own for the probe to send to.
	systemd-run --unit=sink --socket-property=ListenDatagram=127.0.0.1:5140 /bin/sleep infinity
	probe closed
	probe opened IPAddressAllow=localhost
	systemctl stop 'sink.*'
}

# As docs/remote.md sets it up.
scenario_gateway() {
	begin_recording
	# shellcheck source=../lib/gateway.bash
	source "$SOURCE_ROOT/tests/lib/gateway.bash"
	make_authority ca
	make_certificate gateway ca serverAuth IP:127.0.0.1
	make_certificate alice ca clientAuth DNS:alice.example
	install -m 644 ca.crt gateway.crt /etc/lookback
	install -m 600 gateway.key /etc/lookback
	systemctl enable --now lookback-gateway
	cat "/proc/$(systemctl show -P MainPID lookback-gateway)/status" >"$OUT/process"
	systemctl reload lookback-gateway
	wait_until has_caught_up
	mkdir "$OUT/remote"
	/usr/bin/lookback --host 127.0.0.1 --cert alice.crt --key alice.key snapshot --size 256K \
		-o "$OUT/remote/snapshot.lbk"
	systemctl disable --now lookback-gateway
	rm /etc/lookback/{ca.crt,gateway.crt,gateway.key}
}

has_swept() {
	[[ $(systemctl show -P SubState lookback-recover) =~ exited|failed ]]
}

has_logged_the_dump() {
	journalctl -b -u lookback-recover -o cat >"$OUT/recover.log"
	grep -q "not a crash dump" "$OUT/recover.log" && grep -q "gave no snapshot" "$OUT/recover.log"
}

# kdump.bats does this with a real dump.
scenario_recover() {
	begin
	mkdir -p /var/crash/1
	echo 'no dump' >/var/crash/1/dump.1
	systemctl restart lookback-recover
	wait_until has_swept
	systemctl show -P Result lookback-recover >"$OUT/result"
	journalctl --sync
	wait_until has_logged_the_dump
	cp "$STORE/.recovered" "$OUT/ledger"
}

scenario_purge() {
	begin
	touch "$STORE/evidence.lbk"
	dpkg --purge lookbackd lookback
	rm "$STORE/evidence.lbk"
	{
		systemctl list-units --no-legend --state=active,activating,deactivating,failed 'lookback*'
		systemctl list-unit-files --no-legend 'lookback*' || true
		pgrep -l '^lookback' || true
		find /etc/systemd /etc/lookback /run/lookback/control.sock /var/cache/lookback \
			/usr/bin/lookback /usr/sbin/lookbackd -path '*lookback*' 2>/dev/null || true
	} >"$OUT/left"
}
