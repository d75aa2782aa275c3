"""θ¹(λ) and θ²(λ) for one predictor and one batch."""

import warnings
from dataclasses import dataclass, field

import torch
from torch import Tensor

from cilo_torch.losses._budget import Budget
from cilo_torch.losses._exactness import exact_autograd
from cilo_torch.losses._linearization import Linearization, fixed_noise
from cilo_torch.losses._projection import PREDICTED, Minimizer, Projection, project


class ProjectionWarning(RuntimeWarning):
    """The search for a proximal point in a `ProximalLoss` stopped before it reached `tol`.

    The loss and its gradient are then less accurate than was asked for. Raise `max_steps` or `tol`,
    or lower `smoothing`.
    """


class CollapseError(ValueError):
    """All decisions tie under a predictor's costs, so the predictor cannot choose among them.

    A predictor that outputs zeros is the simplest case. Training with a `ProximalLoss` cannot start
    from such a predictor, or end at one.
    """


@dataclass
class Memory:
    """The warm start that one call leaves for the next.

    It is valid only for the data and the β that produced it. An *atom* is the summary of one policy
    that `_projection` defines.

    Attributes:
        signature: A fingerprint of the data: Φᵀ and the true costs applied to fixed noise, and a
            hash of the rows' feasible sets. For one loss, the same data means the same β.
        mixes: The atoms and weights of each projection.
    """

    signature: Tensor | None = None
    mixes: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    multiplier: float = 0.0


def extremes(linear: Linearization, costs: Tensor) -> tuple[float, Tensor]:
    """How much the worst decisions exceed the best in predicted cost, and that range's gradient.

    The range is 0 if the costs tie every decision up to their rounding.
    """
    difference = linear.problem.minimize(-costs) - linear.solves.minimize(costs)
    size, terms = linear.batch.inners(
        (costs, difference), (costs.abs() + linear.costs.abs(), difference.abs())
    )
    return size if size > 4 * linear.epsilon * terms else 0.0, linear.pull_back(difference)


class Prox:
    """Finds the two proximal points, each by a projection.

    Policies are measured from `origin`, which shifts λ and changes neither θ.

    Attributes:
        is_linear: Whether ĉ = Φθ, which makes the proximal points exact.
        memory: What a later call can reuse.
    """

    def __init__(
        self,
        linear: Linearization,
        budget: Budget | None,
        smoothing: float,
        origin: Tensor,
        earlier: Memory,
        tol: float,
        max_steps: int,
    ) -> None:
        self.linear, self.budget, self.smoothing, self.origin = linear, budget, smoothing, origin
        self.tol, self.max_steps, self.oracle_calls = tol, max_steps, 0
        self.true = linear.true.double() if budget is None else budget.true

        noise, inner = fixed_noise(linear.costs), linear.batch.inner
        pulled = linear.pull_back(noise)
        marks = [inner(self.true, noise)]
        if linear.problem.varies:
            own = pulled.new_tensor(int(linear.problem.digest()[:10], 16))
            marks += [linear.batch.total(own).item()]
        centre = origin if origin.ndim == 1 else linear.batch.mean(origin)
        signature = torch.cat([pulled, centre, pulled.new_tensor(marks)])
        offset = abs(inner(linear.costs, noise) - pulled.dot(linear.point).item())
        has_offset = offset > 100 * linear.epsilon * (pulled * linear.point).abs().sum().item()
        reusable = (
            earlier.signature is not None
            and not has_offset
            and torch.equal(earlier.signature.to(signature.device), signature)
        )
        self.is_linear = reusable or linear.is_linear()
        mixes = dict(earlier.mixes) if reusable else {}
        self.memory = Memory(signature if self.is_linear else None, mixes, earlier.multiplier)

    def first(self) -> Projection:
        """θ¹, from the projection over all policies."""

        def minimize(move: Tensor, allowed: float) -> tuple[Tensor, float]:
            self.oracle_calls += 1
            return self._atom(self.linear.solves.minimize(self.linear.costs_after(move))), 0.0

        return self._project("θ¹", minimize, torch.zeros_like(self.linear.point))

    def second(self, first: Projection) -> Projection:
        """θ², from the projection over the policies whose mean true cost is at most β."""
        budget = self.budget
        assert budget is not None
        if first.true_cost <= budget.beta:
            return first

        def minimize(move: Tensor, allowed: float) -> tuple[Tensor, float]:
            costs = self.linear.costs_after(move)
            chosen = budget.solves.minimize(costs)
            tol = 0.0 if allowed else self.tol**2  # The first atom need only be a good start.
            solution = budget.minimize(costs, chosen, tol, allowed, self.memory.multiplier)
            self.oracle_calls += 1 + solution.oracle_calls
            self.memory.multiplier = solution.multiplier
            return self._atom(solution.policy), solution.error

        return self._project("θ²", minimize, first.move)

    def refuse_collapse(self, first: Projection) -> None:
        """Raise unless θ¹ is provably apart from every θ that ties all decisions."""
        with exact_autograd(first.move.device):
            size, gradient = extremes(self.linear, self.linear.costs_after(first.move))
        blur = 2 * self.smoothing * first.gap + (100 * self.linear.epsilon * first.move.norm()) ** 2
        if size**2 <= blur * gradient.dot(gradient):
            raise CollapseError(
                "the predictor has collapsed: all decisions tie under the costs from θ¹(λ), the "
                "model that would be used to decide. Begin with start_from on a trained "
                "predictor, set an easier target β (such as a larger slack), or lower the "
                "smoothing or the learning rate"
            )

    def _project(self, name: str, minimize: Minimizer, guess: Tensor) -> Projection:
        if name in self.memory.mixes:
            atoms, weights = (part.to(guess.device, copy=True) for part in self.memory.mixes[name])
            atoms[:, PREDICTED] = atoms[:, :PREDICTED] @ self.linear.point
        else:
            atoms, weights = minimize(guess, 0.0)[0].unsqueeze(0), guess.new_ones(1)
        result = project(
            minimize, atoms, weights, self.smoothing, self.tol, self.linear.epsilon, self.max_steps
        )
        self.memory.mixes[name] = (result.atoms, result.weights)
        if not result.converged:
            warnings.warn(
                f"the search for the proximal point {name} stopped short of tol={self.tol:g}, so "
                "the loss and its gradient are less accurate; raise the loss's max_steps or tol, "
                "or lower its smoothing",
                ProjectionWarning,
                stacklevel=2,
            )
        return result

    def _atom(self, policy: Tensor) -> Tensor:
        linear, mean_dot, shifted = self.linear, self.linear.batch.mean_dot, policy - self.origin
        pulled = linear.pull_back(shifted)
        # λ·a is the same number as ⟨ĉ(λ), w⟩, but rounded as the rest of the atom is.
        predicted = pulled.dot(linear.point) if self.is_linear else mean_dot(linear.costs, shifted)
        return torch.cat([pulled, torch.stack([predicted, mean_dot(self.true, policy)])])
