"""The base class of decision layers. It lives here because losses take layers too."""

from torch import Tensor, nn

from cilo_torch._autograd import eager
from cilo_torch._checks import require_oracle
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.problem import GivenValues, Problem


class Layer(nn.Module):
    """The base class of decision layers, which turn costs into decisions that have a gradient.

    An oracle's decision jumps as its costs change, so the true gradient is zero or undefined. A
    layer supplies a useful gradient instead, so that a network can be trained through its
    decisions. For a layer of your own, subclass this and write `decide`.

    Args:
        oracle: The oracle that solves the problem.

    Attributes:
        oracle: That oracle.

    Examples:
        This layer pretends that raising an item's cost lowers its amount one for one:

        >>> import torch
        >>> from cilo_torch.oracles import Layer, Simplex
        >>> class StraightThrough(Layer):
        ...     def decide(self, problem, costs):
        ...         return problem.minimize(costs) - (costs - costs.detach())
        >>> costs = torch.tensor([3.0, 1.0], requires_grad=True)
        >>> decision = StraightThrough(Simplex(2))(costs)
        >>> decision.sum().backward()
        >>> decision.detach(), costs.grad
        (tensor([0., 1.]), tensor([-1., -1.]))
    """

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle, Oracle)

    @eager
    def forward(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """Turn costs into decisions through which gradients flow.

        Args:
            costs: The costs, `(..., dim)`.
            given: Each row's own problem data, as a dict or from `Oracle.bind`. None means there is
                none.

        Returns:
            The decisions, `(..., dim)`, in the dtype of the costs.
        """
        problem = self.oracle.bind(given, costs).for_training()
        return problem.unlift(self.decide(problem, problem.lift(costs)), costs)

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Compute the decisions and their gradient. A subclass writes this method.

        Args:
            problem: The oracle, bound to the data of these rows.
            costs: Lifted costs, `(..., width)`. These are always to be minimised; see `Problem`.

        Returns:
            Lifted decisions of the same shape, through which gradients flow to `costs`.
        """
        raise NotImplementedError

    def true_cost(self, problem: Problem, costs: Tensor, true: Tensor) -> Tensor:
        """Compute what the layer's decisions really cost. `losses.DecisionLoss` minimises this.

        Args:
            problem: The oracle, bound to the data of these rows.
            costs: The lifted costs to decide on, `(..., width)`.
            true: The lifted true costs, of the same shape.

        Returns:
            Each row's lifted true objective, `(...)`, through which gradients flow to `costs`.
        """
        return (true * self.decide(problem, costs)).sum(-1)
