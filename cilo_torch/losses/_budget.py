"""The policies whose mean true cost is at most β, and linear minimisation over them.

A policy is one decision for each row. Everything here is lifted, and in float64.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import Problem

_ROUNDING = 1e-14
_BRACKET = 1.05


@dataclass(frozen=True)
class Target:
    """β, in exactly one of its three forms."""

    beta: float | None = None
    slack: float | None = None
    fraction: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) != 1:
            raise ValueError(f"give exactly one of beta, slack and fraction, got {given or 'none'}")
        if self.beta is not None and not math.isfinite(self.beta):
            raise ValueError(f"beta must be finite, got {self.beta}")
        if self.slack is not None and not 0 <= self.slack < math.inf:
            raise ValueError(f"slack must be finite and at least 0, got {self.slack}")
        if self.fraction is not None and not 0 <= self.fraction < 1:
            raise ValueError(f"fraction must be at least 0 and below 1, got {self.fraction}")


class Solution(NamedTuple):
    policy: Tensor
    multiplier: float
    oracle_calls: int
    error: float


class _Line(NamedTuple):
    """A policy's Lagrangian in the multiplier y: loss + y × excess."""

    policy: Tensor
    loss: float
    excess: float


class Budget:
    """The set {w : ⟨c, w⟩ ≤ β} for one batch."""

    def __init__(
        self,
        problem: Problem,
        batch: Batch,
        true: Tensor,
        best: Tensor,
        target: Target,
        chosen: Tensor | None,
    ) -> None:
        """`best` is w(c), and `chosen` the present policy, which a `fraction` refers to."""
        self.problem, self.true, self.best = problem, true.double(), best.double()
        self.batch, inner = batch, batch.inner
        self.beta_min = inner(self.true, self.best)
        if target.beta is not None:
            self.beta = problem.sign * float(target.beta)
            if self.beta < self.beta_min:
                self._refuse_unless_rounding(torch.finfo(true.dtype).eps)
                self.beta = self.beta_min
        elif target.slack is not None:
            self.beta = self.beta_min + float(target.slack)
        else:
            assert target.fraction is not None
            assert chosen is not None
            regret = max(inner(self.true, chosen) - self.beta_min, 0.0)
            self.beta = self.beta_min + float(target.fraction) * regret

    def _refuse_unless_rounding(self, epsilon: float) -> None:
        size = self.batch.inner(self.true.abs(), self.best.abs())
        if self.beta_min - self.beta <= 8 * epsilon * size:
            return
        sign = self.problem.sign
        limit = "below β_min, the lowest mean cost" if sign > 0 else "above the highest mean reward"
        raise ValueError(
            f"beta = {sign * self.beta:.8g} is {limit} that any decisions reach on this batch, "
            f"{sign * self.beta_min:.8g}; use slack= to set β from each batch's own optimum"
        )

    def minimize(
        self, costs: Tensor, chosen: Tensor, tol: float, allowed: float = 0.0, guess: float = 0.0
    ) -> Solution:
        """The policy in the set that minimises ⟨costs, w⟩, given the unconstrained one.

        The dual is concave and piecewise linear in one multiplier, and each policy gives a line
        above it. Each oracle call cuts where the lines of two policies cross, one that misses β
        and one that meets it. The search stops within `allowed`, plus `tol` times the price of
        the constraint. A `guess` at the multiplier places the first two cuts around it.
        """
        inner = self.batch.inner
        floor = inner(costs, chosen)

        def line(policy: Tensor) -> _Line:
            return _Line(policy, inner(costs, policy) - floor, inner(self.true, policy) - self.beta)

        misses = _Line(chosen, 0.0, inner(self.true, chosen) - self.beta)
        if misses.excess <= _ROUNDING * abs(self.beta):
            return Solution(chosen, 0.0, 0, 0.0)
        meets = line(self.best)
        lower = 0.0
        visited: set[float] = set()
        while True:
            crossing = (meets.loss - misses.loss) / (misses.excess - meets.excess)
            upper = misses.loss + crossing * misses.excess
            rounding = _ROUNDING * (abs(floor) + abs(crossing * self.beta))
            # A crossing comes twice only when rounding or an inexact solver stalls the search.
            if upper - lower <= tol * upper + allowed + rounding or crossing in visited:
                break
            multiplier = guess if guess > 0 and len(visited) < 2 else crossing
            visited.add(multiplier)
            cut = line(self.problem.minimize(torch.add(costs, self.true, alpha=multiplier)))
            lower = max(lower, cut.loss + multiplier * cut.excess)
            if cut.excess > 0:
                misses, guess = cut, guess * _BRACKET
            else:
                meets, guess = cut, guess / _BRACKET
        # Only this mix has a true cost of exactly β.
        share = meets.excess / (meets.excess - misses.excess)
        policy = torch.lerp(meets.policy, misses.policy, share)
        return Solution(policy, crossing, len(visited), max(upper - lower - rounding, 0.0))
