"""A log of decisions, and its check against a problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cilo_torch._checks import at_most, require_finite, require_oracle
from cilo_torch.oracles import GivenValues, InfeasibleError, Oracle, Problem

MOST_COSTS = 2000
_PER_ROW = ("decisions", "paid", "costs", "probabilities", "weights")
_FAULT = "the logged decision is not allowed, since "
Values = Tensor | ArrayLike | None


class Logged:
    """A log of past decisions, with only the costs that those decisions revealed.

    Give either `decisions` and `paid`, the total of each decision, or `costs` with NaN where a cost
    was not seen. A row may have up to 2,000 costs. The *logging policy* is whatever made the
    decisions. If both `probabilities` and `weights` are None, it is estimated from the log.

    `len(log)` is the number of rows, and `log[rows]` is the log of a slice, a mask or a list of
    rows. Each argument is kept as an attribute of the same name. The decisions, costs and other
    numbers from the log become float64 tensors on the CPU, while the features keep their dtype.

    A decision shows only the variables whose costs are predicted. Any others are taken to have been
    set in the cheapest way that it allows, unless the extra column of `decisions` says otherwise.

    Args:
        features: What was known before deciding, `(rows, ...)`.
        decisions: The decisions that were taken, `(rows, dim)`, as the oracle would return them.
            Where one of n options is chosen, the options' numbers, `(rows,)`, will do. If part of
            the objective is known and not predicted, an extra last column may give that part's
            value. With `costs`, this may be None. What was paid is then unknown, unless decisions
            are zeros and ones and the costs that were seen are those of the items used.
        paid: The whole objective of each decision, `(rows,)`, including any known part. It is a
            reward if the oracle maximises.
        costs: The costs of single items, `(rows, dim)`, with NaN for those that were not seen.
        given: Problem data that changes from row to row, such as a capacity, as a dict from a name
            to a tensor. None uses the values that the oracle was built with.
        probabilities: The chance with which the logging policy took each row's decision, `(rows,)`.
            With `costs`, or where one of n options is chosen, it may instead be the chance of each
            item, `(rows, dim)`.
        weights: In place of `probabilities`, each row's Σ⁺z, `(rows, dim)`. Here z is the row's
            decision, Σ is the mean of zzᵀ under the logging policy, and ⁺ is the pseudo-inverse.
            With `costs`, it is one over the chance of each item that was seen. `online.Explorer`
            fills this in.
        names: A name for each cost, to use in messages. With None, the costs are numbered.

    Examples:
        The first of two options was taken and cost 3, and then the second was taken and cost 4:

        >>> from cilo_torch import logs
        >>> log = logs.Logged([[0.5], [1.5]], decisions=[[1, 0], [0, 1]], paid=[3.0, 4.0])
        >>> len(log), log[1:].paid.tolist()
        (2, [4.0])
    """

    def __init__(
        self,
        features: Tensor | ArrayLike,
        decisions: Values = None,
        paid: Values = None,
        *,
        costs: Values = None,
        given: GivenValues = None,
        probabilities: Values = None,
        weights: Values = None,
        names: Sequence[str] | None = None,
    ) -> None:
        is_plain = isinstance(features, Tensor | list | tuple)
        self.features = torch.as_tensor(features if is_plain else np.array(features)).detach()
        if self.features.ndim < 2:
            raise ValueError(
                f"features must have shape (rows, ...), got {tuple(self.features.shape)}"
            )
        self.decisions = self._rows("decisions", decisions, (1, 2))
        self.paid = self._rows("paid", paid, (1, 2))
        self.costs = self._rows("costs", costs, (2,))
        self.probabilities = self._rows("probabilities", probabilities, (1, 2))
        self.weights = self._rows("weights", weights, (2,))
        self.given, self.names = given, None if names is None else list(names)
        if self.paid is not None and self.paid.ndim == 2:
            if self.paid.shape[1] != 1:
                raise ValueError(
                    f"paid must hold one total for each row, got shape {tuple(self.paid.shape)}; "
                    "pass the costs of single items as costs="
                )
            self.paid = self.paid[:, 0]
        if costs is None and (paid is None or decisions is None):
            raise ValueError(
                "a log needs decisions and paid (the total cost of each decision), or else costs "
                "with NaN for those that were not seen"
            )
        if probabilities is not None and weights is not None:
            raise ValueError("give either probabilities or weights, not both")
        if self.probabilities is not None:
            _require_chances(self.probabilities)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | Tensor | Sequence[int]) -> Self:
        places = torch.arange(len(self))[rows]
        if places.ndim != 1:
            raise TypeError("a log takes a slice, a mask or a list of rows, as in log[:100]")
        given = self.given
        if isinstance(given, Mapping):
            given = {name: _chosen(values, places) for name, values in given.items()}
        elif given is not None:
            given = given[places]
        parts = {name: _chosen(getattr(self, name), places) for name in _PER_ROW}
        return type(self)(self.features[places], **parts, given=given, names=self.names)

    def __repr__(self) -> str:
        return (
            f"Logged({len(self)} rows, with {'totals' if self.costs is None else 'single costs'})"
        )

    def with_given(self, given: GivenValues) -> Self:
        """Return a log of the same rows, with other per-row problem data.

        Args:
            given: The new data, as a dict from a name to a tensor or as a `Problem` that holds it.
                None removes the data.
        """
        log = self[:]
        log.given = given
        return log

    def feasible(self, oracle: Oracle) -> Self:
        """Return a log of only the rows whose decisions are feasible.

        Args:
            oracle: The optimisation problem, whose constraints the decisions must meet.
        """
        if self.decisions is None:
            return self
        problem = oracle.bind(self.given, torch.empty(len(self), 0))
        is_kept = torch.ones(len(self), dtype=torch.bool)
        try:
            problem.lift_decisions(_as_amounts(self.decisions, oracle.dim))
        except InfeasibleError as error:
            is_kept[error.rows] = False
        return self[is_kept]

    def _rows(self, name: str, values: Values, ranks: tuple[int, ...]) -> Tensor | None:
        if values is None:
            return None
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.array(values, np.float64))
        if values.ndim not in ranks or len(values) != len(self):
            raise ValueError(
                f"{name} must have an entry for each of the {len(self)} rows of features, but its "
                f"shape is {tuple(values.shape)}"
            )
        values = values.detach().cpu().double()
        known = values.where(~values.isnan(), 0) if name == "costs" else values
        require_finite(name, known if known.ndim == 2 else known.unsqueeze(1))
        return values


def _chosen(values: Any, places: Tensor) -> Any:
    if isinstance(values, Tensor | None):
        return values if values is None else values[places]
    return [values[place] for place in places.tolist()]


def _require_chances(chances: Tensor) -> None:
    is_valid = (chances <= 1 + 1e-6) & (chances > 0 if chances.ndim == 1 else chances >= 0)
    for place in (~is_valid).nonzero()[:1].tolist():
        raise ValueError(
            f"probabilities must be above 0 and at most 1, but row {place[0]} has "
            f"{chances[tuple(place)].item():g}"
        )


@dataclass(frozen=True)
class Seen:
    """What a checked log says about the predicted costs, on the CPU.

    Attributes:
        amounts: The decisions, or else a 1 for each cost that was seen.
        targets: The totals less their known costs, or else the costs with 0 where unseen.
        decisions: The lifted decisions, if the log has them.
    """

    features: Tensor
    amounts: Tensor
    targets: Tensor
    problem: Problem
    decisions: Tensor | None

    @property
    def is_total(self) -> bool:
        return self.targets.ndim == 1

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """Some of the rows, for fitting. `problem` and `decisions` are not needed, or sliced."""
        parts = {name: getattr(self, name)[rows] for name in ("features", "amounts", "targets")}
        return replace(self, **parts)

    def residuals(self, costs: Tensor) -> Tensor:
        """What was seen minus what these costs predict: (rows, 1) for totals, else (rows, dim)."""
        if self.is_total:
            return self.targets.unsqueeze(1) - (self.amounts * costs).sum(1, keepdim=True)
        return self.targets - self.amounts * costs

    def shown(self, values: Tensor) -> Tensor:
        """The entries of the targets or residuals that stand for something that was seen."""
        return values.flatten() if self.is_total else values[self.amounts != 0]

    def errors(self, costs: Tensor) -> Tensor:
        return self.residuals(costs).square().sum(1)


def checked(oracle: Oracle, log: Logged) -> Seen:
    dim = at_most("costs in a row of a log", require_oracle(oracle, Oracle).dim, MOST_COSTS)
    if not isinstance(log, Logged):
        raise TypeError(f"the log must be a data.Logged, got {type(log).__name__}")
    if not len(log):
        raise ValueError("the log has no rows")
    require_finite("features", features := log.features.cpu())
    for name in ("costs", "probabilities", "weights"):
        values = getattr(log, name)
        if values is not None and values.shape[1:] not in ((), (dim,)):
            raise ValueError(f"each row of {name} must have {dim} entries, got {values.shape[1]}")
    problem = oracle.bind(log.given, torch.empty(len(log), 0)).to("cpu")
    decisions = None
    if log.decisions is not None:
        try:
            decisions = problem.lift_decisions(_as_amounts(log.decisions, dim))
        except InfeasibleError as error:
            raise InfeasibleError(error.rows, f"{_FAULT}{error.cause}") from None
    if log.costs is not None:
        is_seen = problem.masked((~log.costs.isnan()).double())
        is_unused = problem.masked(
            (is_seen if decisions is None else decisions[:, :dim]) == 0
        ).bool()
        if is_unused.any() and not log.costs[is_unused].any():
            raise ValueError(
                "every item that was not used has a cost of exactly 0; mark a cost that was not "
                "seen with NaN, or with an empty cell in a table"
            )
        if not is_seen.any():
            raise ValueError("the log has no cost that was seen: they are all NaN")
        return Seen(features, is_seen, is_seen * log.costs.nan_to_num(), problem, decisions)
    assert decisions is not None
    assert log.paid is not None
    targets = log.paid - decisions[:, dim:].sum(1)
    if not decisions[:, :dim].any():
        raise ValueError("every logged decision is all zeros, so the log shows no cost")
    return Seen(features, decisions[:, :dim], targets, problem, decisions)


def _as_amounts(decisions: Tensor, dim: int) -> Tensor:
    if decisions.ndim == 2 or dim == 1:
        return decisions.reshape(len(decisions), -1)
    for row in (~torch.isin(decisions, torch.arange(dim))).nonzero()[:1, 0].tolist():
        raise ValueError(
            "decisions of shape (rows,) must give the index of the chosen option, from 0 to "
            f"{dim - 1}, but row {row} has {decisions[row].item():g}"
        )
    return torch.nn.functional.one_hot(decisions.long(), dim).double()
