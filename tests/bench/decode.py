"""The commands that read a file, beside the last release, perf script and libipt."""
import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import guest
import released
from measure import (BUILD, LOOKBACK, WORK, Command, at_most, checksum, faster, heading, in_turn, on_cpus,
                     output, require)

FUNCTION = "vfs_read"
# A command, its bar beside the release, perf's option and the bar beside that, and the rounds.
WORK_TO_TIME = [(["check"], 1, "--itrace=e", 25, 15), (["show"], 1, "--itrace=e", 10, 9),
                (["tree"], 1, "--call-trace", 10, 5), (["dump", "--branches"], 1.2, "--itrace=b", 20, 3),
                (["tree", "--last", "200us"], 1.5, "", 0, 9), (["calls", FUNCTION], 2, "", 0, 9)]
# The tools differ on purpose in thunks, stubs and tail calls, so their trees are compared on plain functions.
PLAIN_FUNCTIONS = ["do_syscall_64", "vfs_read", "vfs_write", "handle_mm_fault"]


def reading(program: Path, recording: Path, command: str, *arguments: str) -> Command:
    return [program, command, recording, *arguments, "--symfs", recording.parent]


def ours(recording: Path, *arguments: str) -> Command:
    return reading(LOOKBACK, recording, *arguments)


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
    trimmed.unlink(missing_ok=True)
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


def require_release_agrees(old: Path, recording: Path) -> None:
    for arguments, field in (["check"], "branches"), (["calls", FUNCTION], "calls"):
        own, peer = (json.loads(output(reading(program, recording, *arguments, "--json")))[field]
                     for program in (LOOKBACK, old))
        require(own and own == peer, f"{' '.join(arguments)} counts {own} {field}, and the release {peer}")


def beside_release_and_perf(old: Path, recording: Path) -> None:
    for arguments, bar, option, perf_bar, rounds in WORK_TO_TIME:
        commands = [ours(recording, *arguments), reading(old, recording, *arguments)]
        costs = in_turn(commands + [perf(recording, option)] * bool(option), rounds)
        faster(f"{' '.join(arguments)}, beside the release", costs[0].seconds, costs[1].seconds, bar)
        if option:
            faster(f"  beside perf script {option}", costs[0].seconds, costs[2].seconds, perf_bar)


def listings(old: Path, recording: Path) -> None:
    branches, old_branches = (reading(each, recording, "dump", "--branches") for each in (LOOKBACK, old))
    require(checksum(on_cpus(1, branches)) == checksum(on_cpus(2, branches)), "dump depends on the threads")
    one, two, old_one, old_two = (cost.seconds for cost in in_turn(
        [on_cpus(count, command) for command in (branches, old_branches) for count in (1, 2)], 7))
    faster("dump --branches, 1 thread, beside the release", one, old_one, 1.2)
    faster("  2 threads, beside the release with 2", two, old_two, 1.7)
    faster("  2 threads, beside ours with 1", two, one, 1.7)
    for listing in map(str.split, ["--branches", "--instructions --last 50ms"]):
        commands = [ours(recording, "dump", *words) for words in (listing + ["--json"], listing)]
        as_json, text = in_turn(commands, 3)
        at_most(f"dump {listing[0]} --json, beside the text", as_json.seconds, text.seconds, 4)


def run() -> None:
    recordings = guest.inputs() / "perf"
    old = released.lookback()
    for name, title in ("kernel", "kernel only"), ("both", "user and kernel"):
        heading(f"Decode, {title}")
        require_agreement(recordings / name)
        require_release_agrees(old, recordings / name)
        beside_release_and_perf(old, recordings / name)
        listings(old, recordings / name)
    heading("Decode, kernel only, without return compression; the peer is libipt")
    beside_libipt(recordings / "noretcomp")
