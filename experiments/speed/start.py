"""How long a new process takes to show the help, or to load a model and decide one row."""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cilo_torch import inference, oracles, predictors
from experiments.speed.timing import race

DECIDE = "import torch; from cilo_torch.inference import load; load({!r}).decide(torch.ones(1, 3))"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    problems = {
        "a grid": oracles.GridShortestPath(5, 5),
        "battery.lp": oracles.from_file(Path(__file__).parents[1] / "configs/battery.lp", "net_*"),
    }
    commands = {
        "`import torch`": [sys.executable, "-c", "import torch"],
        "`cilo --help`": [str(Path(sys.executable).with_name("cilo")), "--help"],
    }
    with TemporaryDirectory() as folder:
        for name, oracle in problems.items():
            path = f"{folder}/{len(commands)}.ckpt"
            inference.save(path, predictors.Linear(3, oracle.dim), oracle)
            commands[f"Deciding on {name}"] = [sys.executable, "-c", DECIDE.format(path)]
        runners = {name: partial(subprocess.check_output, line) for name, line in commands.items()}
        times = race(runners, options.rounds)
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} s | {seconds / times['`import torch`']:.2f} |")


if __name__ == "__main__":
    main()
