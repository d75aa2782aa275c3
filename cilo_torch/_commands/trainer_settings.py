"""What becomes of a `trainer` setting that a command has no use for.

One config serves every command, so a setting there that belongs to another command is named in a
warning. So is a flag that only describes training. Any other flag is refused.
"""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

_TRAINING = {
    "accumulate_grad_batches",
    "check_val_every_n_epoch",
    "gradient_clip_algorithm",
    "gradient_clip_val",
    "limit_train_batches",
    "log_every_n_steps",
    "max_epochs",
    "max_steps",
    "max_time",
    "min_epochs",
    "min_steps",
    "num_sanity_val_steps",
    "reload_dataloaders_every_n_epochs",
    "sync_batchnorm",
    "val_check_interval",
}
_BATCH_LIMITS = {f"limit_{stage}_batches" for stage in ("val", "test", "predict")}
# The other commands run a Trainer, which takes every setting but these.
_UNUSED = {
    "search": set(),
    "backtest": set(),
    "fit": _BATCH_LIMITS - {"limit_val_batches"},
    "validate": _TRAINING | _BATCH_LIMITS - {"limit_val_batches"},
    "test": _TRAINING | _BATCH_LIMITS - {"limit_test_batches"},
}
_USED = {
    "predict": {"default_root_dir", "precision"},
    "online": {"default_root_dir"},
}
# Asking for what happens anyway needs no comment.
_ANYWAY: dict[str, list[Any]] = {
    "accelerator": ["cpu"],
    "devices": [1, "1"],
    "deterministic": [True, False, "warn"],
    "precision": [32, "32", "32-true"],
}


def used_settings(command: str, given: Mapping[str, Any], flags: Collection[str]) -> dict[str, Any]:
    """`given` holds the settings that differ from Lightning's, and `flags` names those typed."""
    if command in _UNUSED:
        unused = [name for name in given if name in _UNUSED[command]]
    else:
        # A config that trained on a GPU must still predict where there is none.
        used = _USED[command] | ({"accelerator"} & set(flags) if command == "predict" else set())
        unused = [
            name
            for name, value in given.items()
            if name not in used and not _happens_anyway(command, name, value)
        ]
        describe_training = _TRAINING | _BATCH_LIMITS - {"limit_predict_batches"}
        for name in unused:
            switched_off = given[name] is False
            if name in flags and name not in describe_training and not switched_off:
                raise ValueError(f"{command} cannot use --trainer.{name} {given[name]}")
    if unused:
        names = ", ".join(f"trainer.{name}={given[name]}" for name in unused)
        rank_zero_only(logging.getLogger("cilo_torch").warning)(
            "%s does not use %s", command, names
        )
    return {name: value for name, value in given.items() if name not in unused}


def _happens_anyway(command: str, name: str, value: Any) -> bool:
    if name == "logger":
        return value is (command == "online")
    return value is False or value in _ANYWAY.get(name, [])
