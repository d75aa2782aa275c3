"""How `cilo fit` shows its progress."""

import sys
import time
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from tqdm.auto import tqdm

_SECONDS_BETWEEN_LINES = 30


def progress_display() -> ProgressBar:
    return _TrainingBar() if sys.stdout.isatty() else _ProgressLines()


class _TrainingBar(TQDMProgressBar):
    """Validation takes milliseconds, so a bar of its own would only flicker."""

    def init_validation_tqdm(self) -> Any:
        return tqdm(disable=True)

    def get_metrics(self, *args: Any) -> dict[str, Any]:
        return {
            name: value for name, value in super().get_metrics(*args).items() if name != "v_num"
        }


class _ProgressLines(ProgressBar):
    """A log file would keep every redrawing of a bar, so it gets a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.enabled, self.shown_at = True, time.monotonic()

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.enabled and time.monotonic() >= self.shown_at + _SECONDS_BETWEEN_LINES:
            self.shown_at = time.monotonic()
            regret = trainer.callback_metrics.get("val/regret")
            score = "" if regret is None else f", validation regret {regret:.3%}"
            print(f"Epoch {trainer.current_epoch}, step {trainer.global_step}{score}", flush=True)
