"""How the time and peak memory of `cilo backtest` grow with the history, on generated prices."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from experiments.example_data import market, write
from experiments.speed.rows import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", nargs="+", type=int, default=[2_184, 21_840])
    options, flags = parser.parse_known_args()
    config = Path(__file__).parents[1] / "configs/market.yaml"
    print("| Days of hourly prices | Time | Memory |")
    for days in options.days:
        with TemporaryDirectory() as folder:
            write(Path(folder) / "prices.csv", market(days, np.random.default_rng(0)))
            command = ["backtest", "--config", str(config), "--data.path", "prices.csv", *flags]
            seconds, gigabytes = measure(command, folder)
        print(f"| {days:,} | {seconds:.0f} s | {gigabytes:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
