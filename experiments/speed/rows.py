"""How time and peak memory grow with the rows of a table, on the 5×5 grid.

Each command is a process of its own, so its time includes starting Python and reading the CSV file.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

WRITE = """
import sys, numpy as np, torch
from cilo_torch import data
table = torch.cat(data.polynomial(int(sys.argv[1]), test_rows=1).train, 1)
names = [f"x{n}" for n in range(5)] + [f"c{n}" for n in range(40)]
np.savetxt("table.csv", table, "%.6g", ",", header=",".join(names), comments="")
"""
TRAIN = (
    "--data.path table.csv --data.features x* --data.costs c* --model.oracle GridShortestPath "
    "--model.oracle.height 5 --model.oracle.width 5 --trainer.default_root_dir out"
)
COMMANDS = {
    "fit": f"fit {TRAIN} --trainer.max_epochs 3",
    "predict": "predict --ckpt_path out/best.ckpt",
    "search": f"search {TRAIN}",
}


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """Seconds, and peak gigabytes on Linux."""
    start = time.perf_counter()
    arguments = [str(Path(sys.executable).with_name("cilo")), *command]
    process = subprocess.Popen(
        arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"cilo {' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=["fit", "predict"])
    options = parser.parse_args()
    print("| Rows |", " | ".join(options.commands), "|")
    for rows in options.rows:
        with TemporaryDirectory() as folder:
            subprocess.run([sys.executable, "-c", WRITE, str(rows)], cwd=folder, check=True)
            costs = [measure(COMMANDS[name].split(), folder) for name in options.commands]
        cells = (f"{seconds:.0f} s, {gigabytes:.2f} GB" for seconds, gigabytes in costs)
        print(f"| {rows:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
