"""An oracle that answers most rows from the decisions that it has seen."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cilo_torch._autograd import untracked
from cilo_torch._checks import require_oracle, seed_or_drawn, whole_number
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.oracle import Oracle
from cilo_torch.oracles._contract.problem import GivenValues, Problem, select
from cilo_torch.oracles._contract.ties import TIE_TOLERANCE
from cilo_torch.oracles._problems.built_in import moved

_GROUP, _SOLVER = "(group)", "(solver)"
_NUMBERS_AT_ONCE = 2**23


class Pool(Oracle):
    """An approximate oracle for training, which saves solves by reusing earlier decisions.

    It wraps a slow oracle, and solves only a share of the rows with it. It stores the decisions
    that it finds, and gives each other row the stored decision that is best for that row's costs. A
    loss also stores the best decisions for each batch's true costs.

    This is the only oracle whose answers depend on earlier calls, so use it only inside a loss.
    Metrics, checkpoints and the scores of `search` use the oracle that it wraps. `state_dict` holds
    the stored decisions, so a resumed run goes on as an unbroken one would.

    If rows have their own problem data (`given`), a row is offered only decisions that are feasible
    for it. A `Knapsack` or a `LinearProgram` with a cost for each variable can check any stored
    decision. With other oracles, a row is offered only decisions that were found under the same
    `given`. A row for which no stored decision is feasible is always solved.

    Args:
        oracle: The oracle to wrap.
        share: The fraction of rows to solve, from 0 to 1. They are drawn at random.
        capacity: The most decisions to store. The oldest make room for new ones.
        seed: The seed for drawing the rows. With None, it is drawn from torch's global generator,
            so `torch.manual_seed` fixes it.

    Attributes:
        share: The fraction of rows to solve.
        capacity: The most decisions to store.
        solved_rows: How many rows it has passed on to the wrapped oracle, not counting true costs.

    Examples:
        The first row is solved because the pool is empty. The second reuses that decision:

        >>> import torch
        >>> from cilo_torch.oracles import Pool, Simplex
        >>> pool = Pool(Simplex(3), share=0)
        >>> pool(torch.tensor([1.0, 2.0, 3.0]))
        tensor([1., 0., 0.])
        >>> pool(torch.tensor([3.0, 2.0, 1.0]))
        tensor([1., 0., 0.])
        >>> pool.solved_rows
        1
    """

    def __init__(
        self, oracle: Oracle, share: float = 0.1, *, capacity: int = 10_000, seed: int | None = None
    ) -> None:
        oracle = require_oracle(oracle, Oracle).exact
        super().__init__(oracle.dim, maximize=oracle.maximize)
        if not 0 <= share <= 1:
            raise ValueError(f"share must lie between 0 and 1, got {share!r}")
        self._oracle, self.share, self.capacity = oracle, share, whole_number("capacity", capacity)
        # Its variables are the lifted decisions of the oracle, which is all that a loss hands over.
        self._variable_count = width = oracle.bind().width
        if width > self.dim:
            self._set_objective(np.eye(width, self.dim), np.eye(width)[-1])
        self.set_extra_state(
            {
                "decisions": torch.empty(0, width),
                "groups": torch.empty(0),
                "counts": torch.tensor([seed_or_drawn(seed), 0, 0]),
            }
        )

    @property
    def exact(self) -> Oracle:
        """The oracle that the pool wraps."""
        return self._oracle

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, which are those of the wrapped oracle."""
        return self.exact.accepts

    @property
    def stopped_early(self) -> int:  # type: ignore[override]
        """How many of the wrapped oracle's solves have stopped at its time limit or gap."""
        return self.exact.stopped_early

    @property
    def decisions(self) -> Tensor:
        """A copy of the stored decisions, `(count, dim)`, oldest first."""
        return self._kept[:, : self.dim].clone()

    def bind(
        self,
        given: GivenValues = None,
        like: Tensor | None = None,
        *,
        drop_infeasible: bool = False,
    ) -> "PooledProblem":
        """Check and prepare each row's data as `Oracle.bind` does, and return a `PooledProblem`."""
        if isinstance(given, PooledProblem) and given.oracle is self:
            self.exact.bind(given, like)  # It checks the rows.
            return given
        return PooledProblem(self, self.exact.bind(given, like, drop_infeasible=drop_infeasible))

    def minimize(self, costs: Tensor, /, **given: Any) -> Tensor:
        """Solve a share of the rows, and give each other row its cheapest stored decision."""
        return self._solve(costs, self.bind(given, costs)._keywords_for(costs))

    def with_objective(self, **_: Any) -> Self:
        """Raise a `ValueError`. Set the objective on the oracle before wrapping it in a pool."""
        raise ValueError("set the objective on the oracle itself, and then wrap that in a Pool")

    def with_effort(self, *, time_limit: float | None = None, gap: float = 0.0) -> Self:
        """Return a copy whose wrapped oracle has these limits, as in `Oracle.with_effort`."""
        return self._around(self.exact.with_effort(time_limit=time_limit, gap=gap))

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy whose wrapped oracle has the limits of `Oracle.with_limits`."""
        return self._around(self.exact.with_limits(costs, given))

    def relaxed(self) -> Oracle:
        """Return the relaxation of the wrapped oracle, with no pool around it."""
        return self.exact.relaxed()

    def extra_repr(self) -> str:
        """Describe the share and the number of stored decisions for `repr`."""
        return f"share={self.share}, decisions={len(self._kept)}"

    def get_extra_state(self) -> dict[str, Tensor]:
        """Return the stored decisions, the seed and the row counts, for `state_dict`."""
        counts = torch.tensor([self._seed, self._asked_rows, self.solved_rows])
        return {"decisions": self._kept.clone(), "groups": self._groups.clone(), "counts": counts}

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        """Restore what `get_extra_state` returned, for `load_state_dict`."""
        self._seed, self._asked_rows, self.solved_rows = state["counts"].tolist()
        self._kept, self._groups = state["decisions"].cpu().double(), state["groups"].cpu().long()
        self._keys = dict.fromkeys(map(_key, self._kept.numpy(), self._groups.tolist()))

    def _around(self, oracle: Oracle) -> Self:
        return copy.deepcopy(self, {id(self.exact): oracle})

    def _open_variables(self, keywords: Mapping[str, Any]) -> list[str]:
        return self.exact._open_variables(_own(keywords))

    def _accepted(self, given: Mapping[str, Any]) -> Mapping[str, Given]:
        return self.exact._accepted(given)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve(self, costs: Tensor, keywords: Mapping[str, Any], may_solve: bool = True) -> Tensor:
        rows, keywords = costs.cpu().double(), moved(keywords, "cpu")
        is_solved = torch.zeros(len(rows), dtype=torch.bool, device="cpu")
        if may_solve:
            before, self._asked_rows = self._asked_rows, self._asked_rows + len(rows)
            count = int(self.share * self._asked_rows + 1e-9) - int(self.share * before + 1e-9)
            order = np.random.default_rng([self._seed, before]).permutation(len(rows))
            is_solved[order[:count]] = True
        decisions = torch.empty_like(rows)
        decisions[is_solved] = self._solve_exactly(rows[is_solved], select(keywords, is_solved))
        lacking = []
        step = max(_NUMBERS_AT_ONCE // max(len(self._kept), 1), 1)
        for part in (~is_solved).nonzero()[:, 0].split(step):
            if not len(self._kept) or not len(part):
                lacking.append(part)
                continue
            objectives = rows[part] @ self._kept.T
            if (allowed := self._allowed(select(keywords, part))) is not None:
                allowed = allowed.expand_as(objectives)
                objectives[~allowed] = torch.inf
                lacking.append(part[~allowed.any(1)])
            decisions[part] = self._kept[objectives.numpy().argmin(1)]
        for part in lacking:
            decisions[part] = self._solve_exactly(rows[part], select(keywords, part))
        return decisions.to(costs)

    def _solve_again(
        self, costs: Tensor, keywords: Mapping[str, Any], memory: dict[str, Any], rows: Tensor
    ) -> Tensor:
        """Only a step's first call solves, so that the others all see one set of decisions."""
        may_solve, memory["has_solved"] = "has_solved" not in memory, True
        return self._solve(costs, keywords, may_solve)

    def _solve_exactly(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        if not len(costs):
            return costs
        maps = self.exact.bind()
        variables = keywords.get(_SOLVER, self.exact)._solve(
            maps.variable_costs(costs), _own(keywords)
        )
        self.solved_rows += len(costs)
        return self._add(maps.from_variables(variables), keywords)

    def _add(self, decisions: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        rows = decisions.cpu().double().reshape(-1, self._variable_count)
        groups = keywords.get(_GROUP, torch.zeros(len(rows), dtype=torch.long)).cpu()
        keys = enumerate(map(_key, rows.numpy(), groups.tolist()))
        if new := {key: row for row, key in keys if key not in self._keys}:
            places = [*new.values()]
            with torch.inference_mode(False):
                self._kept = torch.cat([self._kept, rows[places]])[-self.capacity :]
                self._groups = torch.cat([self._groups, groups[places]])[-self.capacity :]
            self._keys |= dict.fromkeys(new)
            if len(self._keys) > self.capacity:
                self._keys = dict.fromkeys([*self._keys][-self.capacity :])
        return decisions

    def _allowed(self, keywords: Mapping[str, Any]) -> Tensor | None:
        """Which decisions each row may have, (rows, count). None means all."""
        groups = keywords.get(_GROUP)
        if groups is None and not self._groups.any():
            return None
        allowed = self._groups == (0 if groups is None else groups.unsqueeze(1))
        exact, count = keywords.get(_SOLVER, self.exact), self.exact._variable_count
        places = np.arange(count) if exact._cost_map is None else exact._picked
        if places is not None and len(places) == count:
            variables = self._kept[:, np.argsort(places)].numpy()
            if (admitted := exact._admits(variables, _own(keywords))) is not None:
                allowed = allowed | torch.from_numpy(admitted)
        return torch.atleast_2d(allowed)


class PooledProblem(Problem):
    """A `Pool` together with the data of each row of a batch. `Pool.bind` makes one.

    Its `minimize` answers most rows from the pool's stored decisions. The best decisions for true
    costs, and all scores, come from the oracle that the pool wraps. Costs and decisions are in the
    lifted form that `Problem` describes.

    Args:
        pool: The pool.
        exact: The rows, bound to the oracle that the pool wraps.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Pool, Simplex
        >>> problem = Pool(Simplex(2), share=0).bind()
        >>> true = torch.tensor([[3.0, 1.0]])
        >>> problem.best(true)  # This is solved exactly, and stored.
        tensor([[0., 1.]])
        >>> problem.pooled(true)
        (tensor([[0., 1.]]), tensor([[True]]))
    """

    oracle: Pool

    def __init__(self, pool: Pool, exact: Problem) -> None:
        vars(self).update(vars(exact), oracle=pool, _known_best=None)
        if exact.shape is not None:
            keywords = self._keywords = dict(exact._keywords)
            untracked(lambda _: keywords.update({_GROUP: _groups_of(exact.given)}), torch.empty(0))
        if exact.oracle is not pool.exact:  # It has limits for training.
            self._keywords = {**self._keywords, _SOLVER: exact.oracle}

    @property
    def exact(self) -> Problem:
        """The same rows, bound to the oracle that the pool wraps."""
        problem = Problem(oracle := self._keywords.get(_SOLVER, self.oracle.exact))
        vars(problem).update(vars(self), oracle=oracle, _keywords=_own(self._keywords))
        return problem

    def for_training(self) -> Self:
        """Return the pool's problem around `Problem.for_training` of the wrapped oracle."""
        exact = self.exact
        limited = exact.for_training()
        return self if limited is exact else type(self)(self.oracle, limited)

    def pooled(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pool's stored decisions, and which of them are feasible for each row.

        Args:
            like: The lifted costs of the rows, `(..., width)`. Both results are on their device.

        Returns:
            The lifted decisions, `(count, width)`, and a boolean mask, `(..., count)`.
        """
        pool, shape = self.oracle, (*like.shape[:-1], len(self.oracle._kept))
        allowed = pool._allowed(moved(self._keywords, "cpu"))
        if allowed is None:
            allowed = torch.ones((), dtype=torch.bool)
        allowed = allowed.reshape(*self.shape, -1) if self.shape is not None else allowed.squeeze(0)
        return pool._kept.to(like), allowed.to(like.device).expand(shape)

    def best(self, true: Tensor) -> Tensor:
        """Solve the true costs exactly, as `Problem.best` does, and store the decisions."""
        if self._known_best is not None and self._known_best[0] is true:
            return self._known_best[1]
        return self._remembered(self.exact.best(true))

    def with_best(self, true: Tensor, decisions: Tensor | None) -> Self:
        """Do as `Problem.with_best` does, and also store the decisions in the pool."""
        problem = super().with_best(true, decisions)
        if decisions is not None and problem is not self:
            self._remembered(decisions)
        return problem

    def worst_tied(self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE) -> Tensor:
        """Run `Problem.worst_tied` with the wrapped oracle."""
        return self.exact.worst_tied(predicted, true, tol)

    def objectives(
        self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE
    ) -> tuple[Tensor, Tensor]:
        """Run `Problem.objectives` with the wrapped oracle."""
        return self.exact.objectives(predicted, true, tol)

    def require_bounded(self, costs: Tensor, name: str = "costs", *, lenient: bool = True) -> None:
        """Run `Problem.require_bounded` with the wrapped oracle."""
        self.exact.require_bounded(costs, name, lenient=lenient)

    def likely_ties(self) -> list[Any]:
        """Run `Problem.likely_ties` with the wrapped oracle."""
        return self.exact.likely_ties()

    def _remembered(self, decisions: Tensor) -> Tensor:
        def add(plain: Tensor) -> None:
            rows = plain.reshape(-1, self.width)
            self.oracle._add(rows, self._keywords_for(rows))

        if decisions.numel():
            untracked(add, decisions)
        return decisions


def _groups_of(given: Mapping[str, Tensor]) -> Tensor:
    """A number for each row, which is the same for rows with the same values, and never 0."""
    names = sorted(given)
    rows = torch.cat([given[n].cpu().double().unsqueeze(-1).flatten(1) for n in names], 1).numpy()
    digests = (hashlib.sha256(repr(names).encode() + row.tobytes()).digest() for row in rows)
    return torch.tensor([int.from_bytes(each[:7]) + 1 for each in digests], dtype=torch.long)


def _key(decision: np.ndarray, group: int) -> bytes:
    """In float32, so that a decision is the same in whichever precision it comes."""
    rounded = decision.astype(np.float32) + np.float32(0)
    return hashlib.blake2b(rounded.tobytes(), digest_size=16, salt=group.to_bytes(8)).digest()


def _own(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values for name, values in keywords.items() if name not in (_GROUP, _SOLVER)}
