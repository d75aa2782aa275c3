"""What all losses share."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Literal, TypeVar, get_args

import torch
from torch import Tensor, nn

from cilo_torch._autograd import eager, is_compiling
from cilo_torch._checks import checked_together, one_of, require_oracle
from cilo_torch.losses._batch import Batch, processes
from cilo_torch.oracles import GivenValues, Oracle, Plan, Pool, Problem

Reduction = Literal["mean", "sum", "none"]
Method = TypeVar("Method", bound=Callable[..., Tensor])


class Loss(nn.Module):
    """The base class of all losses: an `nn.Module` that holds an oracle.

    Subclass it and write `forward` for a loss that couples the rows of a batch. If each row has a
    loss of its own, subclass `RowLoss`, which also checks the inputs.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.

    Attributes:
        oracle: That oracle.
        diagnostics: Numbers that describe the latest call, by name, for logging. Those that would
            need a read from an accelerator may be 0-d tensors.
        checks_inputs: Whether a call on an accelerator waits for it, to check that the inputs are
            finite and name any bad row. Set it to False if you have checked the data beforehand.
            SPO+, CILO, MSE and MAE then read nothing to the host, as long as the oracle does not,
            and a NaN prediction gives a NaN loss. Inputs on the CPU are checked either way.
        distributed: Whether, under `torch.distributed`, a call covers the rows of every process.
            All the processes must then make the call, and DDP's mean of their gradients is the
            gradient for the whole batch.
        cost_power: The loss has the units of cost raised to this power: 2 for a squared error, and
            0 for a loss with no units. Training uses it to make the loss independent of the scale
            of the costs.

    Examples:
        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> class WorstRow(losses.Loss):
        ...     def forward(self, predicted, true):
        ...         return ((predicted - true) * self.oracle(true)).sum(-1).abs().max()
        >>> WorstRow(oracles.Simplex(2))(torch.tensor([[4.0, 1.0]]), torch.tensor([[1.0, 2.0]]))
        tensor(3.)
    """

    checks_inputs = True
    _is_for_plans = False
    cost_power = 1
    distributed = True

    def __init__(self, oracle: Oracle) -> None:
        super().__init__()
        self.oracle = require_oracle(oracle, Oracle)
        is_built_in = type(self) is not Loss and type(self).__module__.startswith(__package__)
        if is_built_in and isinstance(oracle, Plan) != self._is_for_plans:
            takes = "a Plan, such as a Newsvendor" if self._is_for_plans else "costs, and no Plan"
            raise TypeError(
                f"{type(self).__name__} is a loss for {takes}. The losses for a plan are "
                "PinballLoss, RealisedLoss and LinearisedLoss"
            )
        self.diagnostics: dict[str, Any] = {}

    def _can_compile(self, given: GivenValues) -> bool:
        """Whether a call can stay in the graph. Binding rows, or counting others' rows, cannot."""
        is_bound = given is None or (isinstance(given, Problem) and given.oracle is self.oracle)
        if not is_bound or isinstance(self.oracle, Pool) or processes(self.distributed) > 1:
            return False
        return is_compiling() and self.oracle.bind(given).can_compile

    def _lifted(
        self, predicted: Tensor, true: Tensor, true_decisions: Tensor | None, given: GivenValues
    ) -> tuple[Problem, Tensor, Tensor]:
        problem = self.oracle.bind(
            given, true if isinstance(self.oracle, Plan) else predicted
        ).for_training()
        with nullcontext() if is_compiling() else checked_together(self.checks_inputs):
            predicted, true = problem.lift_pair(predicted, true)
            return problem.with_best(true, true_decisions), predicted, true


class RowLoss(Loss):
    """The base class of losses that have a value for each row, or instance, of a batch.

    A subclass writes `row_losses`. This class checks the inputs, handles rewards and per-row
    problem data, and combines the rows' losses.

    Args:
        oracle: The optimisation problem, which maps costs to the best decisions.
        reduction: Whether to return the "mean" of the rows' losses, their "sum", or with "none" the
            loss of each row.

    Examples:
        The predicted cost of the truly best decision, less that of the predicted best:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> class Gap(losses.RowLoss):
        ...     def row_losses(self, problem, predicted, true):
        ...         return (predicted * (problem.best(true) - problem.minimize(predicted))).sum(-1)
        >>> loss = Gap(oracles.Simplex(2), reduction="none")
        >>> loss(torch.tensor([[4.0, 1.0], [0.0, 5.0]]), torch.tensor([[1.0, 2.0], [1.0, 2.0]]))
        tensor([3., 0.])
    """

    def __init__(self, oracle: Oracle, reduction: Reduction = "mean") -> None:
        super().__init__(oracle)
        self.reduction = one_of("reduction", reduction, get_args(Reduction))

    def forward(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None = None,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """Compute the loss for a batch.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.
            true_decisions: `oracle(true)`, if you already have it, which can save a solve. With
                None it is solved for when needed.
            given: Problem data that changes from row to row, such as a capacity, as a dict from a
                name to a tensor. None uses the values that the oracle was built with.

        Returns:
            A scalar, or with `reduction="none"` the loss of each row, of shape `(...)`.
        """
        arguments = predicted, true, true_decisions, given
        if torch.compiler.is_dynamo_compiling() and self._can_compile(given):
            return self._reduced_losses(*arguments)
        return outside_graph(self._reduced_losses, *arguments)

    def _can_compile(self, given: GivenValues) -> bool:
        return hasattr(type(self).row_losses, "is_plain") and super()._can_compile(given)

    def _reduced_losses(
        self,
        predicted: Tensor,
        true: Tensor,
        true_decisions: Tensor | None,
        given: GivenValues,
        models: int | None = None,
    ) -> Tensor:
        """With `models`, there is a result for each of that many equal parts of the rows."""
        problem, predicted, true = self._lifted(predicted, true, true_decisions, given)
        losses = self.row_losses(problem, predicted, true)
        if losses.shape != true.shape[:-1]:
            raise ValueError(
                f"{type(self).__name__}.row_losses must return one loss for each row, of shape "
                f"{tuple(true.shape[:-1])}, but it returned shape {tuple(losses.shape)}"
            )
        if self.reduction == "none":
            return losses
        return self._reduce(losses.flatten() if models is None else losses.reshape(models, -1))

    def row_losses(self, problem: Problem, predicted: Tensor, true: Tensor) -> Tensor:
        """Compute the loss of each row. A subclass writes this method.

        The costs arrive checked and *lifted*, which makes every problem a plain minimisation.
        Rewards are negated, and unavailable items cost zero. If part of the objective is known and
        not predicted, the costs gain a last entry of 1 and the decisions gain the value of that
        part. So `(costs * decisions).sum(-1)` is always the whole objective.

        Args:
            problem: The oracle, bound to these rows' problem data. `problem.minimize(costs)` gives
                the best lifted decisions for any costs, and `problem.best(true)` those for the true
                costs.
            predicted: The lifted predicted costs, `(..., width)`, where `width` is `dim`, or
                `dim + 1` with a known part.
            true: The lifted true costs, of the same shape.

        Returns:
            The losses, of shape `(...)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define row_losses")

    def _reduce(self, losses: Tensor) -> Tensor:
        batch = Batch(losses.shape[-1], losses.device, self.distributed)
        if batch.processes == 1:
            return losses.mean(-1) if self.reduction == "mean" and batch.rows else losses.sum(-1)
        share = losses.sum(-1) / (max(batch.rows, 1) if self.reduction == "mean" else 1)
        return batch.with_gradient(batch.total(share), share)


def plain(row_losses: Method) -> Method:
    """Mark a `row_losses` that `torch.compile` can trace. An override does not inherit the mark."""
    row_losses.is_plain = True  # type: ignore[attr-defined]
    return row_losses


@eager
def outside_graph(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    return function(*arguments)


def non_negative(loss: Tensor) -> Tensor:
    """Remove, in place, a negative value left by rounding, and keep the gradient."""
    if is_compiling():  # A graph would turn that into a real ReLU, with no gradient at zero.
        return loss - loss.detach().clamp(max=0)
    loss.detach().relu_()
    return loss
