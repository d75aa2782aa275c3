"""The regret study: each method's test regret under `search`, with its default settings.

Every finished run is kept in the output folder, so repeating the command continues the study.
"""

import argparse
import json
import logging
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import stats

from cilo_torch.training import DEFAULT_METHODS, METHODS, Method, search
from experiments.quality.study_tasks import (
    ELECTRICITY,
    PUBLISHED,
    SYNTHETIC,
    USUAL,
    build,
    path_name,
)

# Two more methods make the comparison even. One gives SPO+ the second round of training that the
# later methods have. The other gives CILO a plain grid like its rivals', in place of its tuned one.
EVEN: dict[str, Method] = {
    "spo+longer": replace(METHODS["spo+"], name="spo+longer", warm_start=False),
    "cilo-plain": replace(
        METHODS["cilo"],
        name="cilo-plain",
        plan=[
            {"fraction": value, "rate": rate} for value in (0.5, 0.7, 0.9) for rate in (0.03, 0.3)
        ],
    ),
}
COMPARED = [
    "mse",
    "spo+",
    "spo+longer",
    "fenchel-young",
    "perturbation-gradient",
    "cilo-plain",
    "cilo",
    "s-cilo",
]
PAIRS = [
    ("cilo-plain", "spo+longer"),
    ("cilo-plain", "perturbation-gradient"),
    ("best", "spo+longer"),
]

# By task and method, the test regret in percent for each seed.
Results = dict[str, dict[str, np.ndarray]]


def run(options: argparse.Namespace, job: tuple[str, int]) -> dict[str, float]:
    name, seed = job
    path = options.output / "runs" / "_".join(map(str, (*job, options.steps, *options.methods)))
    if path.exists():
        return json.loads(path.read_text())
    logging.getLogger("cilo_torch").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    task, predictor = build(name, seed, options.prices)
    result = search(
        predictor,
        task.oracle,
        task.train,
        task.val,
        test=task.test,
        seed=seed,
        methods=[EVEN.get(method, method) for method in options.methods],
        progress=False,
        trainer={"accelerator": "cpu", "max_steps": options.steps},
    )
    regrets = {name: 100 * winner.scores["test_regret"] for name, winner in result.winners.items()}
    # What a search with the default methods would have picked.
    defaults = {name: result.winners[name] for name in DEFAULT_METHODS if name in result.winners}
    regrets["best"] = regrets[min(defaults, key=lambda n: defaults[n].scores["val_mean_regret"])]
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_suffix(".tmp")  # A run that is cut short leaves no half result.
    temporary.write_text(json.dumps(regrets))
    temporary.replace(path)
    return regrets


def interval(values: np.ndarray) -> tuple[float, float]:
    """The mean, and half the width of its 95% confidence interval."""
    return values.mean(), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def comparison(results: Results) -> list[str]:
    methods = list(next(iter(results.values())))
    pairs = [pair for pair in PAIRS if set(pair) <= set(methods)]
    lines = [["Task", *methods, *map(" − ".join, pairs)]]
    for task, regrets in results.items():
        gaps = ("{:+.2f} ± {:.2f}".format(*interval(regrets[a] - regrets[b])) for a, b in pairs)
        lines.append([task, *(f"{regrets[name].mean():.2f}" for name in methods), *gaps])
    return [" | ".join(cells) for cells in lines]


def reproduction(results: Results) -> list[str]:
    lines = ["Task | Our MSE | Published | Our SPO+ | Published"]
    for cell, (mse, spo) in PUBLISHED.items():
        if ours := results.get(path_name(*cell)):
            figures = np.median(ours["mse"]), mse, np.median(ours["spo+"]), spo
            lines.append(" | ".join([path_name(*cell), *(f"{value:.2f}" for value in figures)]))
    return lines


def floored(regrets: np.ndarray) -> float:
    """The mean, or 0.1% if that is more: a ratio of two regrets near zero says nothing."""
    return max(regrets.mean(), 0.1)


def draw(results: Results) -> Figure:
    figure = Figure(figsize=(7.5, 1.3 + 0.4 * len(results)), layout="constrained")
    axes = figure.subplots()
    methods = [name for name in next(iter(results.values())) if name not in ("spo+", "cilo-plain")]
    for place, method in enumerate(methods):
        ratios = [
            floored(regrets[method]) / floored(regrets["spo+"]) for regrets in results.values()
        ]
        heights = np.arange(len(results)) + 0.11 * (place - (len(methods) - 1) / 2)
        axes.plot(ratios, heights, "o" if "cilo" in method else "x", label=method)
    axes.axvline(1, color="0.5", linewidth=0.8)
    for boundary in range(1, len(results)):
        axes.axhline(boundary - 0.5, color="0.9", linewidth=0.8)
    axes.set(xscale="log", xlabel="test regret as a multiple of SPO+'s (left is better)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=4, columnspacing=1)
    return figure


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add(
        "--tasks", nargs="+", choices=[*SYNTHETIC, *ELECTRICITY], metavar="TASK", help="%(choices)s"
    )
    add("--methods", nargs="+", choices=[*METHODS, *EVEN], default=COMPARED)
    add("--seeds", type=int, default=5)
    add("--steps", type=int, default=-1, help="for each candidate, in place of the default")
    add("--prices", type=Path, help="OpenML data set 1168 as CSV, for the electricity tasks")
    add("--output", type=Path, default=Path("runs/regret"))
    add("--processes", type=int, default=2)
    add("--quick", action="store_true", help="two tasks, two seeds and 20 steps")
    add("--published", action="store_true", help="MSE and SPO+ against the paper, on 50 seeds")
    known, _ = parser.parse_known_args()
    parser.set_defaults(tasks=[*USUAL, *(["load-shifting"] if known.prices else [])])
    if known.published:
        tasks = [path_name(*cell) for cell in PUBLISHED]
        parser.set_defaults(tasks=tasks, methods=["mse", "spo+"], seeds=50)
    if known.quick:
        parser.set_defaults(tasks=["hinge", "degree-8"], seeds=2, steps=20)
    options = parser.parse_args()
    if options.prices is None and ELECTRICITY.keys() & set(options.tasks):
        parser.error("the electricity tasks need --prices")
    return options


def main() -> None:
    options, results = parse(), {}
    # On the real prices a seed changes only the training, so more of them would add little.
    seeds = {
        t: range(min(options.seeds, 3) if t in ELECTRICITY else options.seeds)
        for t in options.tasks
    }
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        jobs = [(task, seed) for task in options.tasks for seed in seeds[task]]
        finished = pool.map(partial(run, options), jobs)
        for task in options.tasks:
            runs = [next(finished) for _ in seeds[task]]
            # A method whose candidates all collapsed has no figure for that seed.
            results[task] = {
                method: np.array([regrets.get(method, np.nan) for regrets in runs])
                for method in dict.fromkeys(["mse", *options.methods, "best"])
            }
            print(comparison({task: results[task]})[1], flush=True)

    header, *rows = reproduction(results) if options.published else comparison(results)
    rule = " | ".join(["---"] * len(header.split("|")))
    table = "".join(f"| {line} |\n" for line in (header, rule, *rows))
    name = "published" if options.published else "regret"
    (options.output / f"{name}.md").write_text(table, encoding="utf-8")
    if "spo+" in options.methods:
        draw(results).savefig(options.output / f"{name}.png", dpi=130)
    print(f"\n{table}\nWrote the results to {options.output}")


if __name__ == "__main__":
    main()
