"""What a snapshot costs the machine that is traced, beside perf in the same guest."""
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import guest
from measure import LOOKBACK, duration, faster, heading, output, require, row, size

EVENT = re.compile(r"\[(\d+)\] \S+ +([\d.]+): (?:signal_generate|write_msr: 570, value ([0-9a-f]+))")
TRACE_ENABLE = 1


@dataclass
class Snapshot:
    signalled: float
    frozen: dict[int, float] = field(default_factory=dict)
    untraced: dict[int, float] = field(default_factory=dict)


def snapshots_in(events: Path, cpus: int) -> list[Snapshot]:
    snapshots: list[Snapshot] = []
    off_since: dict[int, float] = {}
    for number, stamp, control in EVENT.findall(events.read_text(errors="replace")):
        cpu, time = int(number), float(stamp)
        if not control:
            snapshots.append(Snapshot(time))
        elif snapshots and not int(control, 16) & TRACE_ENABLE:
            off_since.setdefault(cpu, time)
            snapshots[-1].frozen.setdefault(cpu, time)
        elif cpu in off_since:
            untraced = snapshots[-1].untraced
            untraced[cpu] = untraced.get(cpu, 0) + time - off_since.pop(cpu)
    require(bool(snapshots) and all(len(each.untraced) == cpus for each in snapshots),
            f"{events} does not show every CPU stop and start after each signal")
    return snapshots


def freeze_delay(snapshots: list[Snapshot]) -> float:
    return median(max(each.frozen.values()) - each.signalled for each in snapshots)


def untraced_time(snapshots: list[Snapshot]) -> float:
    return median(max(each.untraced.values()) for each in snapshots)


def median_span(times: Path) -> float:
    return median(float(end) - float(start) for start, end in map(str.split, times.read_text().splitlines()))


def bundle_size(bundle: Path) -> int:
    subprocess.run("tar -xf perf.data.tar.bz2 && rm perf.data.tar.bz2", shell=True, cwd=bundle, check=True)
    return len(subprocess.run("tar -c . | zstd -3", shell=True, cwd=bundle, check=True,
                              stdout=subprocess.PIPE).stdout)


def run() -> None:
    results = guest.boot("freeze", ["delay"], cpus=8) / "delay"
    ours_8 = freeze_delay(snapshots_in(results / "lookback.events", 8))
    perf_8 = freeze_delay(snapshots_in(results / "perf.events", 8))
    results = guest.boot("freeze", ["snapshots"]) / "snapshots"
    ours, perf = (snapshots_in(results / f"{tool}.events", 2) for tool in ("lookback", "perf"))
    copy = median(map(int, (results / "copy-time").read_text().split())) / 1e9
    file = results / "lookback" / "snapshot.lbk"
    output([LOOKBACK, "check", file])

    heading("Record, in the emulated machine")
    faster("SIGUSR2 to the last of 2 CPUs frozen", freeze_delay(ours), freeze_delay(perf), 1)
    faster("SIGUSR2 to the last of 8 CPUs frozen", ours_8, perf_8, 1)
    growth, perf_growth = ours_8 / freeze_delay(ours), perf_8 / freeze_delay(perf)
    row("  its growth from 2 CPUs", f"{growth:.2f}x", f"{perf_growth:.2f}x", perf_growth / growth,
        "at least 1", growth <= perf_growth)
    untraced = untraced_time(ours)
    faster("a CPU untraced", untraced, untraced_time(perf), 5)
    row("  beside a memcpy of one ring", duration(untraced), duration(copy), untraced / copy, "at most 2",
        untraced <= 2 * copy)
    faster("SIGUSR2 to a file that stands alone", median_span(results / "lookback.times"),
           median_span(results / "perf.times"), 5)
    own, bundle = file.stat().st_size, bundle_size(results / "bundle")
    row("  its size", size(own), size(bundle), bundle / own, "at least 1", own <= bundle)
