"""The commands that answer in source lines, beside `show`, and gdb's pace."""
import re
import subprocess
import time
from pathlib import Path
from statistics import median

import guest
from decode import FUNCTION
from measure import HERE, LOOKBACK, at_most, duration, heading, in_turn, output, require, row

INSTRUCTION_STEPS = ["stepi", "reverse-stepi"]
LINE_STEPS = ["next", "reverse-next", "step", "reverse-step"]
ROUNDS = 9
# Prints when gdb has its prompt, and then how long each command took.
STOPWATCH = """python
import time
print("prompt", time.time())
for command in {commands}:
    start = time.time()
    gdb.execute(command, to_string=True)
    print("took", command, time.time() - start)
end"""


def under(name: str, seconds: float, bar: float) -> None:
    row(name, duration(seconds), "", None, f"under {duration(bar)}", seconds < bar)


def time_gdb(snapshot: Path, name: str, options: list[str]) -> None:
    steps = INSTRUCTION_STEPS + (LINE_STEPS if "--symfs" in options else [])
    commands = [step for step in steps for _ in range(ROUNDS)] + ["break *0x1", "reverse-continue"]
    script = snapshot.with_name("stopwatch.gdb")
    script.write_text(STOPWATCH.format(commands=commands))
    start = time.time()
    printed = subprocess.run([LOOKBACK, "gdb", snapshot, *options, "--", "-nx", "-batch", "-x", script],
                             check=True, capture_output=True, text=True).stdout
    times = re.findall(r"^took (.*) (\S+)$", printed, re.M)
    require(len(times) == len(commands), "gdb did not run every command")
    under(f"gdb's prompt, {name}", float(re.findall(r"^prompt (\S+)$", printed, re.M)[0]) - start, 3)
    under("  the slowest kind of step",
          max(median(float(took) for command, took in times if command == step) for step in steps), 0.05)
    under("  reverse-continue through all of it", float(times[-1][1]), 2)


def run() -> None:
    snapshot = guest.snapshot()
    kernel = ["--symfs", output([HERE.parent / "vm/debug-kernel"]).strip()]
    commands = [["show"], ["lines", "--call", f"{FUNCTION}@median"], ["diff", "--call", f"{FUNCTION}@median"],
                ["diff", "--call", f"{FUNCTION}@median", "--call", f"{FUNCTION}@slowest"]]
    names = ["lines", "diff with one call", "diff with two"]
    shows = []
    for options in (kernel[:0], kernel):
        title = "with" if options else "without"
        show, *others = in_turn([[LOOKBACK, *words, snapshot, *options] for words in commands], 9)
        shows.append(show.seconds)
        heading(f"Source lines, {title} the kernel's debug file: beside show")
        for name, cost in zip(names, others):
            at_most(name, cost.seconds, show.seconds, 2)
        time_gdb(snapshot, "on the kernel", ["--kernel", "--call", f"{FUNCTION}@last", *options])
    under("what the debug file adds to show", shows[1] - shows[0], 2)
