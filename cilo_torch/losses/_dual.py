"""Finding CILO's one multiplier y.

The dual is concave and piecewise linear in y, and each policy gives a line above it. Its maximum
lies between a policy that misses β and one that meets it, and under the point where their lines
cross. A *cut* is the best policy for one y, and takes the place of one of the two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from cilo_torch.losses._batch import Batch
from cilo_torch.losses._bracket import MEETS, MISSES, Bracket
from cilo_torch.losses._rounds import ROUNDING, Rounds
from cilo_torch.oracles import Problem, RepeatedSolves

# A first cut that just meets β settles most rows, so it aims this much too far.
_OVERSHOOT, _MOST_ESTIMATES, _AROUND_GUESS = 1.2, 4, 1.05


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
        chosen: The best policy for `costs`, as `best` is for `true`.
        guess: A guess at y, or 0. The first cuts lie around it.
        floor: ⟨costs, chosen⟩, the predicted cost of the policy that ignores β.
        highest: The cut that has shown the highest value of the dual.
    """

    batch: Batch
    costs: Tensor
    true: Tensor
    chosen: Tensor
    best: Tensor
    beta: float
    floor: float
    misses: Line
    meets: Line
    tol: float
    allowed: float
    guess: float

    def __post_init__(self) -> None:
        self.highest = self.misses
        self._visited: set[float] = set()
        self._allowed_regret = -self.meets.excess
        self._noise = ROUNDING * (abs(self.beta) + self.misses.excess)

    @property
    def is_needed(self) -> bool:
        return self.misses.excess > ROUNDING * abs(self.beta)

    def _opened(self, start: int) -> Bracket:
        bracket = Bracket(self.costs, self.true, self.chosen, self.best, start)
        self.meets = self.meets._replace(loss=self.batch.means(bracket.changes())[0])
        bracket.narrow(MEETS)
        return bracket

    def _next_multiplier(self) -> float:
        cuts = len(self._visited)
        if cuts < 2 and self.misses.at < self.guess < self.meets.at:
            return self.guess
        return self._estimate(_OVERSHOOT) if cuts < _MOST_ESTIMATES else self._crossing

    def _narrow(self, bracket: Bracket, multiplier: float) -> None:
        """Take in the bracket's cut at this multiplier."""
        self._visited.add(multiplier)
        loss, excess = self.batch.means(bracket.changes())
        cut = Line(multiplier, self.misses.loss + loss, self.misses.excess + excess)
        self.highest = max(cut, self.highest, key=Line.dual)
        if cut.excess > self._noise:
            self.misses = cut
            self.guess *= _AROUND_GUESS
        else:
            self.meets = cut._replace(excess=min(cut.excess, 0))
            self.guess /= _AROUND_GUESS
        bracket.narrow(MISSES if cut.excess > self._noise else MEETS)

    def _in_rounds(self, problem: Problem) -> Solution:
        """The host reads the bracket every two or three rounds, to see whether it may stop."""
        numbers = self.costs.new_tensor([*self.misses, *self.meets, self.floor, self.beta])
        lines, offsets = numbers[:6].view(2, 1, 3), numbers[6:].view(1, 2)
        rows = self.costs[None], self.true[None], self.chosen[None], self.best[None]
        rounds = Rounds(problem, self.batch, lines, offsets, *rows, guess=self.guess)
        while not self._is_done():
            if rounds.count:  # The first round does not cut at the crossing.
                self._visited.add(self._crossing)
            for _ in range(2 if rounds.count or self.guess else 3):
                rounds.narrow()
            misses, meets = map(Line._make, rounds.lines[:, 0].tolist())
            self.misses, self.meets = misses, meets._replace(excess=min(meets.excess, 0))
            cuts = [line for line in (misses, meets) if line.at < math.inf]
            self.highest = max(*cuts, self.highest, key=Line.dual)
        missing, meeting = rounds.policies[:, 0]
        return self._solution(meeting.lerp(missing, self._share), rounds.count)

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


def finish(searches: Sequence[DualSearch], solves: RepeatedSolves) -> list[Solution]:
    """Run the searches, which own equal and consecutive parts of the rows of `solves`."""
    problem, rows = solves.problem, len(searches[0].costs)
    solutions = [Solution(search.chosen, 0.0, 0.0, 0, 0.0) for search in searches]
    needed = {place: search for place, search in enumerate(searches) if search.is_needed}
    if not problem.solves_on_cpu(searches[0].costs):
        for place, search in needed.items():
            solutions[place] = search._in_rounds(problem[place * rows : (place + 1) * rows])
        return solutions

    # On the CPU each search makes one cut at a time, and they share each call to the oracle.
    brackets = {place: search._opened(place * rows) for place, search in needed.items()}
    going = list(needed)
    while going := [place for place in going if not needed[place]._is_done()]:
        multipliers = [needed[place]._next_multiplier() for place in going]
        Bracket.cut(solves, [brackets[place] for place in going], multipliers)
        for place, multiplier in zip(going, multipliers, strict=True):
            needed[place]._narrow(brackets[place], multiplier)
    for place, search in needed.items():
        policy = brackets[place].mixed(search._share).to(search.chosen.device)
        solutions[place] = search._solution(policy, len(search._visited))
    return solutions
