# shellcheck shell=bash
# machine: --systemd
# modules: none
# Intel PT of a service that is restarted, under the shipped unit, and of a machine from a PID namespace.

# shellcheck source=../lib/triggers.bash
source "$SOURCE_ROOT/tests/lib/triggers.bash"

install_units() {
	local units=/run/systemd/system
	systemd-sysusers "$SOURCE_ROOT/systemd/lookback.conf"
	cp "$SOURCE_ROOT/systemd/lookbackd.socket" "$units"
	sed "s|^ExecStart=lookbackd|ExecStart=$BUILD/lookbackd --config /dev/null $*|; s|^WatchdogSec=.*|TimeoutSec=300|" \
		"$SOURCE_ROOT/systemd/lookbackd.service" >"$units/lookbackd.service"
	# It does a little work under each name that it is sent.
	mkfifo /run/orders /run/done
	cat >"$units/app.service" <<-'END'
		[Service]
		ExecStart=/bin/sh -c 'read name </run/orders; /run/$$name 100; echo >/run/done; exec sleep infinity'
	END
	systemctl daemon-reload
}

serve_as() {
	cp "$BUILD/tests/workloads/mixed-work" "/run/$1"
	systemctl restart app
	wait_until status_is '.cgroup.state == "recorded"'
	echo "$1" >/run/orders
	read -r </run/done
}

scenario_restart() {
	install_units --set Source=intel_pt --set RingSize=16M --set Trace=user --set DefaultTriggers=no \
		--set CodeWait=180s --set CGroup=/system.slice/app.service
	systemctl start lookbackd
	export SOCKET=/run/lookback/control.sock STORE=/var/lib/lookback
	lb status --json >"$OUT/absent.json"
	serve_as first
	lb snapshot
	export_newest once
	serve_as second
	serve_as third
	lb snapshot
	export_newest thrice
	systemctl stop app lookbackd lookbackd.socket
	journalctl -u lookbackd >"$OUT/daemon.log"
}

scenario_pid_namespace() {
	local inner
	# shellcheck disable=SC2034 # launch_daemon reads it
	DAEMON_WRAPPER=(unshare --pid --fork --kill-child --mount-proc)
	start_tracing
	inner=$(pgrep -P "$DAEMON_PID")
	fill_rings
	lb snapshot
	export_newest outside
	kill "$inner"
}
