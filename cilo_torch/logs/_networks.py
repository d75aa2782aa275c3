"""Small networks, and fitting one with early stopping."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from cilo_torch._modules import copy_of, evaluating, frozen_parts, in_training, weight_dtype

_HIDDEN, _RATE, _AVERAGING = 64, 1e-2, 0.05
_FEWEST_STEPS, _MOST_STEPS, _EPOCHS = 1000, 4000, 30
_CHECK_EVERY, _PATIENCE, _HELD_OUT, _MOST_HELD_OUT = 25, 8, 0.15, 4000


class Standardized(nn.Module):
    """Features with zero mean and unit size, within the range that was seen, in float64.

    Each item's features stay apart if the instance has a row for each of its `dim` items.
    """

    def __init__(self, features: Tensor, dim: int | None) -> None:
        super().__init__()
        self.is_by_item = features.ndim == 3 and features.shape[1] == dim
        columns = self._shaped(features).flatten(0, -2)
        deviation, self.mean = torch.std_mean(columns, 0, correction=0)
        self.lowest, self.highest = columns.aminmax(dim=0)
        self.deviation = deviation.where(self.highest > self.lowest, torch.inf)
        self.is_flag = ((columns == self.lowest) | (columns == self.highest)).all(0)

    def forward(self, features: Tensor) -> Tensor:
        return (
            self._shaped(features).clamp(self.lowest, self.highest) - self.mean
        ) / self.deviation

    def _shaped(self, features: Tensor) -> Tensor:
        return (features if self.is_by_item else features.flatten(1)).cpu().double()


class Network(nn.Module):
    """A linear map plus two hidden layers, which starts at zero. Items share its weights."""

    def __init__(self, inputs: Standardized, outputs: int) -> None:
        super().__init__()
        width, last = len(inputs.mean), 1 if inputs.is_by_item else outputs
        self.first = nn.Linear(width, _HIDDEN)
        self.rest = nn.Sequential(
            nn.GELU(), nn.Linear(_HIDDEN, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, last)
        )
        self.skip = nn.Linear(width, last)
        self.items = nn.Parameter(torch.zeros(outputs if inputs.is_by_item else 1, _HIDDEN))
        for weights in (*self.rest[-1].parameters(), *self.skip.parameters()):
            nn.init.zeros_(weights)

    def forward(self, features: Tensor) -> Tensor:
        return (self.rest(self.first(features) + self.items) + self.skip(features)).flatten(1)


def fitted(
    build: Callable[[], nn.Module],
    losses: Callable[[nn.Module, Tensor], Tensor],
    rows: Tensor,
    seed: int,
) -> nn.Module:
    """A new network, trained on the `losses` of some of the rows until the others stop gaining."""
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        network = build()
        in_training(network, frozen_parts(network))
        rows = rows[torch.randperm(len(rows))]
        count = min(max(round(_HELD_OUT * len(rows)), 1), _MOST_HELD_OUT)
        held_out, rows = rows[:count], rows[count:] if len(rows) > count else rows
        size = 128 if len(rows) < 10_000 else 512
        steps = min(max(_EPOCHS * len(rows) // size, _FEWEST_STEPS), _MOST_STEPS)
        weights = [each for each in network.parameters() if each.requires_grad]
        optimizer = torch.optim.AdamW(weights, _RATE, weight_decay=0.05, fused=True)
        mean = copy_of(network)
        best, lowest, since = mean.state_dict(), torch.inf, 0
        for step in range(steps + 1):
            if step % _CHECK_EVERY == 0:
                with torch.no_grad(), evaluating(mean):
                    loss, since = losses(mean, held_out).mean().item(), since + 1
                if loss < lowest:
                    best, lowest, since = copy.deepcopy(mean.state_dict()), loss, 0
                elif since == _PATIENCE:
                    break
            optimizer.zero_grad()
            losses(network, rows[torch.randint(len(rows), (size,))]).mean().backward()
            nn.utils.clip_grad_norm_(weights, 5.0)
            optimizer.step()
            with torch.no_grad():
                torch._foreach_lerp_([*mean.parameters()], [*network.parameters()], _AVERAGING)
                for own, latest in zip(mean.buffers(), network.buffers(), strict=True):
                    own.copy_(latest)
        mean.load_state_dict(best)
    return mean.eval().requires_grad_(False)


def outputs_of(network: nn.Module, inputs: Tensor) -> Tensor:
    """In float64, whatever the network's own precision."""
    dtype = weight_dtype(network)
    return network(inputs.to(dtype) if inputs.is_floating_point() else inputs).double()


def split_into(folds: int, rows: int, seed: int) -> Tensor:
    """Each row's fold."""
    return torch.randperm(rows, generator=torch.Generator().manual_seed(seed)) % folds


def is_clearly_above_zero(differences: Tensor, errors: float) -> bool:
    """Whether their mean is above zero by this many standard errors."""
    error = differences.std(correction=0) / len(differences) ** 0.5
    return not differences.mean() <= errors * error
