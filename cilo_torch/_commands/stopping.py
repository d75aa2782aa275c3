"""Stopping at SIGTERM or Ctrl-C, in a state that can be resumed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Callback, Trainer

from cilo_torch.training import DecisionData

# `timeout` and process launchers pass on a signal that the whole group has received already.
_ECHO_SECONDS = 1.0


class Stopped(SystemExit):
    """The command ended at a signal. Its status is the shell's for that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.name = signal.Signals(number).name


class Signals:
    """Handles SIGTERM and SIGINT: at once, or between batches if it is `patient`.

    Attributes:
        advice: How to continue the command if it stops now.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self.patient = False
        self.advice = ""
        self._received_at = 0.0

    def __call__(self, number: int, _: object) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
            if not self.patient:
                raise Stopped(number)
        elif time.monotonic() > self._received_at + _ECHO_SECONDS:
            raise Stopped(number)

    def install(self) -> dict[signal.Signals, Any]:
        """Returns the earlier handlers. A signal that the caller ignores stays ignored."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {
            number: signal.signal(number, self)
            for number in (signal.SIGTERM, signal.SIGINT)
            if signal.getsignal(number) not in (signal.SIG_IGN, None)
        }

    @contextmanager
    def handled(self) -> Iterator[None]:
        earlier = self.install()
        try:
            yield
        except OSError:  # Saving failed, which matters more.
            raise
        except BaseException as error:
            if self.received is None:
                raise
            # Compiled libraries turn what a handler raises into errors of their own.
            raise Stopped(self.received) from error
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


class StopTogether(Callback):
    """Lets a training step finish after a signal, and ends all processes with the main one."""

    def __init__(self, signals: Signals) -> None:
        self.signals = signals

    def on_train_start(self, *_: Any) -> None:
        # Lightning's own handler exits with status 0, and can hang when processes share a step.
        self.signals.patient = True
        self.signals.install()

    def on_train_end(self, *_: Any) -> None:
        self.signals.patient = False

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        # The others would wait for this process for ever, or each print a traceback.
        launcher = trainer.strategy.launcher
        if launcher is not None and (others := getattr(launcher, "procs", None)):
            # Lightning watches this list, and kills us too when a process in it fails.
            ended, others[:] = list(others), []
            for process in ended:
                process.kill()


class StoppableData(DecisionData):
    """Data whose training batches stop after a signal, and resume at the next batch."""

    def __init__(
        self, data: DecisionData, signals: Signals, save: Callable[[Trainer], None]
    ) -> None:
        vars(self).update(vars(data))
        self.signals, self.save = signals, save

    def train_dataloader(self) -> Any:
        batches = super().train_dataloader()
        assert self.trainer is not None
        if self.trainer.overfit_batches:  # type: ignore[attr-defined]
            batches.seeds = None  # Lightning can stop only a DataLoader's shuffling.
        return _Epochs(batches, self.trainer, self._stop_if_asked)

    def _stop_if_asked(self, trainer: Trainer) -> None:
        received = self.signals.received
        if trainer.strategy.reduce_boolean_decision(received is not None, all=False):
            self.save(trainer)
            raise Stopped(received or signal.SIGTERM)


class _Epochs:
    def __init__(
        self, batches: Any, trainer: Trainer, between_steps: Callable[[Trainer], None]
    ) -> None:
        self.batches, self.trainer, self.between_steps = batches, trainer, between_steps

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        # A resumed Lightning keeps its batch count but restarts the loader, so skip what is done.
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.completed
        for index, batch in enumerate(self.batches):
            if index >= done:
                # A checkpoint holds no gradients that are still being accumulated.
                if index % self.trainer.accumulate_grad_batches == 0:
                    self.between_steps(self.trainer)
                yield batch
