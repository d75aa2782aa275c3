"""What s-CILO and log-CILO share: finding and using the two proximal points."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from cilo_torch._autograd import eager
from cilo_torch._checks import checked_together, positive_number, whole_number
from cilo_torch._modules import copy_of, trained_parameters
from cilo_torch.losses._base import Loss
from cilo_torch.losses._budget import Budget, Target
from cilo_torch.losses._descent import (
    ProximalStep,
    Solved,
    keeping_spread,
    linear_step,
    log_cilo,
    of_length,
)
from cilo_torch.losses._exactness import exact_autograd
from cilo_torch.losses._linearization import Linearization, flatten, unflatten
from cilo_torch.losses._prox import CollapseError, Memory, Prox, extremes
from cilo_torch.losses._ties import Ties, tying_part
from cilo_torch.oracles import GivenValues, Oracle

# Automatic smoothing makes θ this many times as large as the set that it is projected from. A
# network needs a shorter reach, over which its linearisation holds.
_LINEAR_RATIO, _NONLINEAR_RATIO = 3.0, 10.0
# Where feasible sets vary by row, a row's origin is its mean decision for this many true costs.
_REFERENCE_ROWS = 8


class ProximalLoss(Loss):
    """The base class of `SmoothedCILOLoss` and `LogCILOLoss`, which smooth CILO in the parameters.

    Use one of those two subclasses. `CILOLoss` measures the predicted cost that must be given up to
    reach a mean true cost of β. As a function of the predictor's parameters θ, it is a difference
    g¹(θ) − g²(θ). Here −g¹ is the lowest mean predicted cost of any decisions, and −g² is the
    lowest among those whose mean true cost is at most β. Both subclasses are built from the two
    *proximal points* of the parameters λ that the predictor holds:

        θʲ(λ) = the θ that minimises gʲ(θ) + ‖θ − λ‖² / 2μ,  for j = 1 and 2

    The optimiser moves λ, but the model to decide with is θ¹(λ). So begin with `start_from`, train
    the copy that it returns, and finish with `extract`.

    The proximal points are exact for a predictor that is affine in its parameters. Any other
    predictor is linearised at λ. Set β with exactly one of `beta` and `slack`, and leave the other
    as None. With minibatches use `slack`.

    These losses need accurate matrix products. They switch off autocast and TF32 while they run,
    and refuse a predictor in half precision. A network needs a second derivative, so they use plain
    attention and RNN kernels, and finite differences where there is still none.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        beta: β itself, which is a ceiling on the mean true cost, or a floor on the mean reward if
            the oracle maximises. A β that no decisions reach on a batch is an error.
        slack: Sets β, for each batch, to the mean cost of its best decisions plus this amount, in
            units of cost.
        smoothing: μ, the strength of the smoothing. A number gives the loss exactly as in the
            paper. "auto" chooses μ from the data in `start_from`, or else at the first call, and
            ignores any part of the parameters that changes no decision.
        tol: The accuracy of each proximal point θ, which is within `tol` × ‖θ − λ‖ of the exact
            one.
        max_steps: The most Frank-Wolfe steps to spend on one proximal point. Stopping there, short
            of `tol`, gives a `ProjectionWarning`.

    Attributes:
        diagnostics: For the latest call, `beta`, the Lagrange `multiplier` of its constraint,
            `smoothing` (μ), `theta_norm` (‖θ¹‖), `prox_distance` (‖θ² − θ¹‖), `projection_gap` (the
            larger duality gap of the two points), `residual` (the relative error of the linearised
            predictions at θ¹) and the number of `oracle_calls`.

    Examples:
        With no training in between, `extract` undoes `start_from`:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> model = torch.nn.Linear(1, 1, bias=False)
        >>> _ = torch.nn.init.constant_(model.weight, 2.0)
        >>> features, true = torch.ones(1, 1), torch.ones(1, 1)
        >>> loss = losses.SmoothedCILOLoss(oracles.Box(-1, 1), slack=0, smoothing=1)
        >>> to_train = loss.start_from(model, features, true)
        >>> to_train.weight.item(), loss.extract(to_train, features, true).weight.item()
        (3.0, 2.0)
    """

    def __init__(
        self,
        oracle: Oracle,
        beta: float | None = None,
        *,
        slack: float | None = None,
        smoothing: float | Literal["auto"] = "auto",
        tol: float = 1e-3,
        max_steps: int = 500,
    ) -> None:
        super().__init__(oracle)
        if (beta is None) == (slack is None):
            raise ValueError(
                "give exactly one of beta and slack to set the target β for the mean true cost; "
                "with minibatches, use slack"
            )
        if not 0 <= tol < 1:
            raise ValueError(f"tol must be at least 0 and below 1, got {tol}")
        if isinstance(smoothing, str) and smoothing != "auto":
            raise ValueError(f'smoothing must be "auto" or a positive number, got {smoothing!r}')
        self._target = Target(beta, slack)
        self.tol, self.max_steps = tol, whole_number("max_steps", max_steps)
        self._automatic = smoothing == "auto"
        self._smoothing = 0.0 if smoothing == "auto" else positive_number("smoothing", smoothing)
        self._origin = torch.zeros(oracle.bind().width, dtype=torch.float64)
        self._references: Tensor | None = None
        self._ties = Ties()
        self._memory = Memory()

    @eager
    def forward(
        self,
        predictor: nn.Module,
        features: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """Compute the loss, a scalar whose gradient flows to the predictor's parameters.

        Args:
            predictor: The model being trained, whose parameters are λ. Pass the module itself, and
                not its output.
            features: The predictor's input, `(rows, ...)`.
            true: The true costs, `(rows, dim)`.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.
        """
        solved = self._solve(predictor, features, true, true_decisions, given)
        value, gradient = self._value_and_gradient(solved)
        return KnownGradient.apply(value, gradient, *solved.prox.linear.parameters)

    def step(
        self,
        predictor: nn.Module,
        features: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        rate: float,
        size: Tensor | None = None,
        early: bool = False,
        given: GivenValues = None,
    ) -> ProximalStep:
        """Work out a training step that keeps the predictor from collapsing.

        Plain gradient descent can shrink a predictor until all decisions tie. Here a linear
        predictor instead steps at right angles to θ¹, and has the norm of θ¹ restored. Any other
        predictor steps so as to keep its *spread*, the distance of its predictions from such a tie.
        This method does not move the parameters: an optimiser takes the step.

        Args:
            predictor: The model being trained, whose parameters are λ.
            features: The predictor's input, `(rows, ...)`.
            true: The true costs, `(rows, dim)`.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            rate: The length of the step, as a share of `size`.
            size: The `size` that the first step of this training run returned. None uses the
                present norm of θ¹ for a linear predictor, and of λ for any other.
            early: Whether a linear predictor follows the gradient of `LogCILOLoss`, which helps in
                the first steps of `SmoothedCILOLoss`.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            A `ProximalStep`. Call `backward` on its `loss`, and then step with plain SGD at a
                learning rate of 1.

        Raises:
            CollapseError: If a linear predictor has already collapsed.
        """
        solved = self._solve(predictor, features, true, true_decisions, given)
        linear = solved.prox.linear
        if solved.prox.is_linear:
            solved.prox.refuse_collapse(solved.first)
            point = linear.point - self._tying_part(linear)
            first = point + solved.first.move
            size = first.norm() if size is None else size
            value, gradient = self._linear_descent(solved, point, early)
            step = linear_step(first, gradient, size, rate)
        else:
            size = linear.point.norm() if size is None else size
            value, step = solved.value, -size * of_length(keeping_spread(solved), rate)

        def predicted() -> Tensor:
            costs = linear.costs_after(solved.first.move)[:, : self.oracle.dim]
            return linear.problem.sign * costs.reshape(true.shape)

        return ProximalStep(KnownGradient.apply(value, -step, *linear.parameters), size, predicted)

    def proximal_points(
        self, predictor: nn.Module, features: Tensor, true: Tensor, *, given: GivenValues = None
    ) -> tuple[Tensor, Tensor]:
        """Find the two proximal points of a predictor's parameters.

        Args:
            predictor: The model whose parameters are λ. It is not changed.
            features: The predictor's input, `(rows, ...)`.
            true: The true costs, `(rows, dim)`.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            θ¹ and θ², each as a flat vector in the order of `torch.nn.utils.parameters_to_vector`.
        """
        with exact_autograd(true.device):
            solved = self._solve(copy_of(predictor), features, true, None, given)
        first, second = (
            nn.utils.parameters_to_vector(_moved(predictor, projection.move).parameters()).detach()
            for projection in (solved.first, solved.second)
        )
        return first, second

    def start_from(
        self, predictor: nn.Module, features: Tensor, true: Tensor, *, given: GivenValues = None
    ) -> nn.Module:
        """Turn an already trained predictor into the starting point for training with this loss.

        Args:
            predictor: A trained model, for example from least squares or SPO+. It is not changed.
            features: The predictor's input, `(rows, ...)`.
            true: The true costs, `(rows, dim)`.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            A copy to train. Its parameters are the λ whose θ¹(λ) equals the parameters of
                `predictor`.

        Raises:
            CollapseError: If all decisions tie under the predictor's costs.
        """
        with exact_autograd(true.device):
            linear = self._look_at(predictor, features, true, given)
            self._check_predictor(linear.is_linear())
            _require_decisive(linear)
            if self._automatic:
                self._calibrate(linear)
            chosen = linear.problem.minimize(linear.costs) - self._origin_of(linear)
            return _moved(predictor, -self._smoothing * linear.pull_back(chosen))

    def extract(
        self, predictor: nn.Module, features: Tensor, true: Tensor, *, given: GivenValues = None
    ) -> nn.Module:
        """Turn the predictor that was trained with this loss into the model to decide with.

        Args:
            predictor: The model that was trained, whose parameters are λ. It is not changed.
            features: The features of the whole training set, `(rows, ...)`.
            true: The true costs of those rows, `(rows, dim)`.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            A copy whose parameters are θ¹(λ).

        Raises:
            CollapseError: If all decisions would tie under that copy's costs.
        """
        with exact_autograd(true.device):
            prox = self._prox(self._look_at(predictor, features, true, given), None)
            first = prox.first()
            prox.refuse_collapse(first)
            return _moved(predictor, first.move)

    def get_extra_state(self) -> dict[str, Any]:
        """Give `state_dict` what is needed to resume training.

        That is μ and the reference point that decisions are measured from, without which λ cannot
        be turned into θ¹. It also holds the solver's warm start, so that a resumed run is exact.
        """
        state = {"smoothing": self._smoothing, "origin": self._origin, **vars(self._memory)}
        return state if self._references is None else state | {"references": self._references}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """Restore what `get_extra_state` returned. `load_state_dict` calls this."""
        self._smoothing, self._origin = state["smoothing"], state["origin"]
        self._references = state.get("references")
        self._memory = Memory(state["signature"], state["mixes"], state["multiplier"])

    def _value_and_gradient(self, solved: Solved) -> tuple[float, Tensor]:
        raise NotImplementedError

    def _linear_descent(self, solved: Solved, point: Tensor, early: bool) -> tuple[float, Tensor]:
        return log_cilo(solved, point)

    def _check_predictor(self, is_linear: bool) -> None:
        """Refuse a predictor that the loss is not defined for."""

    def _look_at(
        self, predictor: nn.Module, features: Tensor, true: Tensor, given: GivenValues
    ) -> Linearization:
        """Linearise a copy, since a forward pass moves a network's running statistics."""
        problem = self.oracle.bind(given, true).for_training()
        return Linearization(problem, copy_of(predictor), features, true, self.distributed)

    def _solve(
        self,
        predictor: nn.Module,
        features: Tensor,
        true: Tensor,
        decisions: Tensor | None,
        given: GivenValues,
    ) -> Solved:
        if not isinstance(predictor, nn.Module):
            raise TypeError(
                f"{type(self).__name__} takes the model itself and not its predictions; call it as "
                "loss(predictor, features, true)"
            )
        with exact_autograd(true.device):
            problem = self.oracle.bind(given, true).for_training()
            rows = None if decisions is None else decisions.reshape(-1, decisions.shape[-1])
            with checked_together():
                linear = Linearization(problem, predictor, features, true, self.distributed)
                knowing = problem.with_best(linear.true, rows)
            exact = linear.true.double(), knowing.best(linear.true).double()
            precision = torch.finfo(linear.true.dtype).eps
            budget = Budget(linear.solves, linear.batch, *exact, self._target, precision)
            prox = self._prox(linear, budget)
            first = prox.first()
            second = prox.second(first)
            self._memory = prox.memory
            self.diagnostics.update(
                beta=problem.sign * budget.beta,
                multiplier=0.0 if second is first else prox.memory.multiplier,
                smoothing=self._smoothing,
                theta_norm=(linear.point + first.move).norm().item(),
                prox_distance=(second.move - first.move).norm().item(),
                projection_gap=max(first.gap, second.gap),
                residual=0.0 if prox.is_linear else linear.error(first.move),
                oracle_calls=prox.oracle_calls + (decisions is None),
            )
        return Solved(prox, first, second)

    def _prox(self, linear: Linearization, budget: Budget | None) -> Prox:
        if not self._smoothing:
            self._check_predictor(linear.is_linear())
            self._calibrate(linear)
        origin = self._origin_of(linear)
        prox = Prox(linear, budget, self._smoothing, origin, self._memory, self.tol, self.max_steps)
        self._check_predictor(prox.is_linear)
        return prox

    def _calibrate(self, linear: Linearization) -> None:
        size, gradient = _require_decisive(linear)
        if linear.is_linear():
            useful = linear.point - self._tying_part(linear)
            self._smoothing = useful.dot(useful).item() / (_LINEAR_RATIO * size)
        else:
            self._smoothing = size / (_NONLINEAR_RATIO * gradient.dot(gradient).item())
        # Measured from a point of the feasible set W, every policy and step lies in span(W − W).
        self._origin = linear.batch.mean(linear.problem.minimize(linear.true).double())
        if linear.problem.varies:
            true = linear.batch.gathered(linear.true.double())
            self._references = true[torch.linspace(0, len(true) - 1, _REFERENCE_ROWS).long()]

    def _origin_of(self, linear: Linearization) -> Tensor:
        """The point that decisions are measured from: shared, or one in each row's own set."""
        if self._references is None or not linear.problem.varies:
            return self._origin.to(linear.point.device)
        costs = self._references.to(linear.costs).unsqueeze(1).expand(-1, *linear.costs.shape)
        return linear.problem.minimize(costs).mean(0)

    def _tying_part(self, linear: Linearization) -> Tensor:
        self._ties.look_at(linear)
        with exact_autograd(linear.point.device):
            return tying_part(linear, self._ties)


class KnownGradient(torch.autograd.Function):
    """A value whose gradient in the parameters was found along with it."""

    @staticmethod
    def forward(value: float, gradient: Tensor, *parameters: Tensor) -> Tensor:
        return gradient.new_tensor(
            value, dtype=torch.promote_types(parameters[0].dtype, torch.float32)
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.gradients = unflatten(inputs[1], list(inputs[2:]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(scale * gradient for gradient in ctx.gradients)


def _require_decisive(linear: Linearization) -> tuple[float, Tensor]:
    size, gradient = extremes(linear, linear.costs)
    if not size or not gradient.any():
        raise CollapseError(
            "all decisions tie under the predictor's costs, as they do when it predicts zeros, so "
            "training cannot start from it; train it by least squares or SPO+ first"
        )
    return size, gradient


@torch.no_grad()
def _moved(predictor: nn.Module, move: Tensor) -> nn.Module:
    moved = copy_of(predictor)
    parameters = list(trained_parameters(moved).values())
    for parameter, value in zip(
        parameters, unflatten(flatten(parameters) + move, parameters), strict=True
    ):
        parameter.copy_(value)
    return moved
