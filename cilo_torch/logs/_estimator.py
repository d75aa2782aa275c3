"""The three estimates of a log's costs."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from cilo_torch.logs._behaviour import Behaviour
from cilo_torch.logs._coverage import Coverage, varied_decisions
from cilo_torch.logs._evidence import Evidence, traced
from cilo_torch.logs._logged import Logged, Seen, checked
from cilo_torch.logs._regression import Regression
from cilo_torch.logs._stated import stated_weights
from cilo_torch.oracles import InfeasibleError, Oracle, Problem


@dataclass(frozen=True)
class Estimates:
    """Three estimates of every cost in every row of a log, as an `Estimator` makes them.

        direct           = f(x)
        inverse_weighted = Σ⁺zC
        doubly_robust    = f(x) + Σ⁺z(C − f(x)·z)

    Here x is a row's features, z its decision, C what was paid, and f the `Regression`. Σ is the
    mean of zzᵀ under the *logging policy*, which is whatever made the decisions, and ⁺ is the
    pseudo-inverse. If the log has the costs of single items, the formulas hold for each item alone,
    with its chance of being seen in place of Σ. Each estimate has shape `(rows, dim)`, in float64.

    Attributes:
        direct: The estimate with the least noise. It is right if the regression is.
        inverse_weighted: A very noisy estimate, which is right on average if Σ is.
        doubly_robust: An estimate that is right on average if either the regression or Σ is. It
            carries the weights that `metrics.OffPolicyCost` needs, as does `doubly_robust[rows]`.
        paid: The objective of each logged decision, `(rows,)`, or None if the log does not say.
        log: The log that these estimates are for.
        problem: The oracle bound to these rows' problem data. It can be passed as `given=`.
        coverage: Which costs cannot be learned from the log that the estimator was fitted on.

    Examples:
        Two options that cost 3 and 4 were taken in turn, so each row shows only one cost:

        >>> import torch
        >>> from cilo_torch import logs, oracles
        >>> taken = torch.arange(10) % 2
        >>> log = logs.Logged(torch.ones(10, 1), taken, paid=3.0 + taken)
        >>> estimates = logs.Estimator(oracles.Simplex(2), log).estimates
        >>> estimates.inverse_weighted[0].round().abs().tolist()
        [6.0, 0.0]
        >>> estimates.doubly_robust[0].round().tolist()
        [3.0, 4.0]
    """

    direct: Tensor
    inverse_weighted: Tensor
    doubly_robust: Tensor
    paid: Tensor | None
    log: Logged
    problem: Problem
    coverage: Coverage
    _evidence: Evidence

    def support(self, decisions: Tensor) -> Tensor:
        """Measure how well the log covers the decisions that another model would take.

        Args:
            decisions: That model's decision for each row of the log, `(rows, dim)`.

        Returns:
            A noisy score for each row, `(rows,)`, to be averaged. The mean is near 1 if the logging
                policy gave such decisions a chance for such features. The further it is below 1,
                the more the doubly robust estimate rests on the regression alone.
        """
        decisions = decisions.detach().cpu().double()[:, : self.direct.shape[1]]
        return self._evidence.support(decisions)


class Estimator:
    """Estimates all the costs in a log of decisions (after Hu, Kallus, Mao and Wu, 2024).

    Creating it fits a `Regression` of what was paid. Unless the log states its probabilities or
    weights, it also fits a model of the *logging policy*, which is whatever made the decisions.
    Both are *cross-fitted*: a row's estimates come from models that were fitted on other rows.
    `Estimates` gives the formulas.

    The model of the policy is each decision's share of the rows, or a network if that predicts
    held-out decisions better. If the decisions vary in more than 300 independent directions, only
    the shares are used. Stated `probabilities` assume that every logged decision had some chance in
    every row with the same `given`. If few rows share their `given`, they say too little about
    other decisions, so the policy is estimated after all, with a warning.

    Args:
        oracle: The optimisation problem that the logged decisions were made for.
        log: The log to fit. A decision that the oracle does not allow raises `InfeasibleError`.
        regression: Your own network from features to costs, as for `module` in `Regression`. None
            chooses a model automatically.
        folds: The number of parts that the rows are split into for cross-fitting.
        seed: The seed of that split and of the training.

    Attributes:
        oracle: The optimisation problem.
        estimates: The `Estimates` for the rows of `log`.
        regression: The fitted `Regression`.
        coverage: The `Coverage`, which says which costs the log cannot reveal.

    Examples:
        Two options that cost 3 and 4 were taken in turn. A new row shows only the first:

        >>> import torch
        >>> from cilo_torch import logs, oracles
        >>> taken = torch.arange(10) % 2
        >>> log = logs.Logged(torch.ones(10, 1), taken, paid=3.0 + taken)
        >>> estimator = logs.Estimator(oracles.Simplex(2), log)
        >>> estimator.estimate(logs.Logged([[1.0]], [0], paid=[3.0])).direct.round().tolist()
        [[3.0, 4.0]]
    """

    def __init__(
        self,
        oracle: Oracle,
        log: Logged,
        regression: nn.Module | None = None,
        *,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self.oracle, self._folds, self._seed = oracle, folds, seed
        self._seen = seen = checked(oracle, log)
        weights = stated_weights(log, seen)
        # The log is checked once, since that can take a solve for each row.
        self.regression, self.coverage = Regression.__new__(Regression), Coverage.__new__(Coverage)
        self.regression._choose(seen, regression, folds, seed)
        self.coverage._look_at(seen, log)
        weights = self._behaviour.held_out if weights is None else weights
        self.estimates = self._combined(log, seen, self.regression.held_out, weights)

    def estimate(self, log: Logged) -> Estimates:
        """Estimate the costs of other rows, such as validation rows, with the fitted models.

        Args:
            log: The other rows. Unless they state their probabilities or weights, they must come
                from the same logging policy as the log that was fitted.
        """
        seen = checked(self.oracle, log)
        costs, weights = self.regression(seen.features), stated_weights(log, seen)
        weights = self._behaviour.weights(seen) if weights is None else weights
        return self._combined(log, seen, costs, weights)

    @cached_property
    def _behaviour(self) -> Behaviour:
        return Behaviour(self._seen, self._folds, self._seed)

    def _combined(self, log: Logged, seen: Seen, direct: Tensor, weights: Tensor) -> Estimates:
        weighted = weights * seen.residuals(torch.zeros_like(direct))
        robust = direct + weights * seen.residuals(direct)
        paid = log.paid if log.paid is not None else _paid(seen, robust)
        evidence = self._evidence(seen, direct, weights)
        direct, weighted, robust = map(seen.problem.masked, (direct, weighted, robust))
        robust = traced(robust, evidence)
        return Estimates(direct, weighted, robust, paid, log, seen.problem, self.coverage, evidence)

    def _evidence(self, seen: Seen, direct: Tensor, weights: Tensor) -> Evidence:
        # The fitted log may hold a rare outcome that these rows happen to lack.
        both = (seen, direct), (self._seen, self.regression.held_out)
        residuals = torch.cat([each.shown(each.residuals(costs)) for each, costs in both])
        outcomes = torch.cat([each.shown(each.targets) for each, _ in both])
        taken = 1 if seen.decisions is None else seen.decisions[:, : direct.shape[1]]
        logged = direct.new_ones(len(seen), 1) if seen.is_total else seen.amounts * taken
        ends, spread = torch.stack(residuals.aminmax()), (outcomes.max() - outcomes.min()).item()
        return Evidence(seen.amounts, weights, logged, seen.is_total, ends, spread, self.coverage)


def _paid(seen: Seen, robust: Tensor) -> Tensor | None:
    """What each row paid, from the costs of single items, or None if that cannot be known.

    If the log has no decisions, the items that were seen count as one, provided it is feasible.
    """
    decisions, dim = seen.decisions, robust.shape[1]
    if decisions is None:
        usual = varied_decisions(seen.problem[0])[:, :dim]
        if ((usual != 0) & (usual != 1)).any():  # The items do not say how much of each was used.
            return None
        try:
            decisions = seen.problem.lift_decisions(seen.amounts)
        except (InfeasibleError, ValueError):
            return None
    is_complete = (seen.amounts != 0) | (decisions[:, :dim] == 0)
    costs = seen.targets if is_complete.all() else robust
    return (costs * decisions[:, :dim]).sum(1) + decisions[:, dim:].sum(1)
