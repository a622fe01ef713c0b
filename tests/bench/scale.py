"""Time and memory at ten and a hundred times the trace."""
import json
import subprocess
from pathlib import Path

import guest
from measure import (BUILD, LOOKBACK, MIB, WORK, Command, cost_of, duration, faster, heading, in_turn, output,
                     require, row, size)

MEMORY_MAX = 256 * MIB


def widen(snapshot: Path, times: int) -> Path:
    wider = WORK / f"times-{times}.lbk"
    with snapshot.open("rb") as narrow, wider.open("wb") as wide:
        subprocess.run([str(BUILD / "tests/bench/widen"), str(times)], stdin=narrow, stdout=wide, check=True)
    return wider


def code_size(snapshot: Path) -> int:
    members = map(str.split, output(["tar", "-tvf", snapshot]).splitlines())
    return sum(int(fields[2]) for fields in members if fields[-1].startswith("code/"))


def checksum(command: Command) -> bytes:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        digest = subprocess.run(["cksum"], stdin=process.stdout, stdout=subprocess.PIPE, check=True).stdout
    require(process.returncode == 0, f"{command} failed")
    return digest


def branches_in(snapshot: Path) -> int:
    return int(json.loads(output([LOOKBACK, "check", "--json", snapshot]))["branches"])


def run() -> None:
    snapshot = guest.inputs() / "lookback" / "both" / "snapshot.lbk"
    ten, hundred = widen(snapshot, 10), widen(snapshot, 100)
    limit = MEMORY_MAX + code_size(snapshot)
    require(branches_in(hundred) == 100 * branches_in(snapshot), "the wider file has other branches")

    heading("Scale: 200 CPUs of 4 MiB; the peer is ten times the time for 20")
    for view in ["check"], ["show"], ["dump", "--branches"], ["tree"]:
        small, large = cost_of([LOOKBACK, *view, ten]), cost_of([LOOKBACK, *view, hundred])
        growth = large.seconds / (10 * small.seconds)
        row(" ".join(view), duration(large.seconds), duration(10 * small.seconds), growth, "at most 1.2",
            growth <= 1.2)
        row("  memory", size(large.peak_bytes), "", None, f"under {size(limit)}", large.peak_bytes < limit)

    heading("Scale: two threads; the peer is one")
    for view in ["check"], ["dump", "--branches"]:
        require(checksum([LOOKBACK, *view, "--threads=1", ten]) ==
                checksum([LOOKBACK, *view, "--threads=2", ten]), f"{view[0]} depends on the threads")
    for view, file, name in ((["check"], ten, "20"), (["check"], hundred, "200"),
                             (["dump", "--branches"], ten, "20")):
        two, one = in_turn([[LOOKBACK, *view, f"--threads={count}", file] for count in (2, 1)],
                           5 if file == ten else 1)
        faster(f"{' '.join(view)}, {name} CPUs", two.seconds, one.seconds, 1.7)
    ten.unlink()
    hundred.unlink()
