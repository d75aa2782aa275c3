"""Passing the gradient straight through the solver."""

import torch
from torch import Tensor

from cilo_torch.oracles import Layer, Oracle, Problem


class Identity(Layer):
    """The exact decision, with the gradient passed straight through (Sahoo et al., 2023).

    `layer(costs)` maps costs of shape `(..., dim)` to decisions of the same shape. The backward
    pass needs no solve. It treats the decision as if it were −c, where c is the costs:

        gradient = −g

    Here g is the gradient that arrives at the layer's output. If the oracle maximises, the gradient
    is g.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        normalize: Whether to differentiate −c/‖c‖ in place of −c. That drops the part of the
            gradient that would only rescale the costs, which changes no decision.

    Examples:
        >>> import torch
        >>> from cilo_torch import layers, oracles
        >>> costs = torch.tensor([1.0, 2.0], requires_grad=True)
        >>> decision = layers.Identity(oracles.Simplex(2))(costs)
        >>> decision.backward(torch.tensor([3.0, 5.0]))
        >>> decision.tolist(), costs.grad.tolist()
        ([1.0, 0.0], [-3.0, -5.0])
    """

    def __init__(self, oracle: Oracle, normalize: bool = False) -> None:
        super().__init__(oracle)
        self.normalize = normalize

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        """Decide, and pass the gradient straight through. See `Layer.decide`."""
        stand_in = costs
        if self.normalize:
            size = costs.abs().amax(-1, keepdim=True)
            unit = costs / size.where(size > 0, 1.0)  # Its squares neither overflow nor vanish.
            stand_in = unit / torch.linalg.vector_norm(unit, dim=-1, keepdim=True).clamp(min=0.5)
        return problem.minimize(costs) + (stand_in.detach() - stand_in)
