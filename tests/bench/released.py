"""The client of the last release, built from the git history unless RELEASED_BUILD names a build."""
import os
import shutil
import subprocess
from pathlib import Path

from measure import HERE, WORK

COMMIT = "90e5e60"


def lookback() -> Path:
    if "RELEASED_BUILD" in os.environ:
        return Path(os.environ["RELEASED_BUILD"]) / "lookback"
    source = WORK / "released"
    program = source / "build" / "lookback"
    if program.exists():
        return program
    print(f"\nbuilding the last release, {COMMIT}", flush=True)
    shutil.rmtree(source, ignore_errors=True)
    program.parent.mkdir(parents=True)
    tree = subprocess.run(["git", "-C", HERE.parent.parent, "archive", COMMIT],
                          check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x", "-C", source], input=tree.stdout, check=True)
    steps = 'autoreconf --install .. && ../configure --quiet && MAKEFLAGS= make -s -j "$(nproc)" lookback'
    subprocess.run(steps, shell=True, cwd=program.parent, check=True, stdout=subprocess.DEVNULL)
    return program
