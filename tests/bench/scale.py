"""Time and memory at ten and a hundred times the trace."""
import json
import subprocess
import tempfile
from pathlib import Path

import guest
from decode import FUNCTION
from measure import (BUILD, LOOKBACK, MIB, WORK, Cost, at_most, checksum, cost_of, faster, heading, in_turn,
                     on_cpus, output, require, row, size)

MEMORY_MAX = 256 * MIB
# Those that read samples come first, since they take seconds where the others take minutes.
COMMANDS = [
    "dump --samples", "dump --samples --by-time", "tree --samples", "calls --samples",
    "export --samples --format folded -o -", "export --samples --format svg -o -",
    "export --samples --format perfetto -o -", "export --samples --format perf",
    "check", "show", "timeline", "tree", "tree --last 200us", "calls", f"calls {FUNCTION}", "dump --branches",
    "dump --branches --by-time", "export --format folded -o -", "export --format svg -o -",
    "export --format perfetto -o -", "export --format perf", "trim --last 1ms -o -"]


def widen(snapshot: Path, times: int) -> Path:
    wider = WORK / f"times-{times}.lbk"
    with snapshot.open("rb") as narrow, wider.open("wb") as wide:
        subprocess.run([str(BUILD / "tests/bench/widen"), str(times)], stdin=narrow, stdout=wide, check=True)
    return wider


def code_size(snapshot: Path) -> int:
    members = map(str.split, output(["tar", "-tvf", snapshot]).splitlines())
    return sum(int(fields[2]) for fields in members if fields[-1].startswith("code/"))


def branches_in(snapshot: Path) -> int:
    return int(json.loads(output([LOOKBACK, "check", "--json", snapshot]))["branches"])


def cost_on(snapshot: Path, name: str) -> Cost:
    command, *arguments = name.split()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        # That format is a folder, and cannot be thrown away as it comes.
        folder = ["-o", f"{scratch}/perf"] if "perf" in arguments else []
        return cost_of([LOOKBACK, command, snapshot, *arguments, *folder])


def run() -> None:
    snapshot = guest.snapshot()
    ten, hundred = widen(snapshot, 10), widen(snapshot, 100)
    limit = MEMORY_MAX + code_size(snapshot)
    require(branches_in(hundred) == 100 * branches_in(snapshot), "the wider file has other branches")

    heading("Scale: 200 CPUs of 4 MiB; the peer is ten times the time for 20")
    for name in COMMANDS:
        small, large = cost_on(ten, name), cost_on(hundred, name)
        at_most(name.removesuffix(" -o -"), large.seconds, 10 * small.seconds, 1.2)
        row("  memory", size(large.peak_bytes), "", None, f"under {size(limit)}", large.peak_bytes < limit)

    heading("Scale: two threads; the peer is one")
    for name, file, cpus in ("check", ten, 20), ("check", hundred, 200), ("dump --branches", ten, 20):
        commands = [on_cpus(count, [LOOKBACK, *name.split(), file]) for count in (2, 1)]
        require(file != ten or checksum(commands[0]) == checksum(commands[1]),
                f"{name} depends on the threads")
        two, one = in_turn(commands, 5 if file == ten else 1)
        faster(f"{name}, {cpus} CPUs", two.seconds, one.seconds, 1.7)
    ten.unlink()
    hundred.unlink()
