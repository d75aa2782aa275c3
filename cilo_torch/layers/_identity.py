"""Passing the gradient straight through the solver."""

import torch
from torch import Tensor

from cilo_torch.oracles import Layer, Oracle, Problem


class Identity(Layer):
    """The exact decision, differentiated as if it were −c, or c for rewards (Sahoo et al., 2023).

    Args:
        oracle: The problem to decide.
        normalize: Whether to differentiate −c/‖c‖ instead. That drops the part of the gradient
            that would only rescale the costs, which changes no decision.
    """

    def __init__(self, oracle: Oracle, normalize: bool = False) -> None:
        super().__init__(oracle)
        self.normalize = normalize

    def decide(self, problem: Problem, costs: Tensor) -> Tensor:
        stand_in = costs
        if self.normalize:
            size = costs.abs().amax(-1, keepdim=True)
            unit = costs / size.where(size > 0, 1.0)  # Its squares neither overflow nor vanish.
            stand_in = unit / torch.linalg.vector_norm(unit, dim=-1, keepdim=True).clamp(min=0.5)
        return problem.minimize(costs) + (stand_in.detach() - stand_in)
