"""The best.ckpt and last.ckpt of `cilo fit`."""

import math
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import CheckpointIO, TorchCheckpointIO

from cilo_torch._files import replacing, serialized, set_aside_earlier_run, writing
from cilo_torch.data import Table
from cilo_torch.inference import Checkpoint
from cilo_torch.training import DecisionModule


class Resumed(NamedTuple):
    """The checkpoint that a run resumes from, and its best one so far with its mean regret."""

    last: Path
    best: Path | None = None
    regret: float = math.inf


class RunFiles(Callback):
    """Keeps a run's two checkpoints in its folder, and moves another run's out of their way."""

    def __init__(self, folder: Path, resumed: Resumed | None) -> None:
        self.folder, self.resumed = folder, resumed
        self.best, self.last = folder / "best.ckpt", folder / "last.ckpt"
        self.owns_folder = self.saves = False

    def callbacks(self) -> list[Callback]:
        best = _Checkpoints(self.folder, "best", "val/mean_regret", enable_version_counter=False)
        if self.resumed is not None and self.resumed.best is not None:
            best.start_from(self.resumed.regret)
        last = _Checkpoints(
            self.folder, "last", save_on_train_epoch_end=True, enable_version_counter=False
        )
        return [self, best, last]

    def attach(self, trainer: Trainer) -> None:
        self.saves = not trainer.fast_dev_run  # type: ignore[attr-defined]
        trainer.strategy.checkpoint_io = _WholeFiles(self, trainer.strategy.checkpoint_io)

    def save_last(self, trainer: Trainer) -> None:
        if self.saves and trainer.global_step:
            trainer.save_checkpoint(self.last, weights_only=False)

    def make_room(self) -> None:
        if not self.owns_folder:
            set_aside_earlier_run(self.folder)
        self.owns_folder = True

    def on_fit_start(self, trainer: Trainer, *_: Any) -> None:
        if self.resumed is None or not (self.saves and trainer.is_global_zero):
            return
        last, best = self.resumed.last, self.resumed.best
        self.owns_folder = True
        holds_last = last.resolve().parent == self.folder.resolve()
        holds_best = best is not None and best.resolve() == self.best.resolve()
        if holds_last and holds_best:
            return
        holds = {"best.ckpt": holds_best, "last.ckpt": holds_last, "results.json": holds_last}
        with ExitStack() as copies:  # Nothing moves until both copies are whole.
            for source, target in ((best, self.best), (last, self.last)):
                if source is not None and not holds[target.name]:
                    shutil.copyfile(source, copies.enter_context(replacing(target)))
            set_aside_earlier_run(self.folder, [name for name in holds if not holds[name]])


def require_resumable(path: str | Path, module: DecisionModule, table: Table | None) -> None:
    checkpoint = Checkpoint(path)
    contents = checkpoint.contents
    if "optimizer_states" not in contents:
        raise ValueError(
            f"{path} holds a model but no training state, so it cannot be resumed; "
            "train it further with --model.start_from"
        )
    stored, present = (
        {name: getattr(entry, "shape", None) for name, entry in state.items()}
        for state in (contents["state_dict"], module.state_dict())
    )
    if stored != present:
        raise ValueError(f"{path} is from another model; resume it with the config that made it")
    if checkpoint.description and (name := _changed(checkpoint, module, table)):
        raise ValueError(
            f"{path} was trained with another {name}; resume it with the config that made it, "
            "or train it further with --model.start_from"
        )


def _changed(checkpoint: Checkpoint, module: DecisionModule, table: Table | None) -> str | None:
    """What differs from the checkpoint's run, of the loss and all that determines the rows."""
    if table is not None and checkpoint.seen is not None and not checkpoint.seen.is_all_of(table):
        return "table"
    before, now = checkpoint.description.get("settings", {}), module.data_description["settings"]
    for name in ("task", "task_args", "split", "val_fraction", "test_fraction", "seed"):
        if before.get(name) != now[name]:
            return name
    loss = type(module.loss).__name__
    return None if checkpoint.contents.get("loss", loss) == loss else "loss"


def was_validated(path: Path) -> bool:
    """Whether the run that wrote this checkpoint had chosen a best model by then."""
    states = Checkpoint(path).contents.get("callbacks", {}).values()
    return any(state.get("best_model_score") is not None for state in states)


class _Checkpoints(ModelCheckpoint):
    """Ignores its saved state, whose paths and scores may no longer match the files."""

    @property
    def state_key(self) -> str:
        return super().state_key.replace(type(self).__qualname__, ModelCheckpoint.__qualname__)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass

    def start_from(self, regret: float) -> None:
        path = self.best_model_path = self.kth_best_model_path = self.format_checkpoint_name({})
        self.best_model_score = self.kth_value = torch.tensor(regret, dtype=torch.float64)
        self.best_k_models = {path: self.kth_value}


class _WholeFiles(CheckpointIO):
    """Writes checkpoints atomically, and archives an earlier run only once a new file is ready."""

    def __init__(self, files: RunFiles, inner: CheckpointIO) -> None:
        self.files, self.inner = files, inner

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        ours = Path(path).resolve() in (self.files.best.resolve(), self.files.last.resolve())
        if type(self.inner) is not TorchCheckpointIO:  # The user's own plugin.
            with writing(path):
                if ours:
                    self.files.make_room()
                self.inner.save_checkpoint(checkpoint, path, storage_options)
            return
        # Lightning writes to the system's temporary folder, from where a move may be cut short.
        with replacing(path) as temporary:
            temporary.write_bytes(serialized(checkpoint))
            if ours:
                self.files.make_room()

    def load_checkpoint(self, *args: Any, **options: Any) -> dict[str, Any]:
        return self.inner.load_checkpoint(*args, **options)

    def remove_checkpoint(self, path: str | Path) -> None:
        self.inner.remove_checkpoint(path)

    def teardown(self) -> None:
        self.inner.teardown()
