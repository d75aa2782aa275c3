"""The finished candidates of a search that may be interrupted."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from cilo_torch._files import save_whole
from cilo_torch._modules import copy_of
from cilo_torch._names import how_many
from cilo_torch.inference import Checkpoint
from cilo_torch.oracles import Oracle
from cilo_torch.predictors import Scaled
from cilo_torch.training._data import DecisionData
from cilo_torch.training._identity import bytes_of
from cilo_torch.training._result import Candidate, SearchResult

Trained = dict[str, list[nn.Module]]


class Journal:
    """A checkpoint of the best finished method, which also holds the search's progress.

    The file's name is a hash of everything that affects the outcome, so a different search can
    neither resume from it nor overwrite it. Without a folder, nothing is kept.

    Attributes:
        accelerator: What `choose_accelerator` chose for this search.
        train_on: What `choose_stand_in` chose for it.
    """

    def __init__(
        self, folder: Path | None, model: Scaled, oracle: Oracle, data: DecisionData, plan: object
    ) -> None:
        self.path, self.data = None, data
        self.accelerator: str | None = None
        self.train_on: str | None = None
        if folder is not None:
            self.path = folder / f"unfinished-{_fingerprint(model, oracle, data, plan)}.ckpt"

    def restore(self, result: SearchResult, trained: Trained, model: Scaled) -> int:
        """Fill in `result` and `trained`, and return how many candidates need no training."""
        if self.path is None or not self.path.exists():
            return 0

        def rebuilt(weights: dict[str, Tensor]) -> nn.Module:
            predictor = copy_of(model).eval()
            predictor.load_state_dict(weights)
            return predictor

        stored = Checkpoint(self.path).contents["search"]
        self.accelerator = stored.get("accelerator")
        self.train_on = stored.get("train_on", "exact")
        result.candidates.extend(Candidate(**record) for record in stored["candidates"])
        for method, (record, weights) in stored["winners"].items():
            result.winners[method], result.predictors[method] = (
                Candidate(**record),
                rebuilt(weights),
            )
        trained.update(
            {method: [*map(rebuilt, each)] for method, each in stored["trained"].items()}
        )
        logging.getLogger("cilo_torch").warning(
            "Continuing the interrupted search in %s, after %s",
            *(self.path.parent, how_many(stored["done"], "candidate")),
        )
        return stored["done"]

    def save(self, result: SearchResult, trained: Trained, done: int) -> None:
        if self.path is None or not result.candidates:
            return
        best = result.best if result.winners else next(iter(trained.values()))[-1]
        contents = self.data.uncalibrated(best).pack(result._data_description)
        contents["search"] = {
            "done": done,
            "accelerator": self.accelerator,
            "train_on": self.train_on,
            "candidates": [asdict(candidate) for candidate in result.candidates],
            "winners": {
                method: (asdict(winner), result.predictors[method].state_dict())
                for method, winner in result.winners.items()
            },
            "trained": {
                method: [predictor.state_dict() for predictor in each]
                for method, each in trained.items()
            },
        }
        save_whole(self.path, contents)

    def discard(self) -> None:
        if self.path is not None:
            self.path.unlink(missing_ok=True)


def plain(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Trainer options as they read in any process: an object's repr holds its address."""
    simple = str | int | float | None
    return sorted(
        (name, value if isinstance(value, simple) else type(value).__name__)
        for name, value in options.items()
    )


def _fingerprint(model: Scaled, oracle: Oracle, data: DecisionData, plan: object) -> str:
    digest = hashlib.sha256(repr((model, oracle, data.batch_size, data.seed, plan)).encode())
    tensors = [tensor for split in data._splits.values() for tensor in split[:3]]
    for part in (part for split in data._splits.values() for part in split[3:]):
        digest.update(bytes_of(part) if isinstance(part, Tensor) else part.digest().encode())
    # The splits hold the best decisions. With the worst ones, they tell oracles apart.
    _, costs, problem = data.split("train")
    problem, opposite = problem[:16], -costs[:16]
    tensors += [problem.unlift(problem.minimize(problem.lift(opposite)), opposite)]
    tensors += model.buffers()
    if not model.has_closed_form:
        tensors += model.parameters()
    for tensor in tensors:
        digest.update(bytes_of(tensor))
    return digest.hexdigest()[:12]
