"""What every policy shares: its runs, its checks of feedback, and its stored state."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from cilo_torch._checks import seed_or_drawn, whole_number

FORMAT_VERSION = 1
_HEADER = ("format_version", "settings")
Values = Tensor | ArrayLike
Shape = int | Sequence[int]


def as_tensor(values: Values) -> Tensor:
    """Convert through NumPy, so that Python's floats stay float64."""
    return values.detach() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def require(allowed: Tensor, values: Tensor, rule: str) -> None:
    if not allowed.all():
        place = (~allowed).nonzero()[0].tolist()
        where = f" at {place}" if place else ""
        raise ValueError(f"{rule}, got {values[tuple(place)].item()}{where}")


def require_state(state: dict[str, Tensor], newest: int, settings: dict[str, Any]) -> None:
    """Refuse a stored state of a later format, or one with other settings."""
    if "format_version" not in state:
        raise ValueError("this state_dict was not saved from a cilo_torch policy")
    if (version := int(state["format_version"])) > newest:
        raise ValueError(
            f"the state has format version {version}, but this cilo_torch reads only versions up "
            f"to {newest}; upgrade cilo_torch"
        )
    _require_equal(json.loads(bytes(state["settings"].tolist())), json.loads(json.dumps(settings)))


def _require_equal(stored: dict[str, Any], own: dict[str, Any]) -> None:
    for name, value in own.items():
        if stored.get(name) != value:
            meaning = " (anytime means with neither a horizon nor a rate)" * (name == "anytime")
            raise ValueError(
                f"the state has {name}={stored.get(name)}, but here it is {value}{meaning}; load "
                "it into a policy that has the same settings as the one that saved it"
            )


class Policy(nn.Module):
    """The base class of the policies, which pick one of several actions in each round.

    One policy holds a whole batch of *runs*, which are independent learners with the same number of
    actions. Its `state_dict` holds the weights, the step count and the random generator, so a
    restored policy makes the same choices as one that was never interrupted. Use a subclass, such
    as `Hedge` or `EXP3`.

    Args:
        n_actions: The number of actions, or of experts.
        batch_shape: The shape of the batch of independent runs. `()` is a single run.
        seed: The seed of the policy's own random generator. None draws one from torch's global
            generator.
        reward_range: The lowest and the highest possible reward. A reward outside it is an error.

    Attributes:
        n_actions: The number of actions, or of experts.
        batch_shape: The shape of the batch of runs, as a `torch.Size`.
        reward_range: The lowest and the highest possible reward.
        steps: The number of updates so far.
        scores: Each action's running score, `(n_actions, *batch_shape)`, shifted so that the
            highest is 0. The weights are computed from it.

    Examples:
        Three runs, each with two actions:

        >>> from cilo_torch import online
        >>> policy = online.Hedge(2, batch_shape=3)
        >>> isinstance(policy, online.Policy), policy.probabilities.tolist()
        (True, [[0.5, 0.5], [0.5, 0.5], [0.5, 0.5]])
    """

    # Actions come first, since reducing over a short last dimension is slow. Updates replace the
    # tensor, so a state_dict is a snapshot.
    scores: Tensor

    def __init__(
        self,
        n_actions: int,
        batch_shape: Shape = (),
        seed: int | None = None,
        reward_range: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        super().__init__()
        self.n_actions = whole_number("the number of actions", n_actions)
        sizes = batch_shape if isinstance(batch_shape, Sequence) else (batch_shape,)
        self.batch_shape = torch.Size([whole_number("batch_shape", size) for size in sizes])
        if len(reward_range) != 2 or not -math.inf < reward_range[0] < reward_range[1] < math.inf:
            raise ValueError(f"reward_range must be a finite (low, high), got {reward_range}")
        self.reward_range = float(reward_range[0]), float(reward_range[1])
        self.steps = 0
        # On the host, so that a stored state makes the same draws on any device.
        self._generator = torch.Generator().manual_seed(seed_or_drawn(seed))
        self.register_buffer("scores", torch.zeros(self.n_actions, *self.batch_shape))

    @property
    def probabilities(self) -> Tensor:
        """Each action's share of the total weight in each run, `(*batch_shape, n_actions)`."""
        weights = self._weights()
        return (weights / weights.sum(0)).movedim(0, -1)

    def extra_repr(self) -> str:
        """Show the number of actions and the batch shape when the policy is printed."""
        return f"n_actions={self.n_actions}, batch_shape={tuple(self.batch_shape)}"

    # What a subclass provides.

    def _weights(self) -> Tensor:
        raise NotImplementedError

    def _play(self, rewards: Tensor) -> tuple[Tensor, Tensor]:
        """One round on checked rewards (*batch_shape, n_actions): the action and what it earned."""
        raise NotImplementedError

    def _bound(self, rounds: int, best_total: Tensor) -> Tensor:
        """The guarantee on mean regret after these rounds, or infinity where there is none."""
        return torch.full_like(best_total, math.inf)

    def _settings(self) -> dict[str, Any]:
        """What a stored state must agree on."""
        return {"policy": type(self).__name__, "reward_range": self.reward_range}

    # Feedback.

    def _shaped(self, name: str, values: Values, *last: int) -> Tensor:
        """Values on the policy's device, for each run or shared over leading dimensions."""
        try:
            values, full = as_tensor(values), (*self.batch_shape, *last)
        except TypeError:
            raise TypeError(f"{name} must hold numbers, got {values!r}") from None
        if values.ndim < len(last) or values.shape != full[len(full) - values.ndim :]:
            shared = f", or {last} for all runs alike" if self.batch_shape else ""
            raise ValueError(f"{name} must have shape {full}{shared}, got {tuple(values.shape)}")
        return values.to(self.scores.device)

    def _check_rewards(self, rewards: Tensor) -> None:
        low, high = self.reward_range
        least, most = rewards.aminmax()
        if not (least >= low and most <= high):
            rule = f"rewards must lie in the reward_range [{low:g}, {high:g}]"
            require((rewards >= low) & (rewards <= high), rewards, rule)

    def _unit(self, rewards: Tensor) -> Tensor:
        low, high = self.reward_range
        if (low, high) != (0, 1):
            rewards = ((rewards.double() - low) / (high - low)).clamp(0, 1)
        return rewards.to(self.scores.dtype)

    def _by_action(self, values: Tensor) -> Tensor:
        return values.expand(*self.batch_shape, -1).movedim(-1, 0)

    def _advance(self, scores: Tensor) -> None:
        self.scores = scores - scores.amax(0)
        self.steps += 1

    # Stored state. Every entry is a tensor, as in any other state_dict.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        settings = json.dumps(self._settings()).encode()
        destination[f"{prefix}format_version"] = torch.tensor(FORMAT_VERSION)
        destination[f"{prefix}settings"] = torch.tensor([*settings], dtype=torch.uint8)
        destination[f"{prefix}steps"] = torch.tensor(self.steps)
        destination[f"{prefix}generator"] = self._generator.get_state()

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        own = {name: state.pop(prefix + name) for name in _HEADER if prefix + name in state}
        sizes = [
            {"n_actions": len(scores), "batch_shape": tuple(scores.shape[1:])}
            for scores in (self.scores, state.get(f"{prefix}scores", self.scores))
        ]
        require_state(own, FORMAT_VERSION, self._settings())
        _require_equal(sizes[1], sizes[0])
        self.steps = int(state.pop(f"{prefix}steps"))
        self._generator.set_state(state.pop(f"{prefix}generator").cpu().clone())
        for name, buffer in list(self.named_buffers()):  # Keep the stored precision.
            setattr(self, name, torch.empty_like(buffer, dtype=state[prefix + name].dtype))
        super()._load_from_state_dict(state, prefix, *more)
