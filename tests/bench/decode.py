"""The commands that read a file, beside perf script and libipt."""
import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import guest
from measure import BUILD, LOOKBACK, WORK, Command, faster, heading, in_turn, output, require

# Ours, perf's, the bar, and the rounds.
PAIRS = [(["check"], "--itrace=e", 15, 9), (["show"], "--itrace=e", 10, 9),
         (["dump", "--branches"], "--itrace=b", 20, 3), (["tree"], "--call-trace", 10, 5)]
# The tools differ on purpose in thunks, stubs and tail calls, so their trees are compared on plain functions.
PLAIN_FUNCTIONS = ["do_syscall_64", "vfs_read", "vfs_write", "handle_mm_fault"]


def ours(recording: Path, *arguments: str) -> Command:
    return [LOOKBACK, *arguments, "--symfs", recording.parent, recording]


def perf(recording: Path, *arguments: str) -> Command:
    return ["perf", "--buildid-dir", recording.parent / ".debug", "script", "-i", recording, *arguments]


def lines(command: Command) -> Iterator[bytes]:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield from process.stdout or []
    require(process.returncode == 0, f"{command} failed")


def matches(command: Command, pattern: bytes) -> Counter[tuple[bytes, ...]]:
    return Counter(found.groups() for found in map(re.compile(pattern).search, lines(command)) if found)


def require_alike(what: str, own: Counter[tuple[bytes, ...]], peer: Counter[tuple[bytes, ...]]) -> None:
    require(bool(own) and own == peer, f"the {what} differ: {((own - peer) + (peer - own)).most_common(5)}")
    print(f"  {own.total()} {what}, as perf has", flush=True)


def report_on(recording: Path) -> Any:
    report = json.loads(output(ours(recording, "check", "--json")))
    require(all(cpu["wrapped"] and cpu["trace_bytes"] > 4_000_000 for cpu in report["cpus"]) and
            len(report["cpus"]) == 2 and not report["gaps"], f"{recording} is not two whole, wrapped rings")
    return report


def require_agreement(recording: Path) -> None:
    report_on(recording)
    require(not output(perf(recording, "--itrace=e")), f"perf has errors on {recording}")
    branch = rb"^\[(\d+)\].*? ([1-9a-f][0-9a-f]*) => +([1-9a-f][0-9a-f]*)\s"
    require_alike("branches", matches(ours(recording, "dump", "--branches"), branch),
                  matches(perf(recording, "--itrace=b", "-F", "cpu,ip,addr"), branch))
    name = ("(" + "|".join(PLAIN_FUNCTIONS) + ")").encode()
    entered = rb'"function":"' + name + rb'".*"flags":\[(?!"entered-before)'
    require_alike("calls of four functions", matches(ours(recording, "tree", "--json"), entered),
                  matches(perf(recording, "--call-trace"), rb"\s" + name + rb"\s"))


def beside_libipt(recording: Path) -> None:
    """The peer gets the bare traces, so it has no perf.data to read."""
    trimmed = WORK / "noretcomp.lbk"
    output(ours(recording, "trim", "-o", str(trimmed)))
    output(["tar", "-xf", trimmed, "-C", WORK, "cpu0/trace", "cpu1/trace"])
    peer = [BUILD / "tests/bench/libipt-blocks", recording / "kcore_dir/kcore", WORK / "cpu0/trace",
            WORK / "cpu1/trace"]
    # libipt ends each stay in the kernel at its write to CR3, a few instructions early. So the peer is
    # compared with libipt's instruction decoder, and that with ours on the branches.
    reference = json.loads(output(ours(recording, "check", "--json", "--decoder=libipt")))
    require(output(peer).split() == [str(reference["instructions"]), "0"] and
            report_on(recording)["branches"] == reference["branches"], "libipt disagrees")
    print(f"  {reference['branches']} branches, as libipt has", flush=True)
    one, other = in_turn([ours(recording, "check", "--threads=1"), peer], 9)
    faster("check --threads 1, beside its block decoder", one.seconds, other.seconds, 6)


def run() -> None:
    recordings = guest.inputs() / "perf"
    for name, title in ("kernel", "kernel only"), ("both", "user and kernel"):
        heading(f"Decode, {title}")
        require_agreement(recordings / name)
        for arguments, option, bar, rounds in PAIRS:
            commands = [ours(recordings / name, *arguments), perf(recordings / name, option)]
            one, other = in_turn(commands, rounds)
            faster(f"{' '.join(arguments)}, beside {option}", one.seconds, other.seconds, bar)
    heading("Decode, kernel only, without return compression; the peer is libipt")
    beside_libipt(recordings / "noretcomp")
