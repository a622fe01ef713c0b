"""What sampling costs this machine, beside perf with the same events."""
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import Any

from measure import BUILD, LOOKBACK, MIB, Command, heading, output, require, row, size

ROUNDS = 9
IDLE_SECONDS = 30


def status_of(folder: Path) -> Any:
    answer = subprocess.run([LOOKBACK, "--socket", folder / "socket", "status", "--json"],
                            capture_output=True)
    return json.loads(answer.stdout) if answer.returncode == 0 else None


def has_caught_up(status: Any) -> bool:
    return all(mark in json.dumps(status) for mark in ('"pending": 0', '"reading_kernel": false'))


@contextmanager
def running(command: Command, is_ready: Callable[[], bool]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 300
            while not is_ready():
                require(process.poll() is None and time.monotonic() < deadline, f"{command} does not start")
                time.sleep(0.1)
            yield process.pid
        finally:
            process.send_signal(signal.SIGINT)


def lookbackd(folder: Path) -> AbstractContextManager[int]:
    settings = ["Source=sampling"] + [f"{key}={folder / key.lower()}" for key in ("Store", "Cache", "Socket")]
    return running([BUILD / "lookbackd", "--config=/dev/null", *(f"--set={each}" for each in settings)],
                   lambda: has_caught_up(status_of(folder)))


def perf(folder: Path, sampler: str) -> AbstractContextManager[int]:
    ready = folder / "ready"
    ready.unlink(missing_ok=True)
    return running(["perf", "record", "-a", "-N", "-B", "-g", "--switch-events", "-o", folder / "perf.data",
                    "-e", f"{sampler}/freq=99/", "-e", "context-switches/freq=2000/",
                    "--", "sh", "-c", ': >"$0"; exec sleep 1000', ready], ready.exists)


def on_every_cpu(command: Callable[[], Command]) -> float:
    """With no CPU to spare, the recorder's own work counts too."""
    start = time.perf_counter()
    processes = [subprocess.Popen(["taskset", "-c", str(cpu), *command()], stdout=subprocess.DEVNULL)
                 for cpu in os.sched_getaffinity(0)]
    require(not any([process.wait() for process in processes]), f"{command()} failed")
    return time.perf_counter() - start


def family(pid: int) -> list[Path]:
    """The daemon and its helper."""
    return [Path(f"/proc/{each}") for each in [str(pid), *output(["pgrep", "-P", str(pid)]).split()]]


def cpu_seconds(pid: int) -> float:
    return sum(int((task / "schedstat").read_text().split()[0])
               for process in family(pid) for task in (process / "task").iterdir()) / 1e9


def resident_bytes(pid: int) -> int:
    pages = sum(int((process / "statm").read_text().split()[1]) for process in family(pid))
    return pages * os.sysconf("SC_PAGESIZE")


def compare_slowdowns(folder: Path, sampler: str, workloads: dict[str, Callable[[], Command]]) -> None:
    recorders: list[Callable[[], AbstractContextManager[object]]] = [
        nullcontext, lambda: lookbackd(folder), lambda: perf(folder, sampler)]
    for name, workload in workloads.items():
        times: list[list[float]] = [[] for _ in recorders]
        for _ in range(ROUNDS):
            for recorder, taken in zip(recorders, times):
                with recorder():
                    taken.append(on_every_cpu(workload))
        bare, ours, peer = [median(taken) for taken in times]
        row(name, f"{ours / bare - 1:+.1%}", f"{peer / bare - 1:+.1%}", peer / ours, "at least 1",
            ours <= peer)


def measure(folder: Path) -> None:
    def storm() -> Command:
        return [BUILD / "tests/workloads/process-storm", tempfile.mkdtemp(dir=folder), "1", "6000"]

    def ping_pong() -> Command:
        return ["perf", "bench", "sched", "pipe", "--loop=500000"]

    with lookbackd(folder) as pid:
        before = cpu_seconds(pid)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(pid) - before) / IDLE_SECONDS
        row("the daemon's share of a core, idle", f"{share:.3%}", "", None, "under 0.1%", share < 0.001)

        on_every_cpu(storm)
        output([LOOKBACK, "check", output([LOOKBACK, "--socket", folder / "socket", "snapshot"]).strip()])
        status = status_of(folder)
        rings = sum(cpu["sample_ring_size"] + cpu["switch_ring_size"] for cpu in status["cpus"])
        rest = resident_bytes(pid) - 2 * rings
        row("resident beyond rings and their copy", size(rest), "", None, "under 64 MiB", rest < 64 * MIB)
    compare_slowdowns(folder, status["sampler"],
                      {"slowdown of a fork-and-exec storm": storm, "slowdown of a ping-pong": ping_pong})


def run() -> None:
    heading("Record, on this machine, with sampling")
    with tempfile.TemporaryDirectory(prefix="lookback-bench.") as folder:
        measure(Path(folder))
