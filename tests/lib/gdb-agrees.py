#!/usr/bin/python3 -B
"""usage: gdb-agrees.py steps|stacks FILE [OPTION...]

steps:  10,000 times `reverse-stepi` visits the last user instructions of `dump --instructions`.
stacks: `bt` is the path in `tree --inlined`, at the start of 100 random calls.
"""
import bisect
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter

MODE, *OPTIONS = sys.argv[1:]


def lookback(command: str, *words: str) -> str:
    return subprocess.check_output(["lookback", command, *OPTIONS, *words], text=True, input="")


def gdb(commands: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".gdb") as script:
        script.write("\n".join(commands) + "\n")
        script.flush()
        return lookback("gdb", "--", "-nx", "-batch", "-x", script.name)


def user_instructions() -> list[tuple[int, str, int]]:
    listing = lookback("dump", "--instructions")
    found = re.findall(r"^\S+ \S+ ([0-9a-f]{1,12})  \S+ (.*?)\+0x([0-9a-f]+)  ", listing, re.M)
    return [(int(address, 16), name, int(offset, 16)) for address, name, offset in found]


def check_steps() -> None:
    output = gdb(["set suppress-cli-notifications on"] + ["reverse-stepi", 'printf "at %lx\\n", $pc'] * 10000)
    visited = [int(address, 16) for address in re.findall(r"^at (\w+)$", output, re.M)]
    listed = [address for address, _, _ in user_instructions()[:-10001:-1]]
    for step, (ours, dumped) in enumerate(zip(visited, listed, strict=True)):
        assert ours == dumped, f"step {step} is at {ours:x}, and not at {dumped:x}"
    assert len(visited) == 10000


def paths_in_tree() -> list[list[str]]:
    path: list[str] = []
    paths = []
    for line in map(json.loads, lookback("tree", "--inlined", "--user", "--json").splitlines()):
        if line.get("type") == "call":
            path[line["depth"]:] = [line["function"]]
            paths.append(list(path))
    return paths


def assert_same(backtrace: str, path: list[str], names: dict[int, str]) -> None:
    """gdb has other names for some functions, so a real one is told by its address."""
    lines = [line for line in backtrace.splitlines() if "callers unknown" not in line]
    addresses = sorted(names)
    assert len(lines) == len(path), (backtrace, path)
    for number, (line, name) in enumerate(zip(lines, reversed(path))):
        if name.endswith(" (inlined)"):
            assert re.split(r"\W+", name.removesuffix(" (inlined)").split("<")[0])[-1] in line, (line, name)
        elif number < len(path) - 1:  # the loader's _start runs on into another label
            pc = int(re.findall(r"0x[0-9a-f]{16}", line)[0], 16)
            ran = addresses[bisect.bisect_right(addresses, pc - (number > 0)) - 1]
            assert names[ran] == name.split("+0x")[0], (line, name)


def check_stacks() -> None:
    instructions = user_instructions()
    names = {address: name for address, name, _ in instructions}
    entries = {(name, address) for address, name, offset in instructions if not offset}
    counts = Counter(name for name, _ in entries)
    starts = {name: address for name, address in entries if counts[name] == 1}
    paths = paths_in_tree()
    # Where a function jumps to its own start, breakpoints cannot count its calls.
    runs = Counter(name for _, name, offset in instructions if not offset)
    calls = Counter(path[-1] for path in paths)
    usable = [i for i, path in enumerate(paths) if path[-1] in starts and runs[path[-1]] == calls[path[-1]]]
    chosen = sorted(random.Random(1).sample(usable, 100))
    commands, passed = ["set print frame-info location-and-address", "reverse-continue"], 0
    for i in chosen:
        skipped = sum(paths[i][-1] == path[-1] for path in paths[passed:i])
        commands += [f"break *{starts[paths[i][-1]]:#x}", f"ignore $bpnum {skipped}", "continue", "delete",
                     "echo <\\n", "bt", "echo >\\n"]
        passed = i + 1
    backtraces = re.findall(r"^<\n(.*?)^>$", gdb(commands), re.M | re.S)
    for backtrace, i in zip(backtraces, chosen, strict=True):
        # gdb shows what is inlined at a function's very first instruction, which tree enters next.
        lines = backtrace.splitlines(keepends=True)
        while len(lines) > 1 and lines[0].split()[1] == lines[1].split()[1]:
            del lines[0]
        assert_same("".join(lines), paths[i], names)


if __name__ == "__main__":
    {"steps": check_steps, "stacks": check_stacks}[MODE]()
