"""Timing whole processes, and printing the results."""
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("BUILD", HERE.parent.parent / "build")).resolve()
WORK = BUILD / "bench"
LOOKBACK = BUILD / "lookback"
MIB = 1 << 20

Command = Sequence[str | Path]

# Neither tool may go and fetch symbols.
os.environ.pop("DEBUGINFOD_URLS", None)


class BenchError(Exception):
    """The figures would mean nothing."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise BenchError(problem)


def output(command: Command) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, errors="replace").stdout


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


def checksum(command: Command) -> bytes:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        digest = subprocess.run(["cksum"], stdin=process.stdout, stdout=subprocess.PIPE, check=True).stdout
    require(process.returncode == 0, f"{command} failed")
    return digest


def on_cpus(count: int, command: Command) -> Command:
    """With as many threads and CPUs. Printing has threads of its own, which would use further CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:count]
    require(len(cpus) == count, f"this needs {count} CPUs")
    return ["taskset", "-c", ",".join(map(str, cpus)), *command, f"--threads={count}"]


def cost_of(command: Command) -> Cost:
    """From its start to its exit, with the output thrown away."""
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        errors.seek(0)
        require(status == 0, f"{' '.join(map(str, command))} failed: {errors.read()}")
    return Cost(seconds, usage.ru_maxrss * 1024)


def in_turn(commands: Sequence[Command], rounds: int) -> list[Cost]:
    """Each command's median time and highest peak. Taking turns spreads the machine's drift over all."""
    runs = [[cost_of(command) for command in commands] for _ in range(rounds)]
    return [Cost(median(run[i].seconds for run in runs), max(run[i].peak_bytes for run in runs))
            for i in range(len(commands))]


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def size(count: float) -> str:
    return f"{count / MIB:.1f} MiB"


def heading(text: str) -> None:
    print(f"\n{text}\n{'':46}{'ours':>11}{'peer':>11}{'ratio':>8}  bar", flush=True)


def row(name: str, ours: str, peer: str, ratio: float | None, bar: str, met: bool) -> None:
    shown = "" if ratio is None else f"{ratio:.2f}" if ratio < 10 else f"{ratio:.1f}"
    print(f"{name:46}{ours:>11}{peer:>11}{shown:>8}  {bar}{'' if met else '  SHORT'}", flush=True)


def faster(name: str, ours: float, peer: float, times: float) -> None:
    row(name, duration(ours), duration(peer), peer / ours, f"at least {times:g}", peer / ours >= times)


def at_most(name: str, ours: float, peer: float, times: float) -> None:
    row(name, duration(ours), duration(peer), ours / peer, f"at most {times:g}", ours / peer <= times)
