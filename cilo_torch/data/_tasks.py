"""Synthetic tasks on which a linear cost model is wrong in a known way."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, combinations, pairwise
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch.logs import Logged
from cilo_torch.oracles import Box, GridShortestPath, Oracle, TravellingSalesman

Split = tuple[Tensor, Tensor]
GivenSplit = tuple[Tensor, Tensor, dict[str, Tensor]]

_Split = TypeVar("_Split", Split, GivenSplit, Any)


@dataclass(frozen=True)
class Task(Generic[_Split]):
    """A problem with (features, costs) to train, validate and test on.

    Where each row has its own problem, a split is (features, costs, given), and in a logged task it
    can be a `Logged`. The validation set is a quarter the size of the training set.
    """

    oracle: Oracle
    train: _Split
    val: _Split
    test: _Split


def polynomial(
    rows: int = 1000,
    *,
    degree: int = 6,
    noise: float = 0.5,
    grid: tuple[int, int] = (5, 5),
    test_rows: int = 10_000,
    seed: int = 0,
) -> Task[Split]:
    """Shortest paths whose costs are a polynomial of five features (Elmachtoub and Grigas, 2022).

    c = ((Bx/√5 + 3)^degree + 1) / 3.5^degree × U(1 − noise, 1 + noise), where x is standard normal
    and B is Bernoulli(½). The test costs are noisy too.
    """
    whole_number("degree", degree)
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must lie between 0 and 1, got {noise}")
    random = torch.Generator().manual_seed(seed)
    oracle = GridShortestPath(*grid)
    mixing = _bernoulli(oracle.dim, random)

    def draw(count: int, for_test: bool) -> Split:
        features = torch.randn(count, 5, generator=random)
        factors = 1 + noise * (2 * torch.rand(count, oracle.dim, generator=random) - 1)
        return features, _polynomial_costs(features, mixing, degree) * factors

    return _task(oracle, draw, rows, test_rows)


def hinge(
    rows: int = 2000, *, slope: float = 0.0, test_rows: int = 10_000, seed: int = 0
) -> Task[Split]:
    """One decision in [−1, 1], whose cost bends (Gupta and Huang, 2024).

    For x ~ U(0, 2), E[c|x] is 4x − 2 up to 0.55 and then 0.2 − slope × (x − 0.55), so a slope of
    −4 is linear. The noise is exponential with mean 0.5, centred. The test costs are E[c|x].
    """
    random = torch.Generator().manual_seed(seed)

    def draw(count: int, for_test: bool) -> Split:
        x = 2 * torch.rand(count, 1, generator=random)
        expected = torch.where(x < 0.55, 4 * x - 2, 0.2 - slope * (x - 0.55))
        noise = torch.empty(count, 1).exponential_(2.0, generator=random) - 0.5
        return x, expected if for_test else expected + noise

    return _task(Box(-1, 1), draw, rows, test_rows)


def planted(rows: int = 1600, *, test_rows: int = 10_000, seed: int = 0) -> Task[Split]:
    """A 5×5 grid with two cheap paths, where one feature tells which is cheaper.

    After Gupta and Huang (2024). Arcs cost 2.2 plus the polynomial of degree 6, but those of one
    path cost 2, and those of another min(4u, 2.2) for a sixth feature u ~ U(0, 2). The noise is
    N(0, 0.3²). The test costs are E[c|x].
    """
    random = torch.Generator().manual_seed(seed)
    oracle = GridShortestPath(5, 5)
    mixing = _bernoulli(oracle.dim, random)
    steady, risky = (
        [oracle.edges.index(arc) for arc in pairwise(path)]
        for path in ([0, 5, 6, 11, 12, 17, 18, 23, 24], [0, 1, 2, 7, 8, 13, 14, 19, 24])
    )

    def draw(count: int, for_test: bool) -> Split:
        features = torch.randn(count, 5, generator=random)
        signal = 2 * torch.rand(count, 1, generator=random)
        expected = _polynomial_costs(features, mixing, 6) + 2.2
        expected[:, steady] = 2.0
        expected[:, risky] = (4 * signal).clamp(max=2.2)
        noise = 0.3 * torch.randn(count, oracle.dim, generator=random)
        return torch.cat([features, signal], 1), expected if for_test else expected + noise

    return _task(oracle, draw, rows, test_rows)


def missing_features(
    rows: int = 1000, *, seen: int = 5, test_rows: int = 10_000, seed: int = 0
) -> Task[Split]:
    """A 5×5 grid whose costs are linear in the 31 products of five |N(0, 1)| variables.

    The weights are U(−1, 1). The features are the first `seen` products, lowest order first.
    """
    subsets = [list(subset) for size in range(1, 6) for subset in combinations(range(5), size)]
    if whole_number("seen", seen) > len(subsets):
        raise ValueError(f"seen must be at most {len(subsets)}, got {seen}")
    random = torch.Generator().manual_seed(seed)
    oracle = GridShortestPath(5, 5)
    weights = 2 * torch.rand(len(subsets), oracle.dim, generator=random) - 1

    def draw(count: int, for_test: bool) -> Split:
        variables = torch.randn(count, 5, generator=random).abs()
        products = torch.stack([variables[:, subset].prod(1) for subset in subsets], 1)
        return products[:, :seen].clone(), products @ weights

    return _task(oracle, draw, rows, test_rows)


def hinge_bounds(
    rows: int = 2000, *, slope: float = 0.0, test_rows: int = 10_000, seed: int = 0
) -> Task[GivenSplit]:
    """The `hinge` task, in which each row has its own bounds.

    `lower` is U(−2, 1), and `upper` is U(0.5, 2) above it. The test costs are E[c|x].
    """

    def draw(count: int, random: torch.Generator) -> dict[str, Tensor]:
        lower = 3 * torch.rand(count, 1, generator=random, dtype=torch.float64) - 2
        width = 0.5 + 1.5 * torch.rand(count, 1, generator=random, dtype=torch.float64)
        return {"lower": lower, "upper": lower + width}

    return _with_given(hinge(rows, slope=slope, test_rows=test_rows, seed=seed), draw, seed)


def trips(
    rows: int = 1000, *, degree: int = 8, noise: float = 0.0, test_rows: int = 10_000, seed: int = 0
) -> Task[GivenSplit]:
    """The `polynomial` task on a 5×5 grid, in which each row has its own origin and destination.

    `source` is one of the four nodes in the first corner (0, 1, 5 and 6), and `target` one of the
    four in the opposite corner (18, 19, 23 and 24).
    """
    corners = {"source": torch.tensor([0, 1, 5, 6]), "target": torch.tensor([18, 19, 23, 24])}

    def draw(count: int, random: torch.Generator) -> dict[str, Tensor]:
        return {
            name: nodes[torch.randint(len(nodes), (count,), generator=random)]
            for name, nodes in corners.items()
        }

    task = polynomial(rows, degree=degree, noise=noise, test_rows=test_rows, seed=seed)
    return _with_given(task, draw, seed)


def tours(
    rows: int = 1000,
    *,
    cities: int = 20,
    degree: int = 6,
    noise: float = 0.5,
    test_rows: int = 1000,
    seed: int = 0,
) -> Task[Split]:
    """A travelling salesman with ten features (Tang and Khalil, 2024).

    An edge costs its length plus (Bx/√10 + 3)^degree / 3^(degree − 1) × U(1 − noise, 1 + noise),
    where x is standard normal, and half of B's entries are U(−2, 2) and the rest 0. Half of the
    cities are uniform on [−2, 2]², and half standard normal. The test costs are noisy too.
    """
    whole_number("degree", degree)
    if not 0 <= noise <= 1:
        raise ValueError(f"noise must lie between 0 and 1, got {noise}")
    random, oracle = torch.Generator().manual_seed(seed), TravellingSalesman(cities)
    places = torch.randn(cities, 2, generator=random)
    places[: cities // 2].uniform_(-2, 2, generator=random)
    mixing = torch.empty(10, oracle.dim).bernoulli_(0.5, generator=random)
    mixing *= torch.empty_like(mixing).uniform_(-2, 2, generator=random)

    def draw(count: int, for_test: bool) -> Split:
        features = torch.randn(count, 10, generator=random)
        factors = 1 + noise * (2 * torch.rand(count, oracle.dim, generator=random) - 1)
        delays = (features @ mixing / 10**0.5 + 3) ** degree / 3 ** (degree - 1)
        return features, torch.pdist(places) + delays * factors

    return _task(oracle, draw, rows, test_rows)


def logged_routes(
    rows: int = 1600,
    *,
    arcs_seen: bool = False,
    caution: float = 0.0,
    test_rows: int = 10_000,
    seed: int = 0,
) -> Task[Any]:
    """A log of routes across a 5×5 grid (after Hu, Kallus, Mao and Wu, 2024).

    An arc's mean cost is 3 plus a U(0, 1) multiple of each of the eight products of three standard
    normal features, and its noise is U(−0.5, 0.5). `train` and `val` are logs, in which each row
    took one of the 70 routes. `test` is (features, costs), with every arc's mean cost.

    Args:
        rows: The number of training rows.
        arcs_seen: Whether the log holds the cost of each arc that was used, and not only the total.
        caution: With 0, all routes are equally likely. Otherwise a route's chance is proportional
            to exp(−caution × its cost under a rough forecast), which depends on the features.
        test_rows: The number of test rows.
        seed: Fixes the draw.
    """
    random, oracle = torch.Generator().manual_seed(seed), GridShortestPath(5, 5)
    subsets = [list(subset) for size in range(4) for subset in combinations(range(3), size)]
    weights = torch.rand(len(subsets), oracle.dim, generator=random)
    routes = torch.zeros(70, oracle.dim)
    for route, downs in zip(routes, combinations(range(8), 4), strict=True):
        nodes = accumulate((5 if step in downs else 1 for step in range(8)), initial=0)
        route[[oracle.edges.index(arc) for arc in pairwise(nodes)]] = 1

    def draw(count: int, for_test: bool) -> Any:
        features = torch.randn(count, 3, generator=random)
        products = torch.stack([features[:, subset].prod(1) for subset in subsets], 1)
        expected = 3 + products @ weights
        if for_test:
            return features, expected
        costs = expected + torch.rand(count, oracle.dim, generator=random) - 0.5
        chances = (-caution * products[:, :2] @ weights[:2] @ routes.T).softmax(1)
        taken = routes[torch.multinomial(chances, 1, generator=random)[:, 0]]
        if arcs_seen:
            return Logged(features, taken, costs=costs.where(taken > 0, torch.nan))
        return Logged(features, taken, (costs * taken).sum(1))

    return _task(oracle, draw, rows, test_rows)


def _with_given(
    task: Task[Split], draw: Callable[[int, torch.Generator], dict[str, Tensor]], seed: int
) -> Task[GivenSplit]:
    # With the task's own seed, these draws would repeat those of its features.
    own_seed = torch.randint(2**31, (), generator=torch.Generator().manual_seed(seed))
    random = torch.Generator().manual_seed(int(own_seed))
    splits = [(x, c, draw(len(c), random)) for x, c in (task.train, task.val, task.test)]
    return Task(task.oracle, *splits)


def _task(
    oracle: Oracle, draw: Callable[[int, bool], Split], rows: int, test_rows: int
) -> Task[Split]:
    rows, test_rows = whole_number("rows", rows, 4), whole_number("test_rows", test_rows)
    return Task(oracle, draw(rows, False), draw(rows // 4, False), draw(test_rows, True))


def _bernoulli(arcs: int, random: torch.Generator) -> Tensor:
    return torch.empty(5, arcs).bernoulli_(0.5, generator=random)


def _polynomial_costs(features: Tensor, mixing: Tensor, degree: int) -> Tensor:
    return ((features @ mixing / 5**0.5 + 3) ** degree + 1) / 3.5**degree
