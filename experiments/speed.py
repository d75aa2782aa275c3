"""The speed study: every benchmark in turn, each in a process of its own.

Every finished benchmark is kept in the output folder, so repeating the command continues the study.
"""

import argparse
import subprocess
import sys
from pathlib import Path

FULL = [
    "speed_steps.py --back-ends GLOP Gurobi --rows 32 256 2048 --figure steps.png",
    "speed_steps.py --back-ends GLOP Gurobi --threads 2",
    "speed_steps.py --back-ends MPAX --rounds 1",
    "speed_steps.py --back-ends GLOP Gurobi --loss fenchel-young --sides 5",
    "speed_cilo.py",
    "operations.py",
    "speed_fit.py",
    "speed_prox.py",
    "speed_lp.py --figure lp.png",
    "speed_lp.py --cvxpylayers --families grid_flow --sizes 5 10 --rows 100",
    "speed_online.py",
    "speed_start.py",
    "speed_rows.py",
]
QUICK = [
    "speed_steps.py --sides 5 --back-ends GLOP --rows 32 256 --rounds 1 --figure quick_steps.png",
    "speed_lp.py --families grid_flow --sizes 5 10 --rounds 1 --figure quick_lp.png",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a few small cases")
    parser.add_argument("--output", type=Path, default=Path("runs/speed"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    sections = []
    for command in QUICK if options.quick else FULL:
        script, *arguments = command.split()
        kept = options.output / f"{'_'.join(command.split())}.txt"
        if not kept.exists():
            line = [sys.executable, str(Path(__file__).resolve().with_name(script)), *arguments]
            kept.write_bytes(subprocess.check_output(line, cwd=options.output))
        sections.append(f"## {command}\n\n```\n{kept.read_text(encoding='utf-8')}```\n")
        print(sections[-1], flush=True)
    (options.output / "speed.md").write_text("\n".join(sections), encoding="utf-8")


if __name__ == "__main__":
    main()
