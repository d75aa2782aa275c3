"""A predictor as a linear map of its parameters, which is never built as a matrix."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.parallel import DistributedDataParallel

from cilo_torch.losses._batch import Batch
from cilo_torch.oracles import Oracle


@contextmanager
def exact_autograd(device: torch.device) -> Iterator[None]:
    """Autograd at full precision, even inside validation or autocast."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def trained_parameters(predictor: nn.Module) -> dict[str, nn.Parameter]:
    trained = {name: p for name, p in predictor.named_parameters() if p.requires_grad}
    if not trained:
        raise ValueError("the predictor has no parameters to train")
    return trained


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).double()


def unflatten(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    pieces = vector.split([tensor.numel() for tensor in like])
    return [
        piece.view_as(tensor).to(tensor.dtype) for piece, tensor in zip(pieces, like, strict=True)
    ]


class Linearization:
    """Lifted costs ĉ(λ + δ) ≈ ĉ(λ) + Φδ, with λ the predictor's trained parameters.

    Φᵀ is the backward pass, and Φ the backward pass of that. Both reuse one forward pass, so
    dropout has one mask throughout. Use it under `exact_autograd`.

    Attributes:
        point: λ, flat.
        costs: ĉ(λ), as rows.
        true: The lifted true costs, as rows.
        batch: These rows, and other processes' if the loss is `spread` over them.
    """

    def __init__(
        self, oracle: Oracle, predictor: nn.Module, features: Tensor, true: Tensor, spread: bool
    ) -> None:
        # Means over the batch already span the processes, so DDP has nothing to add.
        predictor = (
            predictor.module if isinstance(predictor, DistributedDataParallel) else predictor
        )
        self.oracle, self.predictor = oracle, predictor
        if not isinstance(features, Tensor):
            raise TypeError(f"features must be a tensor, got {type(features).__name__}")
        self.features = features.clone() if features.is_inference() else features.detach()
        self._trained = trained_parameters(predictor)
        self.parameters = list(self._trained.values())
        self.point = flatten(self.parameters)
        self._output = predictor(self.features)
        lifted, true = oracle._lift_pair(self._output.detach(), true)
        if not lifted.numel():
            raise ValueError("the prox needs at least one row")
        self.costs = lifted.reshape(-1, lifted.shape[-1]).double()
        self.true = true.reshape(self.costs.shape)
        self.batch = Batch(len(self.costs), self.costs.device, spread)
        self.epsilon = torch.finfo(self._output.dtype).eps
        self._dummy = torch.zeros_like(self._output, requires_grad=True)
        pulled = self._backward(self._dummy, create_graph=True)
        self._pulled = torch.cat([gradient.reshape(-1) for gradient in pulled])

    def costs_after(self, move: Tensor) -> Tensor:
        """ĉ(λ) + Φδ."""
        return self.change(move).add_(self.costs)

    def change(self, move: Tensor) -> Tensor:
        """Φδ."""
        move = (self.oracle._sign * move).to(self._pulled.dtype)
        (change,) = torch.autograd.grad(self._pulled, self._dummy, move, retain_graph=True)
        change = change.reshape(len(self.costs), -1).to(torch.float64, copy=True)
        return change if self.oracle._known_costs is None else nn.functional.pad(change, (0, 1))

    def pull_back(self, policy: Tensor) -> Tensor:
        """The mean of Φᵢᵀwᵢ."""
        rows = policy[:, : self.oracle.dim].to(self._output.dtype).reshape(self._output.shape)
        return self.batch.total(flatten(self._backward(rows))).mul_(
            self.oracle._sign / self.batch.rows
        )

    def is_linear(self) -> bool:
        """Whether ĉ(θ) = Φθ, judged at zero and at a random θ."""
        norm = self.batch.norm
        if self.oracle._known_costs is not None or norm(self._predict(0 * self.point)):
            return False
        trial = fixed_noise(self.point)
        expected = self.change(trial)
        return norm(self._predict(trial) - expected) <= 100 * self.epsilon * norm(expected)

    def error(self, move: Tensor) -> float:
        """How far the true predictions at λ + δ are from the linearised ones, relative to them."""
        expected = self.costs_after(move)[:, : self.oracle.dim]
        difference = self.batch.norm(self._predict(self.point + move) - expected)
        return difference / (self.batch.norm(expected) or 1.0)

    def _backward(self, rows: Tensor, create_graph: bool = False) -> tuple[Tensor, ...]:
        return torch.autograd.grad(
            self._output,
            self.parameters,
            rows,
            retain_graph=True,
            create_graph=create_graph,
            materialize_grads=True,
        )

    @torch.no_grad()
    def _predict(self, point: Tensor) -> Tensor:
        values = dict(zip(self._trained, unflatten(point, self.parameters), strict=True))
        # Copies keep a trial from changing running statistics.
        buffers = {name: buffer.clone() for name, buffer in self.predictor.named_buffers()}
        output = functional_call(self.predictor, (values, buffers), (self.features,))
        return self.oracle._sign * output.reshape(len(self.costs), -1).double()


def fixed_noise(like: Tensor) -> Tensor:
    """The same generic numbers each time, with the global generator left alone."""
    random = torch.Generator(like.device).manual_seed(0)
    return torch.empty_like(like).uniform_(-1, 1, generator=random)
