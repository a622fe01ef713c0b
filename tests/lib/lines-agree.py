#!/usr/bin/python3 -B
"""usage: lines-agree.py OBJECT=DEBUG_FILE... < `lookback dump --instructions --json`

Compares the lines and inlined frames of every distinct address in those objects with llvm-symbolizer's.
Prints how many addresses agree, and fails if any does not.
"""
import json
import os
import subprocess
import sys
from collections import Counter
from typing import Any

Frames = list[tuple[str, str, int]]
NO_LINE = {"file": "", "line": 0}


def starts_in(path: str) -> dict[str, int]:
    """Of the functions whose name is unique."""
    listing = subprocess.check_output(["nm", "--defined-only", path], text=True)
    rows = [line.split() for line in listing.splitlines()]
    counts = Counter(row[2] for row in rows)
    return {name: int(address, 16) for address, _, name in rows if counts[name] == 1}


def frame(name: str, file: str, line: int) -> tuple[str, str, int]:
    return name, os.path.basename(file) if line else "", line


def our_frames(place: Any) -> Frames:
    return [frame(each["symbol"] if each is not place else "", *(each["source"] or NO_LINE).values())
            for each in [*place["inlined"], place]]


def their_frames(answer: Any) -> Frames:
    frames = answer["Symbol"]
    return [frame(each["FunctionName"] if each is not frames[-1] else "", each["FileName"], each["Line"])
            for each in frames]


def count_agreeing(path: str, places: list[Any]) -> int:
    starts = starts_in(path)
    ours = {starts[place["symbol"]] + place["offset"]: place for place in places if place["symbol"] in starts}
    answers = subprocess.check_output(
        ["llvm-symbolizer", f"--obj={path}", "--output-style=JSON", "--no-demangle"],
        input="".join(f"{address:#x}\n" for address in ours), text=True).splitlines()
    differing = [(place["symbol"], place["offset"], our_frames(place), their_frames(json.loads(answer)))
                 for place, answer in zip(ours.values(), answers, strict=True)
                 if our_frames(place) != their_frames(json.loads(answer))]
    if differing or not any(place["inlined"] for place in ours.values()):
        sys.exit(f"{path}: {len(differing)} of {len(ours)} differ, or none is inlined: {differing[:5]}")
    print(f"{path}: {len(ours)} agree", file=sys.stderr)
    return len(ours)


def main() -> None:
    files = dict(word.split("=", 1) for word in sys.argv[1:])
    instructions = (line for line in sys.stdin if '"bytes":' in line)
    distinct = {line[line.find('"place":'):line.find(',"bytes":')] for line in instructions}
    places = [json.loads("{" + text + "}")["place"] for text in distinct]
    print(sum(count_agreeing(path, [each for each in places if f"/{each['object']}".endswith(f"/{name}")])
              for name, path in files.items()))


if __name__ == "__main__":
    main()
