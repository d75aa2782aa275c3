"""Sharing a search's time, and ending a fit when its share is spent."""

import math
import time
from numbers import Real
from typing import Any

from lightning import Callback, Trainer


def deadline_after(time_limit: float | None) -> float:
    """On the clock of `time.monotonic`."""
    if time_limit is None:
        return math.inf
    if isinstance(time_limit, bool) or not isinstance(time_limit, Real) or not time_limit > 0:
        raise ValueError(f"time_limit must be a positive number of seconds, got {time_limit!r}")
    return time.monotonic() + time_limit


def share_of(deadline: float, parts: float) -> float:
    """When the next of this many equal parts must end. Time that a part leaves goes to the rest."""
    now = time.monotonic()
    return now + (deadline - now) / max(parts, 1)


def seconds_to(deadline: float) -> float:
    return max(deadline - time.monotonic(), 1e-9)


def has_passed(deadline: float) -> bool:
    return time.monotonic() >= deadline


class EndBy(Callback):
    """Stops training at the deadline, and speeds up the learning rate's decay to end there."""

    def __init__(self, deadline: float) -> None:
        self.deadline, self.has_cut = deadline, False

    def on_train_start(self, *_: Any) -> None:
        self._start = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        now, steps = time.monotonic(), max(trainer.global_step, 1)
        left = steps * (self.deadline - now) / max(now - self._start, 1e-9)
        if left < 1:
            trainer.should_stop, self.has_cut = True, steps < trainer.max_steps
        elif pl_module.decay:
            pl_module._last_step = min(trainer.max_steps, steps + left + 1)
