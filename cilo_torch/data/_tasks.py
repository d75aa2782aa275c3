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
    """A synthetic decision problem, with data to train, validate and test on.

    Each split is a pair `(features, costs)`, of shapes `(rows, n_features)` and
    `(rows, oracle.dim)`. Where the constraints differ between rows, it is
    `(features, costs, given)`, and `given` maps names such as `"source"` to tensors with an entry
    for each row. In `logged_routes`, `train` and `val` are `Logged` objects. `training.search`
    takes all three forms.

    Attributes:
        oracle: The solver, which maps a batch of costs to the best decision for each row.
        train: The training split.
        val: The validation split, which has a quarter as many rows as `train`.
        test: The test split.

    Examples:
        >>> from cilo_torch import data
        >>> task = data.polynomial(rows=8, test_rows=3)
        >>> [len(costs) for features, costs in (task.train, task.val, task.test)]
        [8, 2, 3]
        >>> task.oracle.dim
        40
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
    """Generate shortest-path problems on a grid, whose costs are a polynomial of five features.

    This is the benchmark of Elmachtoub and Grigas (2022). Each decision is a path from one corner
    of the grid to the opposite one. The costs of the arcs are

        c = ((Bx/√5 + 3)^degree + 1) / 3.5^degree × ε

    where x holds the five standard normal features, B is a fixed matrix whose entries are 0 or 1
    with equal chance, and ε is drawn for each cost, uniformly between 1 − noise and 1 + noise. The
    test costs are noisy too.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        degree: The degree of the polynomial. The higher it is, the worse a linear model fits.
        noise: The half-width of the random factor ε, from 0 to 1.
        grid: The height and width of the grid, in nodes.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task with features of shape `(rows, 5)` and costs of shape `(rows, arcs)`. A 5×5 grid has
        40 arcs.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs = data.polynomial(rows=8, grid=(2, 2), test_rows=1).train
        >>> features.shape, costs.shape
        (torch.Size([8, 5]), torch.Size([8, 4]))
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
    """Generate problems of choosing one number in [−1, 1], whose cost is a bent line.

    This is the example of Huang and Gupta (2024). The best decision is 1 where the cost is
    negative, and −1 where it is positive. The one feature x is uniform between 0 and 2, and the
    expected cost is

        E[c|x] = 4x − 2                      if x < 0.55
        E[c|x] = 0.2 − slope × (x − 0.55)    otherwise

    The training and validation costs add exponential noise of mean 0.5, shifted to a mean of zero.
    The test costs are the expected costs, with no noise.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        slope: How steeply the expected cost falls after the bend. With −4 there is no bend, so a
            linear model is right.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task whose features and costs both have shape `(rows, 1)`.

    Examples:
        >>> from cilo_torch import data
        >>> x, costs = data.hinge(rows=4, slope=-4, test_rows=5).test
        >>> costs.allclose(4 * x - 2, atol=1e-5)
        True
    """
    random = torch.Generator().manual_seed(seed)

    def draw(count: int, for_test: bool) -> Split:
        x = 2 * torch.rand(count, 1, generator=random)
        expected = torch.where(x < 0.55, 4 * x - 2, 0.2 - slope * (x - 0.55))
        noise = torch.empty(count, 1).exponential_(2.0, generator=random) - 0.5
        return x, expected if for_test else expected + noise

    return _task(Box(-1, 1), draw, rows, test_rows)


def planted(rows: int = 1600, *, test_rows: int = 10_000, seed: int = 0) -> Task[Split]:
    """Generate shortest-path problems in which one feature tells which of two paths is cheaper.

    The task follows Huang and Gupta (2024). Two cheap paths are planted in a 5×5 grid, and an arc's
    expected cost is

        2              on the first path
        min(4u, 2.2)   on the second path
        2.2 + p(x)     everywhere else

    where x holds five standard normal features, p is the noise-free cost of `polynomial` with
    degree 6, and u is a sixth feature, uniform between 0 and 2. The training and validation costs
    add normal noise with a standard deviation of 0.3. The test costs are the expected costs.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task with features of shape `(rows, 6)` and costs of shape `(rows, 40)`.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs = data.planted(rows=4, test_rows=3).test
        >>> (costs == 2).sum(1)  # The eight arcs of the first path.
        tensor([8, 8, 8])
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
    """Generate shortest-path problems whose costs depend on features that the model is not given.

    Each row draws five variables, the absolute values of standard normal numbers. Their non-empty
    subsets give 31 products. The cost of each arc of a 5×5 grid is a weighted sum of all 31, with
    fixed weights drawn uniformly between −1 and 1, and no noise.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        seen: How many of the products are features, from 1 to 31. Those with the fewest factors
            come first, so 5 gives the variables themselves, and with 31 a linear model is right.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task with features of shape `(rows, seen)` and costs of shape `(rows, 40)`.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs = data.missing_features(rows=8, seen=6, test_rows=1).train
        >>> features[:, 5].allclose(features[:, 0] * features[:, 1])
        True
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
    """Generate the `hinge` task, with different bounds on the decision in each row.

    A row's lower bound is uniform between −2 and 1. Its upper bound is higher by an amount that is
    uniform between 0.5 and 2. The features and costs are those of `hinge`, so the test costs have
    no noise.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        slope: How steeply the expected cost falls after the bend, as in `hinge`.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task whose splits are `(features, costs, given)`. `given` holds the bounds as `"lower"`
        and `"upper"`, in float64. All four tensors have shape `(rows, 1)`.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs, given = data.hinge_bounds(rows=4, test_rows=1).train
        >>> (given["lower"] < given["upper"]).flatten()
        tensor([True, True, True, True])
    """

    def draw(count: int, random: torch.Generator) -> dict[str, Tensor]:
        lower = 3 * torch.rand(count, 1, generator=random, dtype=torch.float64) - 2
        width = 0.5 + 1.5 * torch.rand(count, 1, generator=random, dtype=torch.float64)
        return {"lower": lower, "upper": lower + width}

    return _with_given(hinge(rows, slope=slope, test_rows=test_rows, seed=seed), draw, seed)


def trips(
    rows: int = 1000, *, degree: int = 8, noise: float = 0.0, test_rows: int = 10_000, seed: int = 0
) -> Task[GivenSplit]:
    """Generate the `polynomial` task on a 5×5 grid, with a different start and end in each row.

    Nodes are numbered row by row. A trip starts at one of the four nodes in the first corner (0, 1,
    5 and 6), and ends at one of the four in the opposite corner (18, 19, 23 and 24).

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        degree: The degree of the polynomial. The higher it is, the worse a linear model fits.
        noise: The half-width of the random factor on each cost, from 0 to 1, as in `polynomial`.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task whose splits are `(features, costs, given)`, with features of shape `(rows, 5)` and
        costs of shape `(rows, 40)`. `given` holds the start and end nodes as `"source"` and
        `"target"`, each of shape `(rows,)`.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs, given = data.trips(rows=8, test_rows=1).train
        >>> sorted(given), given["source"].shape
        (['source', 'target'], torch.Size([8]))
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
    """Generate travelling salesman problems, whose costs are a polynomial of ten features.

    This is the benchmark of Tang and Khalil (2024). Each decision is a round trip through all the
    cities. Half of them are placed uniformly in the square [−2, 2]², and the others have standard
    normal coordinates. The costs of the edges between them are

        c = d + (Bx/√10 + 3)^degree / 3^(degree − 1) × ε

    where d holds the lengths of the edges, and x the ten standard normal features. B is a fixed
    matrix, in which each entry is, with equal chance, 0 or uniform between −2 and 2. ε is drawn for
    each cost, uniformly between 1 − noise and 1 + noise. The test costs are noisy too.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        cities: The number of cities, at least 3.
        degree: The degree of the polynomial. The higher it is, the worse a linear model fits.
        noise: The half-width of the random factor ε, from 0 to 1.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task with features of shape `(rows, 10)` and costs of shape `(rows, edges)`. There is one
        edge for each pair of cities.

    Examples:
        >>> from cilo_torch import data
        >>> features, costs = data.tours(rows=8, cities=4, test_rows=1).train
        >>> features.shape, costs.shape
        (torch.Size([8, 10]), torch.Size([8, 6]))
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
    """Generate a log of routes across a 5×5 grid, which shows only what the routes taken cost.

    The task follows Hu, Kallus, Mao and Wu (2024). Each row took one of the 70 routes between
    opposite corners, at random. The expected costs of the 40 arcs are

        E[c|x] = 3 + Wφ(x)

    where x holds three standard normal features, φ(x) holds the products of their eight subsets (1,
    x₁, x₂, x₃, x₁x₂ and so on), and W is a fixed matrix with entries drawn uniformly between 0 and
    1. In the log, each arc's cost also has noise that is uniform between −0.5 and 0.5.

    Args:
        rows: The number of training rows, at least 4. Validation gets a quarter as many.
        arcs_seen: Whether the log holds the cost of each arc that was used, or only the total.
        caution: How strongly cheap routes were preferred. With 0, all routes are equally likely.
            Otherwise a route's chance is proportional to exp(−caution × its forecast cost), under a
            rough forecast from the first feature alone.
        test_rows: The number of test rows.
        seed: The random seed. The same seed gives the same task.

    Returns:
        A task whose `train` and `val` are `Logged` objects. Its `test` is `(features, costs)`, of
        shapes `(test_rows, 3)` and `(test_rows, 40)`, with every arc's expected cost.

    Examples:
        >>> from cilo_torch import data
        >>> log = data.logged_routes(rows=4, test_rows=1).train
        >>> log.decisions.sum(1).tolist()  # Every route uses eight arcs.
        [8.0, 8.0, 8.0, 8.0]
        >>> log.paid.shape
        torch.Size([4])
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
