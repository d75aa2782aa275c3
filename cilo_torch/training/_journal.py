"""The finished candidates of a run that may be interrupted."""

import hashlib
import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from cilo_torch._files import save_whole
from cilo_torch._names import how_many
from cilo_torch.inference import Checkpoint
from cilo_torch.oracles import Problem
from cilo_torch.training._data import DecisionData
from cilo_torch.training._result import Candidate

Records = dict[str, dict[str, Any]]


class Trial(NamedTuple):
    """A trained candidate. Its `key` tells it from all others of the run."""

    key: str
    candidate: Candidate
    predictor: nn.Module


class Journal:
    """A checkpoint of the best candidate so far, which also holds every finished one.

    A run that continues makes all its choices again, and only looks its candidates up here. The
    file's name is a hash of the data and settings, so a different run can neither continue from it
    nor overwrite it. Without a path, nothing is kept.
    """

    def __init__(self, path: Path | None, description: Mapping[str, Any]) -> None:
        self.path, self.description = path, description
        self.records: Records = {}
        self._best: tuple[float, dict[str, Any]] = math.inf, {}
        if path is not None and path.exists():
            self.records = Checkpoint(path).contents["candidates"]
            logging.getLogger("cilo_torch").warning(
                "Continuing the interrupted run in %s, after %s",
                *(path.parent, how_many(len(self.records), "candidate")),
            )

    def add(self, trials: Iterable[Trial], data: DecisionData) -> None:
        if self.path is None:
            return
        before = len(self.records)
        for key, candidate, predictor in trials:
            self.records[key] = {"candidate": asdict(candidate), "weights": predictor.state_dict()}
            if (regret := candidate.scores["val_mean_regret"]) <= self._best[0]:
                self._best = regret, data._uncalibrated(predictor).pack(self.description)
        if len(self.records) > before:
            save_whole(self.path, self._best[1] | {"candidates": self.records})

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)


def fingerprint(*parts: Any) -> str:
    """A hash of contents, which is the same in any process. Code counts by its name alone."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            values = part.detach().to_dense().cpu().contiguous().view(-1)
            digest.update(values.view(torch.uint8).numpy().data)
        elif isinstance(part, Problem):
            digest.update(part.digest().encode())
        elif isinstance(part, nn.Module):
            digest.update(fingerprint(repr(part), *part.parameters(), *part.buffers()).encode())
        elif isinstance(part, Mapping | list | tuple):
            contents = sorted(part.items()) if isinstance(part, Mapping) else part
            digest.update(fingerprint(*contents).encode())
        elif isinstance(part, partial):
            digest.update(fingerprint(part.func, part.args, part.keywords).encode())
        elif isinstance(part, str | int | float | None):
            digest.update(repr(part).encode())
        else:  # An object's repr may hold its address.
            digest.update(getattr(part, "__qualname__", type(part).__name__).encode())
    return digest.hexdigest()[:12]
