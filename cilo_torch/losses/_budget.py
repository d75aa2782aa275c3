"""The policies whose mean true cost is at most β, and linear minimisation over them.

A policy is one decision for each row. Everything here is lifted, and summed in float64.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.losses._dual import DualSearch, Line, Solution, finish
from cilo_torch.oracles import RepeatedSolves


@dataclass(frozen=True)
class Target:
    """β, in exactly one of its three forms."""

    beta: float | None = None
    slack: float | None = None
    fraction: float | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) != 1:
            raise ValueError(
                "give exactly one of beta, slack and fraction to set the target β for the mean "
                f"true cost, got {given or 'none'}; fraction=0.9 is a good start"
            )
        if self.beta is not None and not math.isfinite(self.beta):
            raise ValueError(f"beta must be finite, got {self.beta}")
        if self.slack is not None and not 0 <= self.slack < math.inf:
            raise ValueError(f"slack must be finite and at least 0, got {self.slack}")
        if self.fraction is not None and not 0 <= self.fraction < 1:
            raise ValueError(f"fraction must be at least 0 and below 1, got {self.fraction}")

    def on_device(self, sign: int, lowest: Tensor, regret: Tensor) -> Tensor:
        """The lifted β. Refusing one below `lowest` would need a read, so it is raised to that."""
        if self.beta is not None:
            return lowest.clamp(min=sign * float(self.beta))
        if self.slack is not None:
            return lowest + float(self.slack)
        assert self.fraction is not None
        return lowest + float(self.fraction) * regret


class Budget:
    """The set {w : ⟨c, w⟩ ≤ β} for one batch."""

    def __init__(
        self,
        solves: RepeatedSolves,
        batch: Batch,
        true: Tensor,
        best: Tensor,
        target: Target,
        epsilon: float,
        paid: Sequence[float] = (),
    ) -> None:
        """`best` is w(c), and `epsilon` the precision that the costs came in.

        `paid` holds the mean true costs of `best` and of the present policy, if they are known.
        A `fraction` needs them.
        """
        self.solves, self.problem, self.batch = solves, solves.problem, batch
        self.true, self.best = true, best
        self.beta_min = paid[0] if paid else batch.inner(true, best)
        if target.beta is not None:
            self.beta = self.problem.sign * float(target.beta)
            if self.beta < self.beta_min:
                self._refuse_unless_rounding(epsilon)
                self.beta = self.beta_min
        elif target.slack is not None:
            self.beta = self.beta_min + float(target.slack)
        else:
            assert target.fraction is not None
            self.beta = self.beta_min + float(target.fraction) * max(paid[1] - paid[0], 0.0)

    def _refuse_unless_rounding(self, epsilon: float) -> None:
        size = self.batch.inner(self.true.abs(), self.best.abs())
        if self.beta_min - self.beta <= 8 * epsilon * size:
            return
        sign = self.problem.sign
        limit = "below β_min, the lowest mean cost" if sign > 0 else "above the highest mean reward"
        raise ValueError(
            f"beta = {sign * self.beta:.8g} is {limit} that any decisions reach on this batch, "
            f"{sign * self.beta_min:.8g}; use slack= in place of beta=, which sets β from each "
            "batch's own best decisions"
        )

    def minimize(
        self, costs: Tensor, chosen: Tensor, tol: float, allowed: float = 0.0, guess: float = 0.0
    ) -> Solution:
        """The policy in the set that minimises ⟨costs, w⟩, given `chosen`, the unconstrained one.

        The search stops within `allowed`, plus `tol` times the price of the constraint. It starts
        near a `guess` at the multiplier.
        """
        means = self.batch.inners((self.true, chosen), (costs, chosen), (costs, self.best))
        return finish([self.search(costs, chosen, means, tol, allowed, guess)], self.solves)[0]

    def search(
        self,
        costs: Tensor,
        chosen: Tensor,
        means: Sequence[float],
        tol: float,
        allowed: float = 0.0,
        guess: float = 0.0,
    ) -> DualSearch:
        """The search of `minimize`, not yet run.

        `means` are ⟨c, chosen⟩, ⟨costs, chosen⟩ and ⟨costs, best⟩.
        """
        paid, floor, of_best = means
        misses = Line(0.0, 0.0, paid - self.beta)
        meets = Line(math.inf, of_best - floor, self.beta_min - self.beta)
        rows = costs, self.true, chosen, self.best
        return DualSearch(self.batch, *rows, self.beta, floor, misses, meets, tol, allowed, guess)
