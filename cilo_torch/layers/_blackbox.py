"""Differentiation of a black-box solver."""

from functools import partial

from torch import Tensor

from cilo_torch._autograd import WithGradient
from cilo_torch._checks import positive_number
from cilo_torch.oracles import Layer, Oracle, Problem


class Blackbox(Layer):
    """The exact decision, with a finite difference as its gradient (Vlastelica et al., 2020).

    `layer(costs)` maps costs of shape `(..., dim)` to decisions of the same shape. The backward
    pass solves once more, and gives the gradient of a piecewise linear interpolation:

        gradient = (w(c + λg) − w(c)) / λ

    Here c is the costs, w(c) the best decision for them, and g the gradient that arrives at the
    layer's output.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        step: λ. The gradient is zero unless λg is large enough to change the decision, and a loss
            that averages over the batch shrinks g. In a `DecisionLoss`, g is the row's true costs
            whatever the batch size.

    Examples:
        To use less of the first option, raise its cost and lower the other's:

        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> costs = torch.tensor([1.0, 2.0], requires_grad=True)
        >>> decision = layers.Blackbox(oracles.Simplex(2), step=2)(costs)
        >>> decision[0].backward()
        >>> decision.tolist(), costs.grad.tolist()
        ([1.0, 0.0], [-0.5, 0.5])
    """

    def __init__(self, oracle: Oracle, step: float = 10.0) -> None:
        super().__init__(oracle)
        self.step = positive_number("step", step)

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Decide, and attach the finite difference as the gradient. See `Layer.decide`."""
        samples = self._samples(costs.detach())
        mean = problem.minimize(samples).mean(0)
        return WithGradient.apply(mean, partial(self._difference, problem), costs, samples, mean)

    def true_cost(self, problem: Problem, costs: Tensor, true: Tensor) -> Tensor:
        """Compute each row's true cost, with its true costs as g. See `Layer.true_cost`."""

        # The difference is not linear in g, so a factor on the loss must stay outside it.
        def scaled(factor: Tensor, costs: Tensor, true: Tensor, *saved: Tensor) -> Tensor:
            return factor * self._difference(problem, true, costs, *saved)

        samples = self._samples(costs.detach())
        mean = problem.minimize(samples).mean(0)
        cost = (true * mean).sum(-1, keepdim=True)
        return WithGradient.apply(cost, scaled, costs, true, samples, mean).squeeze(-1)

    def _samples(self, costs: Tensor) -> Tensor:
        return costs.unsqueeze(0)

    def _difference(
        self, problem: Problem, gradient: Tensor, costs: Tensor, samples: Tensor, mean: Tensor
    ) -> Tensor:
        return (problem.minimize(samples + self.step * gradient).mean(0) - mean) / self.step
