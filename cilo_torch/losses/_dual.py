"""Finding CILO's one multiplier y.

The dual is concave and piecewise linear in y, and each policy gives a line above it. Its maximum
lies between a policy that misses β and one that meets it, and under the point where their lines
cross. A *cut* is the best policy for one y, and takes the place of one of the two.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.losses._bracket import MEETS, MISSES, Bracket
from cilo_torch.oracles import Problem, RepeatedSolves

ROUNDING = 1e-14
# A first cut that just meets β settles most rows, so it aims this much too far.
_OVERSHOOT, _MOST_ESTIMATES, _AROUND_GUESS = 1.2, 4, 1.05
# The first round on a device cuts at these multiples of an estimate.
_FIRST_ROUND = (0.4, 0.65, 0.9, 1.2, 1.7, 3.0)
# A round's cuts are solved in one call if they hold at most this many numbers, 512 MB.
_MOST_AT_ONCE = 2**26


class Line(NamedTuple):
    """A policy's Lagrangian, loss + y × excess, and the y at which that policy is the best."""

    at: float
    loss: float
    excess: float

    def dual(self) -> float:
        return self.loss + self.at * self.excess


class Solution(NamedTuple):
    """`loss` is ⟨costs, policy − chosen⟩, and `error` bounds its distance from the least."""

    policy: Tensor
    loss: float
    multiplier: float
    oracle_calls: int
    error: float


@dataclass
class DualSearch:
    """The search for y. It stops once its error is at most `allowed` plus `tol` times the loss.

    Attributes:
        floor: ⟨costs, chosen⟩, the predicted cost of the policy that ignores β.
        highest: The cut that has shown the highest value of the dual.
    """

    batch: Batch
    costs: Tensor
    true: Tensor
    beta: float
    floor: float
    misses: Line
    meets: Line
    tol: float
    allowed: float

    def __post_init__(self) -> None:
        self.highest = self.misses
        self._visited: set[float] = set()
        self._allowed_regret = -self.meets.excess
        self._noise = ROUNDING * (abs(self.beta) + self.misses.excess)

    def one_cut_at_a_time(
        self, solves: RepeatedSolves, chosen: Tensor, best: Tensor, guess: float
    ) -> Solution:
        """For an oracle that works on the CPU. The first two cuts lie around any `guess`."""
        bracket = Bracket(solves, self.costs, self.true, chosen, best)
        self.meets = self.meets._replace(loss=self.batch.means(bracket.changes())[0])
        bracket.narrow(MEETS)
        while not self._is_done():
            multiplier, cuts = self._crossing, len(self._visited)
            if cuts < 2 and self.misses.at < guess < self.meets.at:
                multiplier = guess
            elif cuts < _MOST_ESTIMATES:
                multiplier = self._estimate(_OVERSHOOT)
            self._visited.add(multiplier)
            bracket.cut(multiplier)
            loss, excess = self.batch.means(bracket.changes())
            cut = Line(multiplier, self.misses.loss + loss, self.misses.excess + excess)
            self.highest = max(cut, self.highest, key=Line.dual)
            if cut.excess > self._noise:
                self.misses, guess = cut, guess * _AROUND_GUESS
            else:
                self.meets, guess = cut._replace(excess=min(cut.excess, 0)), guess / _AROUND_GUESS
            bracket.narrow(MISSES if cut.excess > self._noise else MEETS)
        return self._solution(bracket.mixed(self._share).to(chosen.device), len(self._visited))

    def in_rounds(self, problem: Problem, chosen: Tensor, best: Tensor, guess: float) -> Solution:
        """For an oracle on an accelerator, where a wide launch is cheap and a wait is not.

        A round makes six cuts at once. The host reads the result after every second round.
        """
        policies, calls = torch.stack([chosen, best]), 0
        prices = torch.stack([self.costs, self.true]).flatten(1).T
        while not self._is_done():
            self._visited.add(self._crossing)
            # Inside a bracket that ends at infinity, the crossing may lie far from the maximum.
            centre = self._crossing if calls else guess or self._estimate(1.0)
            ends = self.misses.at, self.meets.at
            cuts = [min(max(centre * factor, ends[0]), ends[1]) for factor in _FIRST_ROUND]
            if calls:
                cuts = sorted([*cuts[1:], centre])
            numbers = [*self.misses, *self.meets, self.floor, self.beta, *cuts]
            lines, offsets, multipliers = prices.new_tensor(numbers).split([6, 2, len(cuts)])
            rounds = _Rounds(self, problem, prices, offsets, lines.view(2, 3), policies)
            rounds.cut_at(multipliers)
            rounds.cut_at(rounds.next_multipliers())
            policies, calls = rounds.policies, calls + 2
            misses, meets, *cut_lines = map(Line._make, rounds.read())
            self.misses, self.meets = misses, meets._replace(excess=min(meets.excess, 0))
            self.highest = max(*cut_lines, self.highest, key=Line.dual)
        missing, meeting = policies.unbind()
        return self._solution(torch.lerp(meeting, missing, self._share), calls)

    @property
    def _crossing(self) -> float:
        return (self.meets.loss - self.misses.loss) / (self.misses.excess - self.meets.excess)

    @property
    def _share(self) -> float:
        """Only with this share of the policy that misses β is the true cost exactly β."""
        return self.meets.excess / (self.meets.excess - self.misses.excess)

    @property
    def _upper(self) -> float:
        return self.misses.loss + self._crossing * self.misses.excess

    @property
    def _gap(self) -> float:
        rounding = ROUNDING * (abs(self.floor) + abs(self._crossing * self.beta))
        return self._upper - self.highest.dual() - rounding

    def _is_done(self) -> bool:
        # A crossing comes twice only when rounding or an inexact solver stalls the search.
        return self._gap <= self.tol * self._upper + self.allowed or self._crossing in self._visited

    def _estimate(self, factor: float) -> float:
        """Where β is met if regret falls as 1 / (1 + y/s)², fitted to the two ends.

        Until a cut has met β, the step is longer by `factor`.
        """
        misses, meets, allowed = self.misses, self.meets, self._allowed_regret
        if allowed + meets.excess <= 0 < allowed:  # That end has no regret, so only a loss to fit.
            share = factor * (math.sqrt(1 + misses.excess / allowed) - 1)
            return misses.at + (self._crossing - misses.at) * min(share, 1.0)
        if allowed <= 0:
            return self._crossing
        start, goal, stop = ((allowed + each) ** -0.5 for each in (misses.excess, 0, meets.excess))
        if not start < goal < stop:
            return self._crossing
        return misses.at + (meets.at - misses.at) * (goal - start) / (stop - start)

    def _solution(self, policy: Tensor, calls: int) -> Solution:
        multiplier = self.highest.at or self._crossing
        return Solution(policy, self._upper, multiplier, calls, max(self._gap, 0.0))


class _Rounds:
    """The two ends of the bracket as tensors, so that narrowing it waits for nothing."""

    def __init__(
        self,
        search: DualSearch,
        problem: Problem,
        prices: Tensor,
        offsets: Tensor,
        lines: Tensor,
        policies: Tensor,
    ) -> None:
        self.search, self.problem, self.prices, self.offsets = search, problem, prices, offsets
        self.lines, self.policies = lines, policies
        self.cuts: list[Tensor] = []

    def cut_at(self, multipliers: Tensor) -> None:
        """They must be in rising order, and inside the bracket."""
        search, batch = self.search, self.search.batch
        most = max(_MOST_AT_ONCE // max(search.costs.numel(), 1), 1)
        parts = [
            self.problem.minimize(torch.addcmul(search.costs, part, search.true))
            for part in multipliers.view(-1, 1, 1).split(most)
        ]
        found = parts[0] if len(parts) == 1 else torch.cat(parts)
        sums = batch.total(found.flatten(1) @ self.prices) / batch.rows - self.offsets
        self.cuts.append(torch.column_stack([multipliers, sums]))
        lines, policies = (
            torch.cat([first, cuts, last])
            for (first, last), cuts in (
                (self.lines.split(1), self.cuts[-1]),
                (self.policies.split(1), found),
            )
        )
        # The first line misses β and the last meets it, whatever rounding does in between.
        meeting = (lines[:, 2] <= search._noise).max(0, keepdim=True).indices
        pair = torch.cat([meeting - 1, meeting])
        self.lines, self.policies = lines.index_select(0, pair), policies.index_select(0, pair)

    def next_multipliers(self) -> Tensor:
        """Six points in the bracket, of which the third is where the two lines cross."""
        (start, stop), (_, rise, fall) = self.lines[:, 0], self.lines.diff(dim=0)[0]
        crossing = (-rise / fall).clamp(start, stop)
        steps = torch.arange(-2, 4, dtype=start.dtype, device=start.device)
        widths = torch.where(steps < 0, crossing - start, stop.minimum(4 * crossing) - crossing)
        return torch.addcmul(crossing, steps, widths, value=0.28)

    def read(self) -> list[list[float]]:
        """The two ends, and then every cut."""
        return torch.cat([self.lines, *self.cuts]).tolist()
