"""The losses of several models that are trained as one batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cilo_torch.losses._base import Loss, RowLoss, outside_graph
from cilo_torch.losses._cilo import CILOLoss, cilo_losses
from cilo_torch.losses._mse import MAELoss, MSELoss
from cilo_torch.losses._spo_plus import SPOPlusLoss
from cilo_torch.oracles import Pool, Problem


def together(
    losses: Sequence[Loss],
    predicted: Tensor,
    true: Tensor,
    true_decisions: Tensor | None = None,
    *,
    given: Problem | None = None,
) -> Tensor:
    """Compute the losses of K models that are trained as one batch, each on B rows of its own.

    Model k owns rows k·B up to (k + 1)·B. The result, and each loss's `diagnostics`, are those of
    calling each loss on its own rows.

    It is quicker than those calls if the losses share one oracle object, and are all
    `SPOPlusLoss`, all `MSELoss` or all `MAELoss` with the mean as their reduction, or all
    `CILOLoss` with the same `normalize`. The oracle then gets the rows of all models at once. Each
    CILO loss may have its own `beta`, `slack` or `fraction`.

    Args:
        losses: The K losses. Each must take predicted costs and return a scalar.
        predicted: The predicted costs, `(K × B, dim)`.
        true: The true costs, of the same shape.
        true_decisions: `oracle(true)`, if you already have it, which can save a solve.
        given: The problem data of all K × B rows, from `oracle.bind`, or None if there is none.

    Returns:
        The losses, `(K,)`. Call `backward` on their sum to give each model its own gradient.

    Examples:
        Of two models with one row each, only the first prefers the wrong option:

        >>> import torch
        >>> from cilo_torch import losses, oracles
        >>> oracle = oracles.Simplex(2)
        >>> predicted = torch.tensor([[2.0, 1.0], [1.0, 2.0]])
        >>> true = torch.tensor([[1.0, 2.0], [1.0, 2.0]])
        >>> losses.together([losses.SPOPlusLoss(oracle) for _ in range(2)], predicted, true)
        tensor([3., 0.])
    """
    _require_equal_parts(len(losses), predicted, true, true_decisions, given)
    arguments = predicted, true, true_decisions, given
    if not _are_alike(losses):
        return _one_by_one(losses, *arguments)
    if torch.compiler.is_dynamo_compiling() and losses[0]._can_compile(given):
        return _at_once(losses, *arguments)
    return outside_graph(_at_once, losses, *arguments)


def _require_equal_parts(
    models: int, predicted: Tensor, true: Tensor, decisions: Tensor | None, given: Problem | None
) -> None:
    if not models or predicted.ndim < 2 or predicted.shape[0] % models:
        raise ValueError(
            f"the predicted costs must have shape (K × B, dim) for K = {models} losses, with K at "
            f"least 1, but the shape is {tuple(predicted.shape)}"
        )
    if not (given is None or isinstance(given, Problem)):
        raise TypeError(f"given must be a Problem from oracle.bind, got {type(given).__name__}")
    for name, rows in (
        ("true costs", true.shape[:-1]),
        ("true decisions", None if decisions is None else decisions.shape[:-1]),
        ("values in given", None if given is None else given.shape),
    ):
        if rows is not None and tuple(rows) != (predicted.shape[0],):
            raise ValueError(
                f"the predicted costs have {predicted.shape[0]} rows, but the {name} have rows of "
                f"shape {tuple(rows)}"
            )


def _are_alike(losses: Sequence[Loss]) -> bool:
    """A subclass may do anything, and a pool's answers depend on the rows of each call."""
    first = losses[0]
    if type(first) is CILOLoss:
        own = "normalize"
    elif type(first) in (SPOPlusLoss, MSELoss, MAELoss) and first.reduction == "mean":
        own = "reduction"
    else:
        return False
    return not isinstance(first.oracle, Pool) and all(
        type(loss) is type(first)
        and loss.oracle is first.oracle
        and loss.checks_inputs == first.checks_inputs
        and loss.distributed == first.distributed
        and getattr(loss, own) == getattr(first, own)
        for loss in losses[1:]
    )


def _at_once(losses: Sequence[Any], *arguments: Any) -> Tensor:
    first = losses[0]
    if not isinstance(first, RowLoss):
        return cilo_losses(losses, *arguments)
    values = first._reduced_losses(*arguments, models=len(losses))  # type: ignore[misc]
    for loss in losses[1:]:
        loss.diagnostics = dict(first.diagnostics)
    return values


def _one_by_one(
    losses: Sequence[Loss],
    predicted: Tensor,
    true: Tensor,
    decisions: Tensor | None,
    given: Problem | None,
) -> Tensor:
    count, values = predicted.shape[0] // len(losses), []
    for model, loss in enumerate(losses):
        rows = slice(model * count, (model + 1) * count)
        # A user's loss need not take the arguments that it has no use for.
        known = () if decisions is None else (decisions[rows],)
        keywords = {"given": given[rows]} if given is not None and given.varies else {}
        value = loss(predicted[rows], true[rows], *known, **keywords)
        if value.ndim:
            raise ValueError(
                f"each loss must return a scalar, but loss {model}, a {type(loss).__name__}, "
                f"returned shape {tuple(value.shape)}"
            )
        values.append(value)
    return torch.stack(values)
