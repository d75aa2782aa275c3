"""The three estimates of a log's costs."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from cilo_torch.logs._behaviour import Behaviour
from cilo_torch.logs._coverage import Coverage, varied_decisions
from cilo_torch.logs._logged import Logged, Seen, checked
from cilo_torch.logs._regression import Regression
from cilo_torch.logs._stated import stated_weights
from cilo_torch.oracles import InfeasibleError, Oracle, Problem


@dataclass(frozen=True)
class Estimates:
    """Estimates of every cost in every row of a log, each (rows, dim) in float64.

    With f the regression, z the decision, C what was paid, and Σ the mean of zzᵀ under the logging
    policy, they are as below. Where single costs were seen, each item is its own log.

    Attributes:
        direct: f(x). It is right if the regression is, and it has the least noise.
        inverse_weighted: Σ⁺zC. It is right on average if the logging policy is, and very noisy.
        doubly_robust: f(x) + Σ⁺z(C − f(x)·z). It is right on average if either of the two is.
        paid: The objective of each logged decision, (rows,). It is None if the log does not say.
        log: The log.
        problem: Its rows' problem, which can be passed as `given=`.
        coverage: What the log that was fitted cannot show.
    """

    direct: Tensor
    inverse_weighted: Tensor
    doubly_robust: Tensor
    paid: Tensor | None
    log: Logged
    problem: Problem
    coverage: Coverage
    _amounts: Tensor
    _weights: Tensor

    def support(self, decisions: Tensor) -> Tensor:
        """How well the log covers a policy's decisions, (rows, dim) -> (rows,).

        The mean is near 1 if the logging policy gave such decisions a chance for such features. The
        further it is below 1, the more the doubly robust estimate rests on the regression alone.
        """
        decisions = decisions.detach().cpu().double()[:, : self.direct.shape[1]]
        weighted, shared = decisions * self._weights, decisions * self._amounts
        if self.log.costs is None:
            weighted, shared = weighted.sum(1, keepdim=True), shared.sum(1, keepdim=True)
        return ((weighted * shared).sum(1) / decisions.square().sum(1)).nan_to_num(1.0)


class Estimator:
    """Estimates the costs of a log (after Hu, Kallus, Mao and Wu, 2024).

    It fits a `Regression` of what was paid, and a model of the logging policy if the log does not
    state its probabilities. Both are *cross-fitted*: a row's estimates come from models that were
    fitted on other rows.

    >>> from cilo_torch.oracles import Simplex
    >>> taken = torch.arange(10) % 2
    >>> log = Logged(torch.ones(10, 1), taken, 3.0 + taken, probabilities=torch.full([10], 0.5))
    >>> Estimator(Simplex(2), log).estimates.inverse_weighted[:2]
    tensor([[6., 0.],
            [0., 8.]], dtype=torch.float64)

    Args:
        oracle: The problem that was decided.
        log: The log. A decision in it that the oracle does not allow is an `InfeasibleError`.
        regression: Your own network from features to costs, as in `Regression`.
        folds: The number of parts for cross-fitting.
        seed: Fixes the parts and the training.

    Attributes:
        estimates: The `Estimates` for the log itself.
        regression: The fitted `Regression`.
        coverage: What the log cannot show, as a `Coverage`.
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
        weights = stated_weights(log, seen, warn=True)
        # The log is checked once, since that can take a solve for each row.
        self.regression, self.coverage = Regression.__new__(Regression), Coverage.__new__(Coverage)
        self.regression._choose(seen, regression, folds, seed)
        self.coverage._look_at(seen, log)
        weights = self._behaviour.held_out if weights is None else weights
        self.estimates = self._combined(log, seen, self.regression.held_out, weights)

    def estimate(self, log: Logged) -> Estimates:
        """The estimates for other rows, such as validation rows, from the models fitted here.

        Unless that log states its probabilities, it must come from the same logging policy.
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
        direct, weighted, robust = map(seen.problem.masked, (direct, weighted, robust))
        return Estimates(
            direct, weighted, robust, paid, log, seen.problem, self.coverage, seen.amounts, weights
        )


def _paid(seen: Seen, robust: Tensor) -> Tensor | None:
    """From single costs. With no decisions, the items that were seen count if they form one."""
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
