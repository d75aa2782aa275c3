"""Choosing a faster stand-in for the oracle during training, when exact solves are slow."""

import logging
from typing import Literal, get_args

import numpy as np

from cilo_torch._checks import one_of
from cilo_torch.oracles import Knapsack, Pool, Problem, TravellingSalesman, describe
from cilo_torch.training._data import DecisionData

TrainOn = Literal["auto", "exact", "pool", "relaxation"]

# Work is counted in steps of a compiled kernel, which take about a nanosecond each.
# Training is slow if the solves of SPO+ alone would take this much.
_SLOW_TRAINING = 2e10
# A pool costs some regret, so it stands in only for solves that take this much.
_SLOW_SOLVE = 5e5
_INTEGER_PROGRAM = 2e6
# A relaxation stands in if, on this many rows, its best objective is this close to the true one.
_TRIAL_ROWS, _TIGHT = 32, 0.02
# A pool solves each training row about this many times for a candidate, within these shares.
_SOLVES_A_ROW, _SHARES = 2, (0.01, 0.1)

_warn = logging.getLogger("cilo_torch").warning


def choose_stand_in(asked: str, data: DecisionData, solves: int) -> str:
    """Return "exact", "pool" or "relaxation", given that SPO+ will need about `solves` solves."""
    oracle = data.oracle
    if one_of("train_on", asked, get_args(TrainOn)) != "auto":
        return asked
    try:
        relaxed = oracle.relaxed()
    except ValueError:  # It runs the user's own solver, whose work is unknown.
        return "exact"
    if relaxed is oracle:  # A linear program has too many vertices for a pool to help.
        return "exact"
    _, costs, problem = data.split("train")
    problem, costs = problem[:_TRIAL_ROWS], costs[:_TRIAL_ROWS]
    work = _work_of_a_solve(problem)
    if work * solves < _SLOW_TRAINING:
        return "exact"
    best, bound = (
        each.oracle.value(costs, each).double() for each in (problem, relaxed.bind(problem))
    )
    if (best - bound).abs().sum() <= _TIGHT * best.abs().sum():
        choice, words = "relaxation", "the relaxation, in which integer variables may be fractional"
    elif work >= _SLOW_SOLVE:
        choice, words = "pool", "a pool of known decisions, which solves only a share of the rows"
    else:
        return "exact"
    _warn(
        "This integer problem is slow to solve, so the models are trained on %s. Validation and "
        "test use exact solves. To choose for yourself, set train_on",
        words,
    )
    return choice


def pool_for(data: DecisionData, solves: int, like: Pool | None) -> Pool:
    """A new pool for about this many `solves`, or one with the settings of the user's own."""
    if like is not None:
        return Pool(data.oracle, like.share, capacity=like.capacity, seed=data.seed % 2**32)
    share = _SOLVES_A_ROW * len(data.split("train")[0]) / solves
    return Pool(data.oracle, min(max(share, _SHARES[0]), _SHARES[1]), seed=data.seed % 2**32)


def _work_of_a_solve(problem: Problem) -> float:
    oracle = problem.oracle
    if isinstance(oracle, TravellingSalesman):
        return 15 * oracle.n**3
    if isinstance(oracle, Knapsack) and oracle.accepts["capacity"].shape == ():
        amounts = describe(oracle)["arguments"] | dict(problem.given)
        weights, capacity = (np.asarray(amounts[name]) for name in ("weights", "capacity"))
        for scale in 10 ** np.arange(7):  # Dynamic programming counts in whole units.
            if np.allclose(weights * scale, (weights * scale).round(), rtol=1e-6, atol=0):
                return min(oracle.dim * scale * capacity.mean(), _INTEGER_PROGRAM)
    return _INTEGER_PROGRAM
