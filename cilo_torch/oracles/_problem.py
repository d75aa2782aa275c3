"""An oracle bound to its rows' data, which losses, layers and metrics are written against."""

import copy
import hashlib
import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cilo_torch._autograd import untracked
from cilo_torch._checks import require_finite
from cilo_torch.oracles._equations import tying_families
from cilo_torch.oracles._given import Shape
from cilo_torch.oracles._repeated import RepeatedSolves
from cilo_torch.oracles._ties import TIE_TOLERANCE, unit_rows, worst_of_ties

if TYPE_CHECKING:
    from cilo_torch.oracles._base import Oracle
    from cilo_torch.oracles._hull import Hull


class LimitWarning(RuntimeWarning):
    """A decision stopped at a limit from `Oracle.with_limits`, since its costs had no best one."""


class Problem:
    """The feasible set of each row of a batch. `oracle.bind(given)` makes one.

    It works on *lifted* costs and decisions, for which every problem is a minimisation of their
    dot product. Lifting negates rewards and zeroes the costs of unavailable items. If there are
    known costs, it appends a cost of 1, and a lifted decision ends with its known cost.

    A problem can be passed as `given=` anywhere, which saves preparing its rows again.
    `problem[rows]` takes some of them.

    Attributes:
        oracle: The oracle that was bound.
        given: The checked values by name, each with its rows along one dimension.
        shape: The leading dimensions of the costs. It is None if all rows share one set.
        available: Which of each row's costs count, as (rows, dim). None means all.
        kept: After `drop_infeasible`, the numbers of the rows that are left.
    """

    given: Mapping[str, Tensor] = {}
    shape: Shape | None = None
    available: Tensor | None = None
    kept: Tensor | None = None
    # What `Oracle.minimize` gets besides the costs. Its tensors have an entry for each row.
    _keywords: Mapping[str, Any] = {}
    # Under `torch.func.vmap`, the keywords hold this many batches of rows.
    _batches = 1
    _known_best: tuple[Tensor, Tensor] | None = None

    def __init__(self, oracle: "Oracle") -> None:
        self.oracle = oracle

    @property
    def sign(self) -> int:
        """1 for costs and -1 for rewards. It turns a lifted objective into the user's own."""
        return -1 if self.oracle.maximize else 1

    @property
    def width(self) -> int:
        """The length of a lifted row: `dim`, and one more if there are known costs."""
        return self.oracle.dim + (self.oracle._known_costs is not None)

    @property
    def varies(self) -> bool:
        """Whether rows have feasible sets of their own."""
        return self.shape is not None

    @property
    def open_variables(self) -> list[str]:
        """As `Oracle.open_variables`, less those that `given` bounds in every row."""
        return self.oracle._open_variables(self._keywords)

    @property
    def knows_best(self) -> bool:
        """Whether `best` has its answer already, from `with_best`."""
        return self._known_best is not None

    def lift(self, costs: Tensor, name: str = "costs") -> Tensor:
        """Check (..., dim) costs, and lift them in at least float32. Gradients flow through."""
        oracle = self.oracle
        if not isinstance(costs, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(costs).__name__}")
        if costs.shape[-1:] != (oracle.dim,):
            raise ValueError(
                f"each row of {name} must have {oracle.dim} entries, "
                f"but the shape is {tuple(costs.shape)}"
            )
        if costs.dtype not in (torch.float32, torch.float64):
            costs = costs.float()
        if self.shape is not None:
            self._require_rows(costs, name)
            costs = self.masked(costs)
        untracked(partial(require_finite, name), costs)
        if oracle._known_costs is not None:
            costs = nn.functional.pad(costs, (0, 1), value=1.0)
        return -costs if oracle.maximize else costs

    def lift_pair(self, predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        """Lift predicted and true costs to one dtype. The true costs are a target: no gradient."""
        if np.shape(predicted) != np.shape(true):
            raise ValueError(
                f"predicted costs have shape {tuple(np.shape(predicted))}, but true costs have "
                f"shape {tuple(np.shape(true))}; both must be (..., {self.oracle.dim})"
            )
        predicted = self.lift(predicted, "predicted costs")
        true = self.lift(true, "true costs").detach()
        if predicted.dtype != true.dtype:
            return predicted.double(), true.double()
        return predicted, true

    def lift_decisions(self, decisions: Tensor) -> Tensor:
        """Check decisions that were made elsewhere, (rows, dim), and lift them, in float64.

        Variables that a decision does not show are taken to have had the best known cost that it
        allows. A decision may instead end with its known cost. A constraint may be missed by 0.1%.

        Raises:
            InfeasibleError: For rows that the problem does not allow. With a solver of your own,
                that is certain to be noticed only in decisions of zeros and ones.
        """
        from cilo_torch.oracles._taken import lift_taken  # It knows every oracle, as `hull` does.

        if decisions.ndim != 2 or decisions.shape[1] not in (self.oracle.dim, self.width):
            raise ValueError(
                f"decisions must have shape (rows, {self.oracle.dim}), with an entry for each "
                f"cost, got {tuple(decisions.shape)}"
            )
        require_finite("decisions", decisions)
        if self.shape is not None:
            self._require_rows(decisions, "decisions")
        return lift_taken(self.to("cpu"), decisions.detach().cpu().double())

    def masked(self, values: Tensor) -> Tensor:
        """(..., dim) values, with zero for each item that is not available."""
        if self.available is None or not values.numel():
            return values
        stacked = values.reshape(-1, *self.available.shape)
        return stacked.where(self.available.to(values.device), 0).reshape(values.shape)

    def unlift(self, decisions: Tensor, like: Tensor) -> Tensor:
        """Lifted decisions as the oracle returns them for the costs `like`."""
        if self.oracle._known_costs is not None:
            decisions = decisions[..., :-1]
        return decisions.to(like.dtype) if like.is_floating_point() else decisions

    def minimize(self, costs: Tensor) -> Tensor:
        """The best lifted decisions for lifted costs, with no gradient.

        The costs may have more leading dimensions than the problem, such as one for samples.
        """
        return self.from_variables(untracked(self._solve_variables, costs))

    def repeated(self, count: int) -> RepeatedSolves:
        """A solver for a batch of this many rows, for a loss that solves them several times."""
        return RepeatedSolves(self, count)

    def solves_on_cpu(self, costs: Tensor) -> bool:
        """Whether these costs are solved on the CPU, even if they lie on another device."""
        return costs.is_cpu or not self.oracle._works_on(costs, self._keywords)

    def best(self, true: Tensor) -> Tensor:
        """As `minimize`, for true costs. It is an error if a row of them has no best decision."""
        if self._known_best is not None and self._known_best[0] is true:
            return self._known_best[1]
        self.require_bounded(true, "true costs", lenient=False)
        return self.minimize(true)

    def with_best(self, true: Tensor, decisions: Tensor | None) -> Self:
        """A copy whose `best(true)` needs no solve, since `decisions` are the oracle's answer."""
        if decisions is None:
            return self
        if decisions.shape != true.shape:
            expected = (*true.shape[:-1], self.oracle.dim)
            if decisions.shape == expected:  # They lack their known cost.
                return self
            raise ValueError(
                f"true decisions have shape {tuple(decisions.shape)}, "
                f"but true costs have shape {expected}"
            )
        untracked(partial(require_finite, "true decisions"), decisions)
        problem = object.__new__(type(self))  # `copy.copy` would slow a small training step.
        vars(problem).update(vars(self), _known_best=(true, decisions.detach().to(true.dtype)))
        return problem

    def worst_tied(self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE) -> Tensor:
        """As `minimize`, in float64 and with ties going to the worst true cost."""
        if not 0 < tol < 1:
            raise ValueError(f"tol must lie between 0 and 1, got {tol}")

        def solve(*pair: Tensor) -> Tensor:
            count = self.oracle._variable_count
            first, second = (self.variable_costs(rows.double()).reshape(-1, count) for rows in pair)
            keywords = self._keywords_for(first)
            first, second = (
                unit_rows(self.oracle._deciding_costs(costs, keywords)) for costs in (first, second)
            )
            worst = worst_of_ties(
                lambda rows, costs: self.oracle._solve(costs, select(keywords, rows)),
                lambda rows, costs, tilt: self.oracle._solve_worst(
                    costs, tilt, tol, select(keywords, rows)
                ),
                first,
                second,
                tol,
            )
            return worst.reshape(*pair[0].shape[:-1], count)

        if predicted.numel() == 0:
            return torch.zeros_like(predicted, dtype=torch.float64)
        return self.from_variables(untracked(solve, predicted, true))

    def objectives(
        self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE
    ) -> tuple[Tensor, Tensor]:
        """Each row's lifted true objective under `worst_tied`, and the best one, in float64."""
        exact = true.double()
        paid = (exact * self.worst_tied(predicted, exact, tol)).sum(-1)
        lowest = (exact * self.best(true if self.knows_best else exact)).sum(-1)
        if not self.oracle._is_built_in and (lowest - paid).sum() > 0.01 * lowest.abs().sum():
            raise ValueError(
                "decisions for the predicted costs beat the solver's own for the true costs, so it "
                f"does not optimise; check that maximize={self.oracle.maximize} is right"
            )
        return paid, lowest

    def require_bounded(self, costs: Tensor, name: str = "costs", *, lenient: bool = True) -> None:
        """Refuse lifted costs that have no best decision, which `minimize` solves within limits.

        If `lenient`, an oracle from `with_limits` gives a `LimitWarning` instead.
        """
        if self.oracle._is_open:
            untracked(partial(self._check_bounded, name, lenient), costs)

    def unbounded_rows(self, costs: Tensor) -> tuple[list[int], str]:
        """The rows of lifted costs that have no best decision, and the cause in the first."""
        if not (self.oracle._is_open and costs.numel()):
            return [], ""
        costs = self.variable_costs(costs.detach()).reshape(-1, self.oracle._variable_count)
        return self.oracle._runaways(costs, self._keywords_for(costs))

    def variables(self, costs: Tensor) -> Tensor:
        """The problem's own variables w at the optimum for lifted costs, (..., variables)."""
        return untracked(self._solve_variables, costs)

    def variable_costs(self, costs: Tensor) -> Tensor:
        """Lifted costs as costs of the problem's own variables, Mc + d. Gradients flow through."""
        oracle = self.oracle
        if oracle._cost_map is None and oracle._known_costs is None:
            return costs
        lifted = costs.double()  # Autocast leaves float64 alone.
        costs = lifted[..., : oracle.dim]
        if oracle._picked is not None:
            if oracle._known_costs is None:
                spread = costs.new_zeros(*costs.shape[:-1], oracle._variable_count)
            else:
                spread = lifted[..., -1:] * oracle._constant("_known_costs", lifted)
            return spread.scatter_add_(-1, self._picked_places(lifted), costs)
        if oracle._cost_map is not None:
            costs = costs @ oracle._constant("_cost_map", lifted).T
        if oracle._known_costs is not None:
            costs = costs.addcmul(lifted[..., -1:], oracle._constant("_known_costs", lifted))
        return costs

    def from_variables(self, variables: Tensor) -> Tensor:
        """The lifted decisions that these variables make. Gradients flow through."""
        oracle = self.oracle
        if oracle._cost_map is None and oracle._known_costs is None:
            return variables
        decisions = exact = variables.double()
        if oracle._picked is not None:
            decisions = exact.gather(-1, self._picked_places(exact))
        elif oracle._cost_map is not None:
            decisions = exact @ oracle._constant("_cost_map", exact)
        if oracle._known_costs is not None:
            known = exact @ oracle._constant("_known_costs", exact)
            decisions = torch.cat([decisions, known.unsqueeze(-1)], -1)
        return decisions.to(variables.dtype)

    def likely_ties(self) -> list[sparse.csr_array]:
        """Matrices whose rows, as lifted costs, probably make all decisions cost the same.

        They come from the problem's equations, as a flow's balance at each node. Test one first.
        """
        return tying_families(self.oracle, self.width)

    def hull(self) -> "Hull":
        """The convex hull of each row's set, for cvxpy. An integer program has no such form."""
        from cilo_torch.oracles._hull import hull_of  # It knows every oracle, and they know this.

        return hull_of(self)

    def linear_constraints(self) -> tuple[sparse.sparray, np.ndarray, np.ndarray]:
        """A matrix A, and the lower and upper bounds on (w, Aw), for the problem's variables w.

        The bounds are one vector for all rows, or one for each. They describe the `relaxed`
        problem. A solver of your own has none, and nor has a graph with cycles.
        """
        from cilo_torch.oracles._hull import lines_of

        return lines_of(self)

    def solve_variables(self, costs: Tensor) -> Tensor:
        """The best variables for costs of the variables themselves, both (rows, variables)."""
        self._require_solvable(costs)
        return self.oracle._solve(costs, self._keywords_for(costs))

    def digest(self) -> str:
        """A hash of the `given` values, by which a cache can tell whether it still holds."""
        digest = hashlib.sha256()
        for name, values in sorted(self.given.items()):
            digest.update(name.encode() + values.cpu().double().numpy().tobytes())
        return digest.hexdigest()

    def to(self, device: torch.device | str) -> Self:
        """A copy with its rows' data on a device. Otherwise the data moves in each solve."""
        return self._mapped(lambda values: values.to(device), self.shape)

    def __getitem__(self, rows: Tensor | slice | int) -> Self:
        if self.shape is None:
            return self
        chosen = torch.arange(math.prod(self.shape), device=getattr(rows, "device", "cpu"))[rows]
        places = chosen.reshape(-1)
        return self._mapped(lambda values: values[places.to(values.device)], tuple(chosen.shape))

    def __repr__(self) -> str:
        return f"Problem({self.oracle!r}, given={list(self.given)}, shape={self.shape})"

    def _mapped(self, change: Callable[[Tensor], Tensor], shape: Shape | None) -> Self:
        def changed(values: Any) -> Any:
            return change(values) if isinstance(values, Tensor) else values

        if self.shape is None:
            return self
        problem = copy.copy(self)
        problem.shape, problem.available = shape, changed(self.available)
        problem.kept, problem._known_best = changed(self.kept), None
        problem.given = {name: changed(values) for name, values in self.given.items()}
        problem._keywords = {name: changed(values) for name, values in self._keywords.items()}
        return problem

    def _picked_places(self, rows: Tensor) -> Tensor:
        """Along the last dimension, `gather` is much quicker than `index_select`."""
        return self.oracle._constant("_picked", rows).expand(*rows.shape[:-1], -1)

    def _require_solvable(self, costs: Tensor) -> None:
        """A loss can make NaN from finite input. On a GPU, looking would cost a wait."""
        if self.solves_on_cpu(costs):
            require_finite("the costs to solve for", costs)

    def _require_rows(self, costs: Tensor, name: str) -> None:
        assert self.shape is not None
        leading = tuple(costs.shape[:-1])
        for shape in (self.shape, (math.prod(self.shape),)):
            if leading[len(leading) - len(shape) :] == shape:
                return
        raise ValueError(
            f"the {name} have shape {tuple(costs.shape)}, but the values in given are for rows of "
            f"shape {self.shape}"
        )

    def _keywords_for(self, costs: Tensor) -> Mapping[str, Any]:
        """The keywords for flat rows of costs, which may hold several samples of each row."""
        if self.shape is None:
            return self._keywords
        rows = math.prod(self.shape)
        samples = len(costs) // (self._batches * rows)

        def fitted(values: Any) -> Any:
            if not isinstance(values, Tensor):
                return values
            values = values.to(costs.device)
            if samples == 1:
                return values
            batches = values.unflatten(0, (self._batches, 1, rows))
            return batches.expand(-1, samples, *batches.shape[2:]).flatten(0, 2)

        return {name: fitted(values) for name, values in self._keywords.items()}

    def _minimize_lifted(self, lifted: Tensor) -> Tensor:
        """`minimize` for costs straight from `lift`, which has checked them."""
        return self.from_variables(
            untracked(partial(self._solve_variables, is_checked=True), lifted)
        )

    def _solve_variables(self, lifted: Tensor, is_checked: bool = False) -> Tensor:
        oracle = self.oracle
        shape = (*lifted.shape[:-1], oracle._variable_count)
        if lifted.numel() == 0:
            return lifted.new_zeros(shape)
        if self.shape is not None:
            self._require_rows(lifted, "costs")
        costs = self.variable_costs(lifted).reshape(-1, shape[-1])
        if not is_checked:
            self._require_solvable(costs)
        return oracle._solve(costs, self._keywords_for(costs)).reshape(shape).to(lifted.dtype)

    def _check_bounded(self, name: str, lenient: bool, lifted: Tensor) -> None:
        rows, cause = self.unbounded_rows(lifted)
        if not rows:
            return
        others = f" (and {len(rows) - 1} more)" * (len(rows) > 1)
        message = f"row {rows[0]}{others} of the {name} makes the problem unbounded: {cause}"
        if not (lenient and self.oracle._has_limits):
            raise ValueError(f"{message}. Check the signs of those costs, or give it a bound")
        warnings.warn(
            f"{message}. The decision stops at the limit that was set for training, so check "
            "it before you use it, or give the variable a bound",
            LimitWarning,
            stacklevel=2,
        )


# What `given=` takes everywhere.
GivenValues = Mapping[str, Any] | Problem | None


def select(keywords: Mapping[str, Any], rows: Tensor | None) -> Mapping[str, Any]:
    if rows is None:
        return keywords
    return {
        name: values[rows] if isinstance(values, Tensor) else values
        for name, values in keywords.items()
    }
