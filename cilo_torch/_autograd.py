"""Where solvers meet autograd, `torch.func` and `torch.compile`."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# In older versions of torch, only a non-strict export sets that flag.
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: torch.compiler._is_compiling_flag)
# Nor do they tell a strict export from compiling.
may_be_exporting = getattr(torch.compiler, "is_exporting", lambda: True)


def eager(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep `torch.compile` out of a function, since it cannot trace a solver."""
    hidden = torch._disable_dynamo(function)

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # Calling `hidden` imports the compiler, which takes seconds, so wait until it is in use.
        return (hidden if "torch._dynamo" in sys.modules else function)(*arguments, **keywords)

    return call


def is_recording() -> bool:
    """Whether `torch.jit.trace` or `torch.export` is turning this call into a graph."""
    return torch._C._is_tracing() or _is_exporting()


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this call, for a graph that stays in this process."""
    return torch.compiler.is_dynamo_compiling() and not may_be_exporting()


def untracked(function: Callable[..., Any], *tensors: Tensor) -> Any:
    """Call `function` on plain tensors, which a kernel can read, and track no gradient.

    Under `torch.func.vmap` the function receives one more leading dimension.
    """
    if is_recording():
        raise RuntimeError(
            "a loss, layer or metric cannot be traced or exported, since the graph would return "
            "the same decisions for every input. Call the oracle itself on the predicted costs"
        )
    # Only an autograd Function unwraps torch.func's tensors, but it costs as much as a small solve.
    if torch._C._are_functorch_transforms_active():
        return _Untracked.apply(function, *(tensor.detach() for tensor in tensors))
    return function(*[tensor.detach() for tensor in tensors])


class _Untracked(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[..., Any], *tensors: Tensor) -> Any:
        return function(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """The inputs are detached, so there is no backward pass to prepare."""

    @staticmethod
    def vmap(info: Any, dims: Any, function: Callable[..., Any], *tensors: Tensor) -> Any:
        stacked = [
            tensor.expand(info.batch_size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
            for tensor, dim in zip(tensors, dims[1:], strict=True)
        ]
        output = untracked(function, *stacked)
        return output, None if output is None else 0


class OptimalValue(torch.autograd.Function):
    """V(c) = c·w(c). By Danskin's theorem its gradient is w(c), so one solve yields both."""

    generate_vmap_rule = True

    @staticmethod
    def forward(costs: Tensor, decisions: Tensor) -> Tensor:
        return (costs * decisions).sum(-1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (decisions,) = ctx.saved_tensors
        return gradient.unsqueeze(-1) * decisions, None


class WithGradient(torch.autograd.Function):
    """A result whose backward pass is `rule(gradient, costs, *saved)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        result: Tensor, rule: Callable[..., Tensor], costs: Tensor, *saved: Tensor
    ) -> Tensor:
        return result.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.rule = inputs[1]
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    @eager
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        costs, *saved = ctx.saved_tensors
        # A gradient scaler needs NaN to spot an overflow: hide it from the solver, then restore it.
        poison = 0 * gradient.detach().sum(-1, keepdim=True)
        finite = gradient.nan_to_num(0.0, 0.0, 0.0)
        return None, None, ctx.rule(finite, costs, *saved) + poison, *[None] * len(saved)
