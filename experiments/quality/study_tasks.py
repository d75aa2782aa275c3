"""The tasks of the regret study."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from torch import nn

from cilo_torch import data, oracles, predictors

# Elmachtoub and Grigas (2022): the median regret in percent, of least squares and of SPO+.
PUBLISHED = {
    (1, 0.5): (15.60, 15.78),
    (2, 0.0): (0.13, 0.05),
    (2, 0.5): (10.65, 10.71),
    (4, 0.0): (1.98, 0.59),
    (4, 0.5): (8.75, 7.63),
    (6, 0.0): (6.91, 2.04),
    (6, 0.5): (12.66, 8.45),
    (8, 0.0): (15.67, 4.39),
    (8, 0.5): (21.10, 10.65),
}


def path_name(degree: int, noise: float) -> str:
    return f"degree-{degree}" + "-noisy" * (noise > 0)


SYNTHETIC: dict[str, Callable[..., data.Task]] = {
    "hinge": data.hinge,
    "hinge-slope-4": partial(data.hinge, slope=-4),
    "planted": data.planted,
    **{
        path_name(degree, noise): partial(data.polynomial, degree=degree, noise=noise)
        for degree, noise in PUBLISHED
    },
    "degree-8-noisy-100-rows": partial(data.polynomial, 100, degree=8, noise=0.5),
    "degree-8-mlp": partial(data.polynomial, degree=8, noise=0),
    "5-features": partial(data.missing_features, seen=5),
    "hinge-bounds": data.hinge_bounds,
    "trips": data.trips,
}
# The tasks that run by default: one or two of each kind, among them those that CILO loses.
USUAL = [
    *("hinge", "hinge-slope-4", "planted", "degree-1-noisy", "degree-2", "degree-4-noisy"),
    *("degree-6", "degree-8", "degree-8-noisy", "degree-8-noisy-100-rows", "degree-8-mlp"),
    *("5-features", "hinge-bounds", "trips"),
]
ELECTRICITY: dict[str, Callable[[], oracles.Oracle]] = {
    "load-shifting": partial(oracles.TopK, 48, 12, maximize=False),
}


def build(name: str, seed: int, prices: Path | None) -> tuple[data.Task, nn.Module]:
    """The task and a predictor for it. On the real prices, the seed changes only the training."""
    if name in SYNTHETIC:
        task = SYNTHETIC[name](seed=seed)
        sizes = task.train[0].shape[1], task.oracle.dim
        return task, predictors.MLP(*sizes, 8) if "mlp" in name else predictors.Linear(*sizes)
    assert prices is not None
    table = data.read_table(
        prices,
        ["ForecastWindProduction", "SystemLoadEA", "SMPEA"],
        "SMPEP2",
        ["Year", "Month", "Day"],
        item="PeriodOfDay",
        drop_incomplete=True,
    )
    days = len(table.costs)
    held_out = round(0.15 * days)
    lengths = [days - 2 * held_out, held_out, held_out]
    splits = zip(table.features.split(lengths), table.costs.split(lengths), strict=True)
    return data.Task(ELECTRICITY[name](), *splits), predictors.SharedLinear(3, 48, bias=True)
