"""Hard integer problems: tours against PyEPO's Gurobi model, and a knapsack with a pool."""

import argparse
import copy
import logging
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from cilo_torch import data, losses, metrics, oracles, predictors, training
from experiments.speed.timing import race

RATES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
Split = tuple[Tensor, Tensor]


def peer_model(cities: int) -> Any:
    import gurobipy
    from pyepo.model.grb import tspDFJModel

    gurobipy.setParam("Threads", 1)
    return tspDFJModel(cities)


def peer_data(rows: int, cities: int, seed: int) -> list[Split]:
    """PyEPO's own generator, as training, validation and test rows."""
    from pyepo.data.tsp import genData

    sizes = [rows, rows // 4, rows]
    features, costs = (
        torch.tensor(part, dtype=torch.float32).split(sizes)
        for part in genData(sum(sizes), 10, cities, deg=6, noise_width=0.5, seed=seed)
    )
    return list(zip(features, costs, strict=True))


def solves(options: argparse.Namespace) -> None:
    def peer(model: Any, costs: Tensor) -> Tensor:
        return torch.stack([torch.tensor(model.setObj(row) or model.solve()[0]) for row in costs])

    print("| Cities | Costs | Ours | PyEPO with Gurobi | Times faster |")
    for cities in options.cities:
        oracle, model = oracles.TravellingSalesman(cities), peer_model(cities)
        count = options.rows or 2000 // cities
        places = torch.rand(count, cities, 2, generator=torch.Generator().manual_seed(0))
        kinds = {
            "The task's": peer_data(max(count, 4), cities, 0)[0][1],
            "Distances in a square": torch.stack([*map(torch.pdist, places)]),
        }
        for kind, costs in kinds.items():
            log = data.Logged(costs, found := peer(model, costs), (costs.double() * found).sum(1))
            log = log.feasible(oracle)  # Now and then the peer's answer is not a tour.
            assert log.paid is not None
            excess = oracle.value(log.features.double()) / log.paid - 1
            assert excess.min() > -2e-4, "Gurobi stops within 0.01% of the best"
            assert excess.max() < 1e-12
            runners = {"ours": partial(oracle, costs), "peer": partial(peer, model, costs)}
            ours, theirs = (1e3 * seconds / len(costs) for seconds in race(runners, 3).values())
            print(f"| {cities} | {kind} | {ours:.2g} ms | {theirs:.3g} ms | {theirs / ours:.0f} |")


def peer_fit(
    loss: Callable[..., Tensor],
    batches: Any,
    validate: Callable[[nn.Module], float],
    rate: float,
    epochs: int,
) -> tuple[float, float, nn.Module]:
    """The lowest validation regret, the seconds of training alone, and that epoch's model."""
    model, seconds, kept = nn.Linear(10, batches.dataset.costs.shape[1]), 0.0, []
    optimizer = torch.optim.Adam(model.parameters(), rate)
    for _ in range(epochs):
        start = time.perf_counter()
        for features, *targets in batches:
            optimizer.zero_grad()
            loss(model(features), *targets).backward()
            optimizer.step()
        seconds += time.perf_counter() - start
        kept.append((validate(model), copy.deepcopy(model)))
    regret, best = min(kept, key=lambda pair: pair[0])
    return regret, seconds, best


def peer_methods(model: Any, train: Split) -> dict[str, tuple[Callable[..., Tensor], Any]]:
    from pyepo import func
    from pyepo.data import dataset

    solved = dataset.optDatasetConstrs(model, *train)
    batches = torch.utils.data.DataLoader(
        solved, 32, shuffle=True, collate_fn=dataset.collate_tight_constraints
    )
    spo, cave = func.SPOPlus(model), func.CaVE(model)
    return {
        "PyEPO's SPO+": (lambda predicted, *rest: spo(predicted, *rest[:3]), batches),
        "PyEPO's CaVE": (lambda predicted, *rest: cave(predicted, rest[3]), batches),
    }


def tours(options: argparse.Namespace) -> None:
    """The peer's rate is chosen among six on the first seed's validation rows, and then kept."""
    cities, rates = options.cities[0], dict.fromkeys(["PyEPO's SPO+", "PyEPO's CaVE"], RATES)
    oracle = oracles.TravellingSalesman(cities)
    found: dict[str, list[tuple[float, float]]] = {}

    def regret(split: Split, model: nn.Module) -> float:
        return 100 * metrics.Regret(oracle)(model(split[0]), split[1]).item()

    for seed in range(options.seeds):
        train, val, test = peer_data(options.rows or 1000, cities, seed)
        start, predictor = time.perf_counter(), predictors.Linear(10, oracle.dim)
        result = training.search(predictor, oracle, train, val, seed=seed, progress=False)
        seconds = time.perf_counter() - start
        for name, model in {**result.predictors, "Our winner": result.best}.items():
            found.setdefault(name, []).append((regret(test, model), seconds))
        start = time.perf_counter()
        alone = training.search(
            predictor, oracle, train, val, seed=seed, methods=["spo+"], progress=False
        )
        pair = regret(test, alone.best), time.perf_counter() - start
        found.setdefault("Our search with SPO+ alone", []).append(pair)
        for name, method in peer_methods(peer_model(cities), train).items():
            torch.manual_seed(seed)
            fits = {
                r: peer_fit(*method, partial(regret, val), r, options.epochs) for r in rates[name]
            }
            rates[name] = (rate := min(fits, key=lambda rate: fits[rate][0]),)  # type: ignore[assignment]
            found.setdefault(name, []).append((regret(test, fits[rate][2]), fits[rate][1]))
            if len(fits) > 1:
                print(f"{name} at six rates: {sum(fit[1] for fit in fits.values()):.0f} s")
        print(f"Seed {seed}:", {name: runs[-1] for name, runs in found.items()}, rates, flush=True)
    print("| Method | Test regret | Seconds, for our whole search or for one fit of PyEPO's |")
    for name, runs in found.items():
        print("| {} | {:.2f} | {:.0f} |".format(name, *map(fmean, zip(*runs, strict=True))))


def pool(options: argparse.Namespace) -> None:
    """SPO+ from least squares, on 32 items and 3 resources. True decisions are not timed."""
    found: dict[str, list[tuple[float, float]]] = {}
    for seed in range(options.seeds):
        task = data.polynomial(
            options.rows or 500, grid=(3, 7), test_rows=options.rows or 500, seed=seed
        )
        weights = torch.randint(30, 81, (3, 32), generator=torch.Generator().manual_seed(seed)) / 10
        oracle, (features, values) = oracles.Knapsack(weights, [30] * 3, maximize=True), task.train
        best, test_best = oracle(values), oracle(task.test[1])
        stand_ins = {
            "Nothing: least squares": None,
            "Every solve": oracle,
            "A pool that solves a tenth": oracles.Pool(oracle, 0.1, seed=seed),
            "The relaxation": oracle.relaxed(),
        }
        for name, own in stand_ins.items():
            torch.manual_seed(seed)
            model = predictors.Scaled.from_data(predictors.Linear(5, 32), features, values)
            optimizer = torch.optim.Adam(
                model.fit_least_squares(features, values).parameters(), 0.01
            )
            start = time.perf_counter()
            if own is not None:
                loss, decisions = (
                    losses.SPOPlusLoss(own),
                    best if own.exact is oracle else own(values),
                )
                for _ in range(options.epochs):
                    for rows in torch.randperm(len(values)).split(32):
                        optimizer.zero_grad()
                        loss(model(features[rows]), values[rows], decisions[rows]).backward()
                        optimizer.step()
            seconds = time.perf_counter() - start
            regret = metrics.Regret(oracle)(model(task.test[0]), task.test[1], test_best).item()
            found.setdefault(name, []).append((100 * regret, seconds))
    print("| Trained on | Test regret | Seconds |")
    for name, runs in found.items():
        print("| {} | {:.2f} | {:.1f} |".format(name, *map(fmean, zip(*runs, strict=True))))


def main() -> None:
    studies = {study.__name__: study for study in (solves, tours, pool)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument(
        "--cities", type=int, nargs="+", default=[20, 50], help="tours takes the first"
    )
    parser.add_argument("--rows", type=int, help="each study has its own default")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=10, help="for the fits outside search")
    options = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("pyepo").setLevel(logging.ERROR)
    studies[options.study](options)


if __name__ == "__main__":
    main()
