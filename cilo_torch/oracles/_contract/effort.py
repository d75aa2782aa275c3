"""Running slow solves: on all threads, within a time limit and a gap, and open to Ctrl-C.

Python handles a signal only between two steps of the main thread, so that thread only waits.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from cilo_torch._checks import positive_number

Result = TypeVar("Result")


@dataclass(frozen=True)
class Effort:
    """How long one solve may take, and how far from the best it may stop."""

    time_limit: float | None = None
    gap: float = 0.0

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            positive_number("time_limit", self.time_limit)
        if not 0 <= self.gap < 1:
            raise ValueError(f"gap must be at least 0 and below 1, got {self.gap!r}")


@dataclass
class Attempt:
    """One thread's present job.

    Attributes:
        stop: Set when nobody waits for the answer any more.
        early: How many of the job's rows ended without proof that their decision is the best.
    """

    effort: Effort
    stop: threading.Event
    early: int = 0
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.started + (self.effort.time_limit or math.inf) - time.monotonic()


class Abandoned(Exception):
    """A solve ended since its caller was interrupted."""


_owner: ContextVar[Any] = ContextVar("owner", default=None)
_attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


@contextmanager
def on_behalf_of(oracle: Any) -> Iterator[None]:
    """Solves inside it take this oracle's effort, and add to its `stopped_early`."""
    token = _owner.set(_owner.get() or oracle)
    try:
        yield
    finally:
        _owner.reset(token)


def present_attempt() -> Attempt | None:
    return _attempt.get()


def in_threads(work: Callable[[Iterator[int]], None], jobs: int, in_turn: bool = False) -> None:
    """Give each of torch's threads an iterator of jobs. With `in_turn`, their shares are fixed.

    The threads are new, since HiGHS keeps helpers for each calling thread, and a forked worker
    would wait for the lost ones for ever.
    """
    if _attempt.get() is not None:
        work(iter(range(jobs)))
        return
    owner, stop, queue = _owner.get(), threading.Event(), iter(range(jobs))
    effort, count = Effort() if owner is None else owner._effort, min(torch.get_num_threads(), jobs)
    early: list[int] = []
    errors: list[BaseException] = []

    def attempts(numbers: Iterator[int]) -> Iterator[int]:
        for number in numbers:
            if stop.is_set():
                return
            _attempt.set(attempt := Attempt(effort, stop))
            yield number
            early.append(attempt.early)

    def run(first: int) -> None:
        # Solvers that are built before the first job must know that this thread is ours, too.
        _attempt.set(Attempt(effort, stop))
        try:
            work(attempts(iter(range(first, jobs, count)) if in_turn else queue))
        except BaseException as error:
            errors.append(error)
            stop.set()

    threads = [threading.Thread(target=run, args=(first,)) for first in range(count)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        stop.set()
    if errors:
        raise errors[0]
    if owner is not None:
        owner.stopped_early += sum(early)


def in_own_thread(solve: Callable[[], Result]) -> Result:
    """HiGHS's first run on a thread fixes its `threads` there, so it never runs on a user's."""
    results: list[Result] = []
    in_threads(lambda jobs: results.extend(solve() for _ in jobs), 1)
    return results[0]
