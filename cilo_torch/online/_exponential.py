"""Exponential weights: the rates, the sampling and the fixed share of Hedge and EXP3."""

import math
from typing import Any

import torch
from torch import Tensor

from cilo_torch._checks import whole_number
from cilo_torch.online._policy import Policy, Shape, Values, as_tensor, require
from cilo_torch.online._single import LARGEST_SCORE, SingleRun


class ExponentialWeights(Policy):
    """Plays softmax(ηₜ × cumulative reward). A subclass says how rewards are estimated."""

    _rate: Tensor
    _single: SingleRun | None = None

    def __init__(
        self,
        n_actions: int,
        horizon: int | None = None,
        rate: Values | None = None,
        batch_shape: Shape = (),
        seed: int | None = None,
        *,
        share: float = 0.0,
        reward_range: tuple[float, float] = (0.0, 1.0),
    ) -> None:
        if horizon is not None and rate is not None:
            raise ValueError("give either a horizon or a rate, not both")
        self._anytime = horizon is None and rate is None
        if not 0 <= share < 1:
            raise ValueError(f"share must be at least 0 and below 1, got {share}")
        if share and self._anytime:
            raise ValueError("share needs a constant rate, so give a horizon or a rate as well")
        rates = None if rate is None else as_tensor(rate)
        if rates is not None and batch_shape == ():
            batch_shape = rates.shape
        super().__init__(n_actions, batch_shape, seed, reward_range)
        self.horizon = None if horizon is None else whole_number("horizon", horizon)
        self.share = float(share)
        if rates is None:
            rates = torch.tensor(self._tuned_rate(self.horizon or 1), dtype=torch.float64)
        rates = rates.to(self.scores)
        require((rates > 0) & rates.isfinite(), rates, "rate must be a positive number")
        try:
            self.register_buffer("_rate", rates.expand(self.batch_shape).contiguous().clone())
        except RuntimeError:
            raise ValueError(
                f"rates of shape {tuple(rates.shape)} do not fit the batch_shape "
                f"{tuple(self.batch_shape)}"
            ) from None

    @property
    def rate(self) -> Tensor:
        """Each run's learning rate η for the coming round, for rewards scaled to `[0, 1]`."""
        return self._rate / math.sqrt(self.steps + 1) if self._anytime else self._rate

    def sample(self) -> tuple[Tensor, Tensor]:
        """Draw an action for each run.

        Returns:
            The index of the action, and the probability that it had, both of shape `batch_shape`.
        """
        if (run := self._single_run()) is not None:
            return run.sample(self._root())
        weights = self._weights()
        cumulative = weights.cumsum(0)
        # A threshold above zero never lands on an action with no weight.
        action = (cumulative < (1 - self._draw()) * cumulative[-1]).sum(0)
        return action, weights.gather(0, action[None])[0] / cumulative[-1]

    def __getstate__(self) -> dict[str, Any]:
        self._leave_single_run()
        return super().__getstate__()

    def _single_run(self) -> SingleRun | None:
        """The quick path, if this is one run on the CPU."""
        run, scores, rate = self._single, self._buffers["scores"], self._buffers["_rate"]
        if run is not None and run.scores is scores and run.rate is rate:
            return run
        self._leave_single_run()
        assert scores is not None
        assert rate is not None
        is_plain = scores.dtype in (torch.float32, torch.float64) and rate.dtype == scores.dtype
        if rate.numel() == 1 and is_plain and scores.is_cpu and scores.is_contiguous():
            self._single = SingleRun(scores, rate, self._generator)
        return self._single

    def _leave_single_run(self) -> None:
        if self._single is not None:
            self._single.return_draws()
            self._single = None

    def _took_single_step(self, scores: Tensor | None) -> bool:
        """Keep the new scores. None means bad feedback, which the general path then reports."""
        if scores is not None:  # `Module.__setattr__` would take a third of the round.
            self._buffers["scores"] = scores
            self.__dict__["steps"] += 1
        return scores is not None

    def _root(self) -> float:
        return math.sqrt(self.steps + 1) if self._anytime else 1.0

    def _save_to_state_dict(self, *arguments: Any) -> None:
        self._leave_single_run()
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        self._leave_single_run()
        super()._load_from_state_dict(*arguments)

    def _draw(self, *rounds: int) -> Tensor:
        self._leave_single_run()
        shape, dtype = (*rounds, *self.batch_shape), self.scores.dtype
        draws = torch.rand(shape, generator=self._generator, dtype=dtype, device="cpu")
        return draws.to(self.scores.device)

    def _weights(self) -> Tensor:
        return (self.scores * self.rate).exp_()

    def _advance(self, scores: Tensor) -> None:
        if self.share:
            weights = ((scores - scores.amax(0)) * self._rate).exp_()
            floor = self.share / (1 - self.share) * weights.mean(0)
            scores = (weights + floor).log_() / self._rate
        super()._advance(scores)
        self.scores.clamp_(min=-LARGEST_SCORE)

    # The theory: regret ≤ complexity / η + variance × Ση.

    @property
    def _variance(self) -> float:
        return 1.0

    def _complexity(self, rounds: int) -> float:
        return math.log(max(self.n_actions, 2)) - rounds * math.log1p(-self.share)

    def _tuned_rate(self, rounds: int) -> float:
        # With fixed share, the rate is that for a best action that switches share × rounds times.
        switches = self.share and rounds * self.share * math.log(self.n_actions / self.share)
        return math.sqrt((self._complexity(rounds) + switches) / (self._variance * rounds))

    def _bound(self, rounds: int, best_total: Tensor) -> Tensor:
        rate, root = self._rate.to(best_total), math.sqrt(rounds)
        last, total = (rate / root, 2 * root * rate) if self._anytime else (rate, rounds * rate)
        low, high = self.reward_range
        return (high - low) * self._unit_bound(rounds, last, total)

    def _unit_bound(self, rounds: int, last_rate: Tensor, total_rate: Tensor) -> Tensor:
        return self._complexity(rounds) / last_rate + self._variance * total_rate

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"anytime": self._anytime, "share": self.share}
