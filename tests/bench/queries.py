"""Queries on a recording that is already open, as a viewer makes them."""
from pathlib import Path

import guest
from decode import FUNCTION
from measure import BUILD, duration, heading, output, row
from scale import widen

BAR = 0.05


def time_queries(snapshot: Path, cpus: int) -> None:
    for line in output([BUILD / "tests/bench/query-time", snapshot, FUNCTION]).splitlines():
        name, median, longest, *_ = line.split("\t")
        row(f"{name}, {cpus} CPUs", duration(float(median)), duration(float(longest)), None,
            f"under {duration(BAR)}", float(median) < BAR)


def run() -> None:
    snapshot = guest.snapshot()
    heading("Queries: the median of 21 call trees; in place of a peer, the longest")
    time_queries(snapshot, 2)
    wide = widen(snapshot, 100)
    time_queries(wide, 200)
    wide.unlink()
