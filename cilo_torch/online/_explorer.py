"""Learning the costs while deciding, from what each decision paid."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.linalg import qr
from torch import Tensor, nn

from cilo_torch._checks import (
    at_most,
    positive_number,
    require_finite,
    require_oracle,
    seed_or_drawn,
)
from cilo_torch.logs import Logged, Regression, varied_decisions
from cilo_torch.online._policy import require_state
from cilo_torch.oracles import GivenValues, Oracle, Problem

FORMAT_VERSION = 1
_FIRST_FIT, _GROWTH, _MOST_KEPT_PROBLEMS = 10, 1.25, 1024
# The limit of a log, which the history becomes at the first fit.
_MOST_COSTS = 2000


class Exploration(NamedTuple):
    """What `Explorer.decide` chose in one round.

    Pass it back to `Explorer.update` when the cost is known, which may be many rounds later. It can
    be saved with `torch.save` in the meantime.

    Attributes:
        decision: The decision to carry out, `(dim,)`.
        probability: The chance that this decision had of being drawn.
        explored: Whether it was drawn at random, and not as the best one for the predicted costs.
        weights: The weights by which estimates of the costs multiply what this decision paid,
            `(dim,)`. They are the Σ⁺z that `logs.Logged` describes.
        chances: The chance that each item had of being used, `(dim,)`.
        features: The round's features.
        given: The round's own problem data, as checked tensors by name.
        known_cost: The part of the decision's objective that is known and needs no prediction.
        number: The number of decisions that came before this one.

    Examples:
        With nothing learned yet, the explorer picks one of the two options at random:

        >>> from cilo_torch import online, oracles
        >>> choice = online.Explorer(oracles.Simplex(2)).decide([1.0])
        >>> choice.explored, choice.probability, choice.chances.tolist()
        (True, 0.5, [0.5, 0.5])
    """

    decision: Tensor
    probability: float
    explored: bool
    weights: Tensor
    chances: Tensor
    features: Tensor
    given: dict[str, Tensor]
    known_cost: float
    number: int


# A choice that still waits for its update can be saved beside the policy's state.
torch.serialization.add_safe_globals([Exploration])


class Explorer(nn.Module):
    """Makes one decision in each round, and learns the costs from what its own decisions paid.

    It mostly takes the best decision for its predicted costs. Otherwise it *explores*, by drawing
    one of n decisions that together reveal every cost. It always explores until it has a model, and
    after t updates

        chance of exploring = min(exploration × √(n / t), 1)

    The model is a `logs.Regression`, first fitted after 10 updates and refitted whenever the
    history has grown by a quarter. `state_dict` holds that history, and an explorer that loads it
    continues with the same random draws.

    Args:
        oracle: The optimisation problem, which maps at most 2,000 costs to the best decisions.
        regression: Your own network from features to costs, as for `module` in `logs.Regression`.
            None chooses a model automatically.
        exploration: The factor on the chance of exploring, in the formula above.
        seed: The seed of the draws and the fits. None draws one from torch's global generator.

    Attributes:
        oracle: The optimisation problem.
        model: The latest regression, from features `(rows, ...)` to costs `(rows, dim)`. It is None
            until the first fit.

    Examples:
        The explorer sees only what it pays, and learns that the second option is cheaper:

        >>> import torch
        >>> from cilo_torch import online, oracles
        >>> policy, costs = online.Explorer(oracles.Simplex(2), seed=0), torch.tensor([3.0, 1.0])
        >>> for _ in range(20):
        ...     choice = policy.decide(torch.ones(1))
        ...     policy.update(choice, paid=costs @ choice.decision)
        >>> len(policy.history), policy.model(torch.ones(1, 1)).argmin().item()
        (20, 1)
    """

    def __init__(
        self,
        oracle: Oracle,
        regression: nn.Module | None = None,
        *,
        exploration: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        self.exploration = positive_number("exploration", exploration)
        # Kept out of the module tree, since the history alone is the state.
        vars(self).update(oracle=require_oracle(oracle, Oracle), _regression=regression, model=None)
        at_most("costs in a row of a log", oracle.dim, _MOST_COSTS)
        self._seed = seed_or_drawn(seed)
        self._generator = torch.Generator().manual_seed(self._seed)
        self._rounds: list[dict[str, Tensor]] = []
        self._fitted_rounds = self._decided = 0
        self._updated: set[int] = set()
        self._options: dict[str, Tensor] = {}

    oracle: Oracle
    model: Regression | None
    _regression: nn.Module | None

    @property
    def steps(self) -> int:
        """The number of updates so far."""
        return len(self._rounds)

    @property
    def history(self) -> Logged:
        """A log of every round that has been updated, for `training.search` or `logs.Estimator`."""
        if not self._rounds:
            raise ValueError("there is no history before the first update")
        return self._log(self.steps)

    @torch.no_grad()
    def decide(self, features: Tensor | ArrayLike, given: GivenValues = None) -> Exploration:
        """Make the decision for one instance of the problem.

        Args:
            features: The instance's features, with no batch dimension and of the same shape in
                every round.
            given: The instance's own problem data, such as a capacity, as a dict from a name to a
                tensor with no batch dimension. None uses the values that the oracle was built with.

        Returns:
            An `Exploration`, whose `decision` is the one to carry out.
        """
        features, dim = torch.as_tensor(features).detach().to("cpu", copy=True), self.oracle.dim
        if not features.ndim:
            features = features.unsqueeze(0)
        require_finite("features", features)
        problem = self.oracle.bind(given, torch.empty(dim)).to("cpu")
        own = {name: values[0] for name, values in problem.given.items()}
        self._require_alike({"features": features, **{f"given.{n}": v for n, v in own.items()}})
        options = self._options_of(problem)
        chances = torch.full([len(options)], 1 / len(options), dtype=torch.float64)
        if (best := self._best(problem, features)) is not None:
            share = min(self.exploration * math.sqrt(len(options) / self.steps), 1.0)
            options = torch.cat([options, best.unsqueeze(0)])
            chances = torch.cat([share * chances, chances.new_tensor([1 - share])])
        drawn = int(torch.multinomial(chances, 1, generator=self._generator))
        amounts, taken = options[:, :dim], options[drawn, :dim]
        root = torch.linalg.pinv(amounts * chances.sqrt().unsqueeze(1), rtol=1e-9)
        self._decided += 1
        return Exploration(
            decision=taken.to(
                features.dtype if features.is_floating_point() else torch.float32, copy=True
            ),
            probability=chances[(amounts == taken).all(1)].sum().item(),
            explored=best is None or drawn < len(options) - 1,
            weights=root @ (taken @ root),
            chances=chances @ (amounts != 0).double(),
            features=features,
            given=own,
            known_cost=options[drawn, dim:].sum().item(),
            number=self._decided - 1,
        )

    def update(
        self,
        choice: Exploration,
        costs: Tensor | ArrayLike | None = None,
        *,
        paid: Tensor | float | None = None,
    ) -> None:
        """Learn from the outcome of a round, and refit the model if that is due.

        Give exactly one of `costs` and `paid`, and the same one in every round.

        Args:
            choice: What `decide` returned for that round. Each choice can be used only once.
            costs: The true costs, `(dim,)`. Only those of the items that the decision used are
                read.
            paid: The true objective of the decision, as one number.
        """
        if (costs is None) == (paid is None):
            raise ValueError(
                "give either paid= (the decision's total objective) or costs= (the cost of each "
                "item), but not both"
            )
        if choice.number in self._updated:
            raise ValueError(
                "this choice has already been passed to update, and can be used only once"
            )
        decision = choice.decision.double()
        if self.oracle.bind().width > self.oracle.dim:
            decision = torch.cat([decision, decision.new_tensor([choice.known_cost])])
        entry = {"features": choice.features, "decisions": decision}
        entry |= {f"given.{name}": values for name, values in choice.given.items()}
        name, shape = ("paid", ()) if costs is None else ("costs", (self.oracle.dim,))
        seen = torch.as_tensor(paid if costs is None else costs, dtype=torch.float64).detach().cpu()
        if seen.numel() != math.prod(shape):
            advice = "; pass a total as paid=" * (seen.numel() == 1)
            raise ValueError(f"{name} must have shape {shape}, got {tuple(seen.shape)}{advice}")
        seen, is_used = seen.reshape(shape).clone(), choice.decision != 0
        require_finite(name, seen.reshape(1) if costs is None else seen.where(is_used, 0))
        if costs is None:
            entry |= {"paid": seen, "weights": choice.weights}
        else:
            weights = (1 / choice.chances).where(is_used, 0)
            entry |= {"costs": seen.where(is_used, torch.nan), "weights": weights}
        if self._rounds and name not in self._rounds[0]:
            raise ValueError(
                f"earlier rounds did not give {name}=; use one form of feedback, paid= or costs=, "
                "in every round"
            )
        self._require_alike(entry)
        self._rounds.append(entry)
        self._updated.add(choice.number)
        if self.steps >= max(_FIRST_FIT, _GROWTH * self._fitted_rounds):
            self.refit()

    def refit(self) -> None:
        """Fit the model to the whole history now, provided that it has at least 10 rounds."""
        self._fit(self.steps)

    def _fit(self, rounds: int) -> None:
        log = self._log(rounds) if rounds >= _FIRST_FIT else None
        model = None
        if (
            log is not None
            and log.decisions is not None
            and log.decisions[:, : self.oracle.dim].any()
        ):
            model = Regression(self.oracle, log, self._regression, seed=self._seed % 2**32)
        vars(self).update(model=model, _fitted_rounds=rounds)

    def _best(self, problem: Problem, features: Tensor) -> Tensor | None:
        """None if there is no model yet, or if its costs have no best decision."""
        if self.model is None:
            return None
        costs = problem.lift(self.model(features.unsqueeze(0))[0], "predicted costs")
        return None if problem.unbounded_rows(costs)[0] else problem.minimize(costs)

    def _options_of(self, problem: Problem) -> Tensor:
        """The decisions to explore: as few as span all others, and as dissimilar as possible."""
        if (key := problem.digest()) not in self._options:
            if len(self._options) >= _MOST_KEPT_PROBLEMS:
                self._options.clear()
            varied = varied_decisions(problem)
            factor, order = qr(varied[:, : self.oracle.dim].T.numpy(), mode="r", pivoting=True)
            sizes = np.abs(factor.diagonal())
            self._options[key] = varied[order[: max((sizes > 1e-8 * sizes[0]).sum(), 1)].tolist()]
        return self._options[key]

    def _require_alike(self, entry: dict[str, Tensor]) -> None:
        def shapes(entry: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
            return {n: tuple(v.shape) for n, v in entry.items() if n.startswith(("feat", "given."))}

        if self._rounds and shapes(entry) != shapes(self._rounds[0]):
            raise ValueError(
                "features and given must have the same shapes in every round; the first round had "
                f"{shapes(self._rounds[0])}, but this one has {shapes(entry)}"
            )

    def _columns(self, rounds: int) -> dict[str, Tensor]:
        names = self._rounds[0] if rounds else ()
        return {name: torch.stack([each[name] for each in self._rounds[:rounds]]) for name in names}

    def _log(self, rounds: int) -> Logged:
        columns: dict[str, Any] = self._columns(rounds)
        given = {n.removeprefix("given."): columns.pop(n) for n in [*columns] if "." in n}
        for name, wanted in self.oracle.accepts.items():
            if wanted.labels is not None and name in given:  # Binding gave each label's place.
                given[name] = [wanted.labels[place] for place in given[name].tolist()]
        return Logged(**columns, given=given or None)

    # Stored state. Every entry is a tensor, as in any other state_dict.

    def _settings(self) -> dict[str, Any]:
        own = {"policy": "Explorer", "exploration": self.exploration}
        regression = None if self._regression is None else type(self._regression).__name__
        return own | {
            "dim": self.oracle.dim,
            "maximize": self.oracle.maximize,
            "regression": regression,
        }

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        state = {
            "format_version": torch.tensor(FORMAT_VERSION),
            "settings": torch.tensor([*json.dumps(self._settings()).encode()], dtype=torch.uint8),
            "seed": torch.tensor(self._seed),
            "generator": self._generator.get_state(),
            "fitted_rounds": torch.tensor(self._fitted_rounds),
            "decided": torch.tensor(self._decided),
            "updated": torch.tensor(sorted(self._updated), dtype=torch.long),
        }
        state |= {f"history.{name}": rows for name, rows in self._columns(self.steps).items()}
        destination.update({prefix + name: values for name, values in state.items()})

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        own = {n.removeprefix(prefix): v.cpu() for n, v in state.items() if n.startswith(prefix)}
        require_state(own, FORMAT_VERSION, self._settings())
        columns = {n.removeprefix("history."): v.clone() for n, v in own.items() if "history." in n}
        self._rounds = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        self._seed, self._decided = int(own["seed"]), int(own["decided"])
        self._updated = set(own["updated"].tolist())
        self._generator.set_state(own["generator"].clone())
        self._fit(int(own["fitted_rounds"]))
