"""Choosing a faster stand-in for the oracle during training, when exact solves are slow."""

import logging
import time
from typing import Literal, get_args

from torch import Tensor

from cilo_torch._checks import one_of
from cilo_torch.oracles import Oracle, Pool, Problem
from cilo_torch.training._data import DecisionData

TrainOn = Literal["auto", "exact", "pool", "relaxation"]

# Solves are slow if SPO+ alone would spend this many seconds on them.
_SLOW_TRAINING = 20.0
# A pool costs some regret, so it stands in only for solves that take this many seconds.
_SLOW_SOLVE = 5e-4
_TRIAL_ROWS, _TRIAL_SECONDS = 128, 0.2
# A relaxation stands in if its best objective is this close to the true one, and it is this quick.
_TIGHT, _QUICKER = 0.02, 1.5
# A pool solves each training row about this many times for a candidate, within these shares.
_SOLVES_A_ROW, _SHARES = 2, (0.01, 0.1)

_warn = logging.getLogger("cilo_torch").warning


def choose_stand_in(asked: str, data: DecisionData, solves: int, stored: str | None) -> str:
    """Return "exact", "pool" or "relaxation", given that SPO+ will need about `solves` solves."""
    oracle = data.oracle
    if one_of("train_on", asked, get_args(TrainOn)) != "auto" or stored is not None:
        return stored or asked
    relaxed = _relaxation(oracle)
    if relaxed is oracle:  # A linear program has too many vertices for a pool to help.
        return "exact"
    _, costs, problem = data.split("train")
    problem, costs = problem[:_TRIAL_ROWS], costs[:_TRIAL_ROWS]
    seconds, best = _timed(problem, costs)
    if seconds * solves < _SLOW_TRAINING:
        return "exact"
    if relaxed is not None and _can_stand_in(relaxed.bind(problem), costs, seconds, best):
        choice, words = "relaxation", "the relaxation, in which integer variables may be fractional"
    elif seconds >= _SLOW_SOLVE:
        choice, words = "pool", "a pool of known decisions, which solves only a share of the rows"
    else:
        return "exact"
    _warn(
        "A solve takes %.3g ms, so to save time the models are trained on %s. Validation and test "
        "use exact solves. To choose for yourself, set train_on",
        *(1e3 * seconds, words),
    )
    return choice


def pool_for(data: DecisionData, solves: int, like: Pool | None) -> Pool:
    """A new pool for about this many `solves`, or one with the settings of the user's own."""
    if like is not None:
        return Pool(data.oracle, like.share, capacity=like.capacity, seed=data.seed % 2**32)
    share = _SOLVES_A_ROW * len(data.split("train")[0]) / solves
    return Pool(data.oracle, min(max(share, _SHARES[0]), _SHARES[1]), seed=data.seed % 2**32)


def _can_stand_in(relaxed: Problem, costs: Tensor, seconds: float, best: Tensor) -> bool:
    quick, bound = _timed(relaxed, costs)
    best, bound = best[: len(bound)], bound[: len(best)]
    return bool((best - bound).sum() <= _TIGHT * best.abs().sum()) and _QUICKER * quick <= seconds


def _relaxation(oracle: Oracle) -> Oracle | None:
    try:
        return oracle.relaxed()
    except ValueError:  # It runs the user's own code.
        return None


def _timed(problem: Problem, costs: Tensor) -> tuple[float, Tensor]:
    """The seconds for a row, and the best objectives of as many rows as were tried."""
    lifted, count, seconds = problem.lift(costs).double(), 1, 0.0
    while True:
        start = time.perf_counter()
        decisions = problem[:count].minimize(lifted[:count])
        seconds = time.perf_counter() - start
        # The first call may have had to load a kernel.
        if count >= len(lifted) or (count > 1 and seconds > _TRIAL_SECONDS):
            return seconds / len(decisions), (lifted[:count] * decisions).sum(1)
        count *= 4 if count > 1 else 2
