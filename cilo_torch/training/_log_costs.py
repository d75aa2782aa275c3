"""Turning logs into costs to train on."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor, nn

from cilo_torch._names import how_many
from cilo_torch.logs import Estimates, Estimator, Logged
from cilo_torch.oracles import Oracle, Problem

Estimate = Literal["direct", "doubly-robust", "inverse-weighted"]

_warn = rank_zero_only(logging.getLogger("cilo_torch").warning)


def estimated(
    oracle: Oracle,
    splits: Mapping[str, Any],
    regression: nn.Module | None,
    seed: int,
    drop_infeasible: bool,
    bind: Callable[[str, Any, Tensor], Problem],
) -> dict[str, Estimates]:
    """The estimates of each split that is a log. The first log is the one that is fitted."""
    found = {name: split for name, split in splits.items() if isinstance(split, Estimates)}
    estimator = None
    for name, log in splits.items():
        if not isinstance(log, Logged):
            continue
        problem = bind(name, log.given, torch.empty(len(log), 0))
        if problem.varies:
            log = (log if problem.kept is None else log[problem.kept]).with_given(problem)
        try:
            log = _feasible_part(name, oracle, log) if drop_infeasible else log
            if estimator is None:
                estimator = Estimator(oracle, log, regression, seed=seed % 2**32)
                found[name] = estimator.estimates
                if estimator.coverage.groups or estimator.coverage.rare:
                    _warn(
                        "%s Decisions that depend on those costs rest on a guess",
                        estimator.coverage,
                    )
            else:
                found[name] = estimator.estimate(log)
        except ValueError as error:
            raise ValueError(f"in the {name} log, {error}") from error
    if regression is not None and estimator is None:
        raise ValueError(
            "`regression` estimates the costs of a log, but none of train, val and test is a "
            "data.Logged; leave `regression` out"
        )
    return found


def _feasible_part(name: str, oracle: Oracle, log: Logged) -> Logged:
    kept = log.feasible(oracle)
    if len(kept) < len(log):
        dropped = how_many(len(log) - len(kept), "row")
        _warn("Dropped %s of the %s log, in which the logged decision is infeasible", dropped, name)
    return kept


def rows_of(name: str, estimates: Estimates, estimate: Estimate) -> tuple[Any, ...]:
    """The tensors of a log's batches. Validation and test add the doubly robust estimates."""
    features, problem = estimates.log.features, estimates.problem
    costs = getattr(estimates, estimate.replace("-", "_") if name == "train" else "direct")
    dtype = torch.float64 if features.dtype == torch.float64 else torch.float32
    costs = costs.to(dtype)
    # An estimate may have no best decision in an unbounded set. It then gets one at a limit.
    parts = [costs, problem.minimize(problem.lift(costs))]
    parts += [estimates.doubly_robust.as_subclass(Tensor)] * (name != "train")
    return features, *(part.to(features.device) for part in parts + [problem] * problem.varies)
