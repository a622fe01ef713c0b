"""Runs a guest file of this folder in the emulated machine."""
import shlex
import shutil
import subprocess
from pathlib import Path

from measure import BUILD, HERE, WORK, require


def boot(name: str, scenarios: list[str], cpus: int = 2) -> Path:
    """Returns the folder that has one for each scenario's results."""
    results = WORK / name
    machine = HERE.parent / "vm"
    command = ["env", f"BUILD={BUILD}", f"VM_SCENARIOS=^({'|'.join(scenarios)})$",
               str(machine / "run-scenarios"), str(HERE / f"{name}.guest.bash")]
    shutil.rmtree(results, ignore_errors=True)
    WORK.mkdir(exist_ok=True)
    print(f"\nbooting the emulated machine for {name}.guest.bash", flush=True)
    subprocess.run([str(machine / "ptvm"), "--cpus", str(cpus), "--timeout", "3600", "--out", str(WORK),
                    shlex.join(command)], check=True, stdin=subprocess.DEVNULL)
    for scenario in scenarios:
        require(succeeded(results / scenario), f"{scenario} failed: see {results / scenario / 'log'}")
    return results


def succeeded(scenario: Path) -> bool:
    return (scenario / "status").exists() and (scenario / "status").read_text() == "0\n"


def inputs() -> Path:
    """The recordings to decode. They are made once, so that two builds can be compared on the same."""
    scenarios = ["perf", "lookback"]
    if all(succeeded(WORK / "inputs" / scenario) for scenario in scenarios):
        return WORK / "inputs"
    return boot("inputs", scenarios)


def snapshot() -> Path:
    return inputs() / "lookback" / "both" / "snapshot.lbk"
