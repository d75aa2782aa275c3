"""Differentiation of a black-box solver."""

from functools import partial

from torch import Tensor

from cilo_torch._autograd import WithGradient
from cilo_torch._checks import positive_number
from cilo_torch.oracles import Layer, Oracle, Problem


class Blackbox(Layer):
    """The exact decision, with the gradient of an interpolation (Vlastelica et al., 2020).

    An incoming gradient g becomes (w(c + λg) − w(c)) / λ.

    >>> import torch
    >>> from cilo_torch.oracles import Simplex
    >>> costs = torch.tensor([1.0, 2.0], requires_grad=True)
    >>> Blackbox(Simplex(2), step=2)(costs)[0].backward()
    >>> costs.grad
    tensor([-0.5000,  0.5000])

    Args:
        oracle: The problem to decide.
        step: λ. The gradient is zero unless λg is large enough to change the decision, and a mean
            over the batch shrinks g. In a `DecisionLoss`, g is the row's true cost.
    """

    def __init__(self, oracle: Oracle, step: float = 10.0) -> None:
        super().__init__(oracle)
        self.step = positive_number("step", step)

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        samples = self._samples(costs.detach())
        mean = problem.minimize(samples).mean(0)
        return WithGradient.apply(mean, partial(self._difference, problem), costs, samples, mean)

    def true_cost(self, problem: Problem, costs: Tensor, true: Tensor) -> Tensor:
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
