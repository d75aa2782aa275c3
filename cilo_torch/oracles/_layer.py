"""What all decision layers share. It lives here since losses take layers too."""

from torch import Tensor, nn

from cilo_torch._autograd import eager
from cilo_torch._checks import require_oracle
from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._problem import GivenValues, Problem


class Layer(nn.Module):
    """An oracle's decisions with a useful gradient, where the true one is zero or undefined.

    A subclass writes `decide`.
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle, Oracle)

    @eager
    def forward(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """Costs to decisions, (..., dim) -> (..., dim), in the same dtype."""
        problem = self.oracle.bind(given, costs)
        return problem.unlift(self.decide(problem, problem.lift(costs)), costs)

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Lifted costs to lifted decisions, with a gradient."""
        raise NotImplementedError

    def true_cost(self, problem: Problem, costs: Tensor, true: Tensor) -> Tensor:
        """What each row's decision for `costs` really costs. Both are lifted."""
        return (true * self.decide(problem, costs)).sum(-1)
