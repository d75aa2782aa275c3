"""A predictor as a linear map of its parameters, which is never built as a matrix."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.func import functional_call
from torch.nn.parallel import DistributedDataParallel

from cilo_torch._modules import trained_parameters
from cilo_torch.losses._batch import Batch
from cilo_torch.losses._exactness import plain_kernels
from cilo_torch.oracles import Problem

_MOST_KEPT_NUMBERS = 1_000_000
_HALF_PRECISIONS = {torch.float16, torch.bfloat16}


class LinearizationError(RuntimeError):
    """A `ProximalLoss` cannot approximate the predictor by a linear map of its parameters.

    The message names the cause, such as complex parameters or an operation that cannot be
    differentiated as needed. A loss on predicted costs, such as `CILOLoss`, has no such limits.
    """


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).double()


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = vector.split([tensor.numel() for tensor in like])
    return [
        piece.view_as(tensor).to(tensor.dtype) for piece, tensor in zip(pieces, like, strict=True)
    ]


class Linearization:
    """Lifted costs ĉ(λ + δ) ≈ ĉ(λ) + Φδ, with λ the predictor's trained parameters.

    Φᵀ is the backward pass, and Φ the backward pass of that. Where an operation has no second
    derivative, Φ is a central difference instead. Dropout has one mask throughout. Use it under
    `exact_autograd`.

    Attributes:
        point: λ, flat.
        costs: ĉ(λ), as rows.
        true: The lifted true costs, as rows.
        solves: The solver for these rows' predicted costs, at any δ.
        batch: These rows, and other processes' if the loss is `spread` over them.
    """

    def __init__(
        self, problem: Problem, predictor: nn.Module, features: Tensor, true: Tensor, spread: bool
    ) -> None:
        # Means over the batch already span the processes, so DDP has nothing to add.
        predictor = (
            predictor.module if isinstance(predictor, DistributedDataParallel) else predictor
        )
        self.problem, self.predictor, self._dim = problem, predictor, problem.oracle.dim
        if not isinstance(features, Tensor):
            raise TypeError(f"features must be a tensor, got {type(features).__name__}")
        self.features = features.clone() if features.is_inference() else features.detach()
        self._random_state = _random_state(self.features.device)
        with plain_kernels(predictor):
            self._output = predictor(self.features)
        # A lazy module has its parameters only after a forward pass.
        self.parameters = list(trained_parameters(predictor).values())
        if any(parameter.is_complex() for parameter in self.parameters):
            raise LinearizationError(
                "s-CILO needs real parameters, and this predictor's are complex"
            )
        if half := {each.dtype for each in (self._output, *self.parameters)} & _HALF_PRECISIONS:
            raise ValueError(
                f"the predictor computes in {half.pop()}, which is too coarse for the proximal "
                "points of s-CILO and log-CILO; use predictor.float(), or a loss on predicted "
                "costs, such as CILOLoss"
            )
        self.point = flatten(self.parameters)
        lifted, true = problem.lift_pair(self._output.detach(), true)
        if not lifted.numel():
            raise ValueError("the batch is empty, and s-CILO and log-CILO need at least one row")
        self.costs = lifted.reshape(-1, lifted.shape[-1]).double()
        self.true = true.reshape(self.costs.shape)
        self.batch = Batch(len(self.costs), self.costs.device, spread)
        self.solves = problem.repeated(len(self.costs))
        self.epsilon = torch.finfo(self._output.dtype).eps
        self._dummy = torch.zeros_like(self._output, requires_grad=True)
        self._pulled: Tensor | None = None  # Φᵀ of the dummy, while Φ is its backward pass.
        self._choose_route()

    def costs_after(self, move: Tensor) -> Tensor:
        """ĉ(λ) + Φδ."""
        return self.change(move).add_(self.costs)

    def change(self, move: Tensor) -> Tensor:
        """Φδ."""
        change = self.problem.masked(self._output_change(self.problem.sign * move))
        return change if self.problem.width == self._dim else nn.functional.pad(change, (0, 1))

    def pull_back(self, policy: Tensor) -> Tensor:
        """The mean of Φᵢᵀwᵢ."""
        rows = self.problem.masked(policy[:, : self._dim])
        rows = rows.to(self._output.dtype).reshape(self._output.shape)
        return self.batch.total(flatten(self._backward(rows))).mul_(
            self.problem.sign / self.batch.rows
        )

    def is_linear(self) -> bool:
        """Whether ĉ(θ) = Φθ, judged at zero and at a random θ."""
        norm = self.batch.norm
        if self.problem.width > self._dim or norm(self._counted(0 * self.point)):
            return False
        trial = fixed_noise(self.point)
        expected = self.change(trial)
        rounding = self.epsilon if self._pulled is not None else self.epsilon ** (2 / 3)
        return norm(self._counted(trial) - expected) <= 100 * rounding * norm(expected)

    def error(self, move: Tensor) -> float:
        """How far the true predictions at λ + δ are from the linearised ones, relative to them."""
        expected = self.costs_after(move)[:, : self._dim]
        difference = self.batch.norm(self._counted(self.point + move) - expected)
        return difference / (self.batch.norm(expected) or 1.0)

    def _counted(self, point: Tensor) -> Tensor:
        return self.problem.masked(self._predict(point))

    def _choose_route(self) -> None:
        with suppress(RuntimeError):
            pulled = self._backward(self._dummy, create_graph=True)
            self._pulled = torch.cat([gradient.reshape(-1) for gradient in pulled])
            # torch's own operations raise an error if they have no second derivative. A custom
            # Function may instead leave its part out.
            if not _has_custom_function(self._output) or self._is_transpose(self.epsilon**0.5):
                return
        self._use_differences()

    def _use_differences(self) -> None:
        self._pulled = None
        if not self._is_transpose(0.1):
            raise LinearizationError(
                "s-CILO cannot linearise this predictor: it has no second derivative, and its "
                "gradient does not match how its output changes; use a loss on predicted costs, "
                "such as CILOLoss"
            )

    def _is_transpose(self, tolerance: float) -> bool:
        """Whether ⟨Φδ, w⟩ = ⟨δ, Φᵀw⟩, for a random w and a δ in which every parameter counts."""
        noise = fixed_noise(self._output.detach())
        pulled = flatten(self._backward(noise))
        found = self._output_change(pulled.sign()).flatten().dot(noise.flatten().double())
        return bool((found - pulled.abs().sum()).abs() <= tolerance * pulled.abs().sum())

    def _output_change(self, move: Tensor) -> Tensor:
        if self._pulled is not None:
            try:
                (change,) = torch.autograd.grad(
                    self._pulled, self._dummy, move.to(self._pulled.dtype), retain_graph=True
                )
                return change.reshape(len(self.costs), -1).to(torch.float64, copy=True)
            except RuntimeError:
                self._use_differences()
        # This length balances the difference's rounding against the predictor's curvature.
        length = self.epsilon ** (1 / 3) * (self.point.square().mean().sqrt().item() or 1.0)
        step = length / (move.abs().max().item() or 1.0)
        ahead, behind = (self._predict(self.point + side * move) for side in (step, -step))
        return (ahead - behind) * (self.problem.sign / (2 * step))

    def _backward(self, rows: Tensor, create_graph: bool = False) -> list[Tensor]:
        with _naming_the_cause():
            gradients = torch.autograd.grad(
                self._output,
                self.parameters,
                rows,
                retain_graph=True,
                create_graph=create_graph,
                materialize_grads=True,
            )
        return [gradient.to_dense() if gradient.is_sparse else gradient for gradient in gradients]

    @torch.no_grad()
    def _predict(self, point: Tensor) -> Tensor:
        values: dict[Tensor, Tensor] = dict(
            zip(self.parameters, unflatten(point, self.parameters), strict=True)
        )
        # Copies keep a trial from changing running statistics.
        values |= {buffer: buffer.clone() for buffer in self.predictor.buffers()}
        # torch's own handling of tied weights does not restore a layer that is used twice.
        named = {
            name: values[tensor]
            for prefix, part in self.predictor.named_modules()
            for members in (part.named_parameters, part.named_buffers)
            for name, tensor in members(prefix, recurse=False, remove_duplicate=False)
            if tensor in values
        }
        with (
            _naming_the_cause(),
            plain_kernels(self.predictor),
            _replaying(self._random_state, self.features.device),
        ):
            output = functional_call(self.predictor, named, (self.features,), tie_weights=False)
        return self.problem.sign * output.reshape(len(self.costs), -1).double()


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise LinearizationError(f"s-CILO cannot linearise this predictor: {cause}") from error


def _has_custom_function(output: Tensor) -> bool:
    waiting, seen = [output.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, BackwardCFunction):
            return True
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return False


def _random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


@contextmanager
def _replaying(state: Tensor, device: torch.device) -> Iterator[None]:
    """Draw the numbers that followed `state` again, and leave the generator where it is now."""
    restore: Callable[[Tensor], None] = torch.set_rng_state
    if device.type == "cuda":
        restore = partial(torch.cuda.set_rng_state, device=device)
    present = _random_state(device)
    restore(state)
    try:
        yield
    finally:
        restore(present)


def fixed_noise(like: Tensor) -> Tensor:
    """The same generic numbers each time, to be read only. The global generator is left alone."""
    draw = _kept_noise if like.numel() <= _MOST_KEPT_NUMBERS else _noise
    return draw(like.shape, like.dtype, like.device)


def _noise(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    random = torch.Generator(device).manual_seed(0)
    return torch.empty(shape, dtype=dtype, device=device).uniform_(-1, 1, generator=random)


_kept_noise = lru_cache(4)(_noise)
