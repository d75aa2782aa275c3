"""Narrowing the bracket around CILO's multiplier y with no read to the host, for several models.

On an accelerator a wide launch is cheap and a wait is not. So a *round* solves for seven values of
y at once, and keeps the two neighbours of which one misses β and the other meets it.
"""

import math

import torch
from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import Problem

ROUNDING = 1e-14
_CUTS = 7
# A round's cuts are solved in one call if they hold at most this many numbers, 512 MB.
_MOST_AT_ONCE = 2**26


def rounds_for(tol: float) -> int:
    """The first round finds the order of y. Each other one usually divides the error by 16."""
    return 1 + math.ceil(math.log(max(tol, ROUNDING)) / math.log(1 / 16))


class Rounds:
    """The bracket of each model. Costs and policies are (models, rows, width), in float64.

    Attributes:
        lines: (2, models, 3). For the end that misses β and the one that meets it, its y, its loss
            and its excess over β. They start as those of `chosen` and `best`, at 0 and ∞.
        policies: The two ends, (2, models, rows, width).
        count: The number of rounds so far.
    """

    def __init__(
        self,
        problem: Problem,
        batch: Batch,
        lines: Tensor,
        offsets: Tensor,
        costs: Tensor,
        true: Tensor,
        chosen: Tensor,
        best: Tensor,
        guess: float = 0.0,
    ) -> None:
        """`offsets` is (models, 2), and holds ⟨costs, chosen⟩ and β."""
        self._problem, self._batch, self._offsets = problem, batch, offsets
        self._costs, self._true, self._guess = costs, true, guess
        self._prices = torch.stack([costs, true], 1).flatten(2)
        self.lines, self.policies, self.count = lines, torch.stack([chosen, best]), 0
        self._noise = ROUNDING * (offsets[:, 1].abs() + lines[0, :, 2])
        # Predictions may drift to any scale, so y is measured in the mean price of regret.
        self._unit = self.crossing()
        self._steps = torch.arange(_CUTS, dtype=costs.dtype, device=costs.device).unsqueeze(1)
        self._pair = torch.arange(-1, 1, device=costs.device).unsqueeze(1)

    def crossing(self) -> Tensor:
        """The y at which the two ends are equally good."""
        _, rise, fall = (self.lines[1] - self.lines[0]).unbind(1)
        return -rise / fall

    def narrow(self) -> None:
        multipliers = self._inside() if self.count else self._around_estimate()
        # A model that needs no search, or whose predictions tie, divides by zero above.
        multipliers = multipliers.nan_to_num(0.0, 0.0, 0.0).clamp(*self.lines[..., 0].unbind())
        multipliers = multipliers.sort(0).values
        found = self._solve(multipliers)
        sums = self._batch.total(torch.einsum("cmn,mpn->cmp", found.flatten(2), self._prices))
        cuts = torch.cat([multipliers.unsqueeze(2), sums / self._batch.rows - self._offsets], 2)
        lines = torch.cat([self.lines[:1], cuts, self.lines[1:]])
        policies = torch.cat([self.policies[:1], found, self.policies[1:]])
        # The first cut that meets β, or else the old end. Even NaN gives an index in range.
        meeting = 1 + (cuts[..., 2] > self._noise).cumprod(0).sum(0)
        pair = (meeting + self._pair).unsqueeze(2)
        self.lines = lines.gather(0, pair.expand_as(self.lines))
        self.policies = policies.gather(0, pair.unsqueeze(3).expand_as(self.policies))
        self.count += 1

    def _around_estimate(self) -> Tensor:
        """Powers of 3 times the y that meets β if regret falls as 1 / (1 + y/unit)²."""
        excess, shortfall = self.lines[..., 2].unbind()
        ratio = (1 + excess / shortfall.abs()).clamp(max=1e4)
        estimate = self._unit * (ratio.sqrt() - 1)
        if self._guess:
            estimate = torch.full_like(estimate, self._guess)
        return estimate * 3 ** (self._steps - _CUTS // 2)

    def _inside(self) -> Tensor:
        """The crossing, and six values that are spaced by t = y / (unit + y), which ends at 1.

        The steps are even in the fourth root of t, since the bracket may span orders of magnitude.
        """
        start, stop = ((1 + self._unit / self.lines[..., 0]) ** -0.25).unbind()
        t = start.lerp(stop, self._steps[1:] / _CUTS) ** 4
        return torch.cat([self._unit * t / (1 - t), self.crossing().unsqueeze(0)])

    def _solve(self, multipliers: Tensor) -> Tensor:
        most = max(_MOST_AT_ONCE // max(self._costs.numel(), 1), 1)
        parts = [
            self._problem.minimize(torch.addcmul(self._costs, part, self._true).flatten(1, 2))
            for part in multipliers[..., None, None].split(most)
        ]
        found = parts[0] if len(parts) == 1 else torch.cat(parts)
        return found.reshape(_CUTS, *self._costs.shape)
