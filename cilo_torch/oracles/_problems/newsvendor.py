"""How much of each item to order before its demand is known."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import MOST_NUMBERS, as_array, at_most, whole_number
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.plan import Keywords, Linearised, Plan
from cilo_torch.oracles._contract.problem import Problem

Amounts = float | list[float] | None

_OF_AN_ORDER = ("short", "over", "weights", "stock")
_PER_ITEM = (*_OF_AN_ORDER, "spoils")
_SEGMENTS = 16


@storable
class Newsvendor(Plan):
    """A plan for how much of each item to order before its demand is known.

        cost = Σ short × (demand − stock − order)₊ + over × (stock + order − demand)₊

    Call it on scenarios of the demand, `(..., items, S)`. It returns the orders, `(..., items)`,
    with the lowest mean cost over those scenarios, such that Σ weights × orders ≤ capacity. Orders
    may be fractional. The answer is exact, and is made of tensor operations on any device.

    `short`, `over`, `weights`, `stock` and `spoils` are each one number for all items or one for
    each. `given` takes them too, and `capacity` and `available`. An unavailable item is not
    ordered, and costs nothing.

    Args:
        short: The cost of each unit of demand that is not met, such as the lost margin. With None,
            `given` must have it.
        over: The cost of each unit that is left over. With None, `given` must have it.
        capacity: The limit that all orders share. None means that there is none.
        weights: How much of the capacity a unit takes. None means 1.
        stock: What is on hand before ordering, which takes none of the capacity.
        spoils: The share of what is left over that is lost before the next period. The rest is the
            "leftover", which a backtest carries on with `carry={"stock": "leftover"}`.
        dim: The number of items. With None it follows from any list above, or else from the data.
        scenarios: How many scenarios a model that is trained for this plan forecasts.

    Examples:
        A unit short costs three times as much as a unit over, so it orders for the fourth of five
        scenarios:

        >>> import torch
        >>> from cilo_torch.oracles import Newsvendor
        >>> plan = Newsvendor(short=3, over=1)
        >>> plan(torch.tensor([[10.0, 20.0, 30.0, 40.0, 50.0]]))
        tensor([40.])
        >>> plan.realised(torch.tensor([40.0]), torch.tensor([42.0])).item()
        6.0
    """

    is_differentiable = True

    def __init__(
        self,
        short: Amounts = None,
        over: Amounts = None,
        capacity: float | None = None,
        weights: Amounts = None,
        *,
        stock: Amounts = None,
        spoils: Amounts = None,
        dim: int | None = None,
        scenarios: int = 20,
    ) -> None:
        stated = {"short": short, "over": over, "capacity": capacity}
        stated["weights"] = 1 if weights is None else weights
        stated["stock"] = 0 if stock is None else stock
        stated["spoils"] = 0 if spoils is None else spoils
        amounts = {name: as_array(each) for name, each in stated.items() if each is not None}
        for name, values in amounts.items():
            if values.ndim > (name in _PER_ITEM):
                wanted = "a number" + ", or a list with one for each item" * (name in _PER_ITEM)
                raise ValueError(f"{name} must be {wanted}, but it has shape {values.shape}")
            _require_amounts(name, values[None], name)
        sizes = {name: len(values) for name, values in amounts.items() if values.ndim}
        sizes |= {} if dim is None else {"dim": dim}
        if len(set(sizes.values())) > 1:
            raise ValueError(f"the arguments disagree on the number of items: {sizes}")
        super().__init__(next(iter(sizes.values()), 1))
        self.scenarios, self._is_sized = whole_number("scenarios", scenarios), bool(sizes)
        self._stated = tuple(amounts)
        for name, values in amounts.items():
            setattr(self, f"_{name}", values)

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have."""
        own = {"capacity": Given((), "bound"), "available": Given((self.dim,), "flag")}
        return dict.fromkeys(_PER_ITEM, Given(None, "any")) | own

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        """Check each row's amounts, and give every item its own."""
        for name in [name for name in given if name != "available"]:
            values = given[name].double()
            if name in _PER_ITEM:
                values = values.reshape(len(values), -1)
                if values.shape[1] not in (1, self.dim):
                    raise ValueError(
                        f"given[{name!r}] must have one value for a row, or one for each of its "
                        f"{self.dim} items, but it has {values.shape[1]}"
                    )
                values = values.expand(-1, self.dim)
            _require_amounts(name, values.numpy(), f"given[{name!r}]")
            given[name] = values
        return given

    def own_value(self, name: str) -> Tensor:
        """Return the value that it was built with, for each item if items have their own."""
        return super().own_value(name).expand([self.dim] * (name in _PER_ITEM))

    def sized_for(self, items: int) -> Self:
        """Return the plan for this many items, if none of its arguments fixes their number."""
        return self if self._is_sized or items == self.dim else self.resized(items)

    def resized(self, dim: int) -> Self:
        """Return the same plan for `dim` items, as `Oracle.resized` describes."""
        if any(getattr(self, f"_{name}").ndim for name in self._stated):
            return super().resized(dim)
        return type(self)(**self._arguments() | {"dim": dim})

    def stakes(self, problem: Problem, like: Tensor) -> Tensor:
        """Return each item's `short` plus `over`, relative to the mean of its row."""
        rows = like.reshape(-1, self.dim)
        short, over = self._amounts(rows, problem._keywords_for(rows), "short", "over")
        return ((short + over) / (short + over).mean(1, keepdim=True)).nan_to_num().view_as(like)

    def service(self, decisions: Tensor, true: Tensor, problem: Problem) -> dict[str, float]:
        """Return the share of demand that was met, and the share of the supply that was left."""
        (stock,) = self._amounts(decisions, problem._keywords_for(decisions), "stock")
        supply, demand = problem.masked(decisions + stock), problem.masked(true).clamp(min=0)
        sold = supply.minimum(demand).sum()
        return {
            "fill_rate": (sold / demand.sum()).item(),
            "waste": (1 - sold / supply.sum()).item(),
        }

    def linearised(self, scenarios: Tensor, true: Tensor, problem: Problem) -> Linearised:
        """Cut each order into segments, whose costs are linear in the demand that reaches them."""
        keywords = problem._keywords_for(true)
        short, over, weights, stock = self._amounts(true, keywords, *_OF_AN_ORDER)
        needs = scenarios - stock[..., None]
        low, high = needs.detach().aminmax(dim=-1, keepdim=True)
        # The first segment runs from nothing to below the scenarios, and the rest go beyond them.
        shares = torch.linspace(-0.25, 1.25, _SEGMENTS).to(needs)
        ends = torch.lerp(low, high, shares).clamp(min=0)
        lengths = ends.diff(prepend=torch.zeros_like(low))

        def costs(demands: Tensor) -> Tensor:
            beyond = demands[..., None, :] - (ends - lengths)[..., None]
            reached = (beyond / lengths[..., None].clamp(min=1e-12)).clamp(0, 1).mean(-1)
            return (over[..., None] - (short + over)[..., None] * reached).flatten(1)

        given = {"lengths": lengths, "weights": weights[..., None].expand_as(lengths)}
        given = {name: each.flatten(1) for name, each in given.items()}
        capacity = self._capacities(true, keywords)
        segments = self._segments.bind(
            given if capacity is None else given | {"capacity": capacity}
        )
        return Linearised(segments, costs(needs), costs((true - stock)[..., None]))

    @cached_property
    def _segments(self) -> Oracle:
        return _Segments(self.dim * _SEGMENTS)

    def _plan(self, scenarios: Tensor, keywords: Keywords) -> Tensor:
        count = scenarios.shape[-1]
        at_most("numbers in the scenarios", scenarios.numel(), MOST_NUMBERS)
        short, over, weights, stock = self._amounts(scenarios[..., 0], keywords, *_OF_AN_ORDER)
        needs = (scenarios.sort(-1).values - stock[..., None]).clamp(min=0)
        # The stretch up to the k-th lowest scenario is left over in k scenarios, counting from 0.
        lengths = needs.diff(prepend=torch.zeros_like(needs[..., :1]))
        rows = slice(None if keywords.keys() & {"short", "over", "weights"} else 1)
        left_over = torch.arange(count).to(needs) / count
        gains = short[rows, :, None] - (short + over)[rows, :, None] * left_over
        weights = weights[rows, :, None].expand_as(gains)
        capacity = self._capacities(needs, keywords)
        taken = _filled(gains.flatten(1), lengths.flatten(1), weights.flatten(1), capacity)
        return taken.view_as(lengths).sum(-1)

    def _realise(self, decisions: Tensor, true: Tensor, keywords: Keywords) -> Tensor:
        short, over, stock = self._amounts(true, keywords, "short", "over", "stock")
        excess = stock + decisions - true
        costs = over * excess.relu() + short * (-excess).relu()
        return (costs * keywords.get("available", 1)).sum(-1)

    def _left(self, decisions: Tensor, true: Tensor, keywords: Keywords) -> dict[str, Tensor]:
        stock, spoils = self._amounts(true, keywords, "stock", "spoils")
        return {"leftover": (1 - spoils) * (stock + decisions - true.relu()).relu()}

    def _amounts(self, like: Tensor, keywords: Keywords, *names: str) -> list[Tensor]:
        """Each of these for every row and item."""
        for name in set(names) - {*keywords, *self._stated}:
            raise ValueError(f"this Newsvendor was built with no `{name}`, so `given` must have it")
        return [
            (keywords[n].to(like) if n in keywords else self._constant(f"_{n}", like)).expand_as(
                like
            )
            for n in names
        ]

    def _capacities(self, like: Tensor, keywords: Keywords) -> Tensor | None:
        if "capacity" in keywords:
            return keywords["capacity"].to(like)
        is_limited = "capacity" in self._stated
        return self._constant("_capacity", like).expand(len(like)) if is_limited else None

    def _arguments(self) -> dict[str, Any]:
        amounts = {name: getattr(self, f"_{name}").tolist() for name in self._stated}
        return amounts | {"dim": self.dim if self._is_sized else None, "scenarios": self.scenarios}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        return cls(**arguments)


class _Segments(Oracle):
    """A fractional knapsack: how much of each segment to take."""

    def minimize(  # type: ignore[override]
        self, costs: Tensor, lengths: Tensor, weights: Tensor, capacity: Tensor | None = None
    ) -> Tensor:
        return _filled(-costs, lengths.to(costs), weights.to(costs), capacity)


def _filled(gains: Tensor, lengths: Tensor, weights: Tensor, capacity: Tensor | None) -> Tensor:
    """Take the stretches that gain, in order of gain for their weight, while capacity is left.

    `gains` and `weights` may have one row for all.
    """
    wanted = lengths * (gains > 0)
    if capacity is None:
        return wanted
    order = (gains / weights).nan_to_num(0).argsort(dim=1, descending=True, stable=True)
    weights, order = weights.gather(1, order), order.expand_as(wanted)
    wanted = wanted.gather(1, order)
    loads = wanted * weights
    room = (capacity[:, None] - loads.cumsum(1) + loads).clamp(min=0)
    taken = wanted.where(loads <= room, room / weights.where(weights > 0, 1))
    return torch.zeros_like(taken).scatter(1, order, taken)


def _require_amounts(name: str, rows: np.ndarray, label: str) -> None:
    most = {"capacity": math.inf, "spoils": 1.0}.get(name, float(np.finfo(float).max))
    allowed = "from 0 to 1" if name == "spoils" else "finite and at least 0"
    for place in np.argwhere(~((rows >= 0) & (rows <= most)))[:1]:
        where = f" in row {place[0]}" * (label != name)
        raise ValueError(f"{label} must be {allowed}, but it has {rows[tuple(place)]:g}{where}")
