"""An oracle bound to its rows' data, which losses, layers and metrics are written against."""

import copy
import hashlib
import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cilo_torch._autograd import is_compiling, untracked
from cilo_torch._checks import require_finite
from cilo_torch.oracles._contract.equations import tying_families
from cilo_torch.oracles._contract.given import InfeasibleError, Shape
from cilo_torch.oracles._contract.hull import Hull
from cilo_torch.oracles._contract.repeated import RepeatedSolves
from cilo_torch.oracles._contract.ties import TIE_TOLERANCE, unit_rows, worst_of_ties

if TYPE_CHECKING:
    from cilo_torch.oracles._contract.oracle import Oracle


class LimitWarning(RuntimeWarning):
    """A row's costs had no best decision, so its decision stopped at an artificial limit.

    This happens when a variable has no bound. `Oracle.with_limits` sets the limits.
    """


class Problem:
    """An oracle together with the data of each row of a batch. `oracle.bind(given)` makes one.

    Losses, layers and metrics solve through a problem, so they need not handle `given` themselves.
    You can also pass a problem as `given` anywhere, which saves checking and preparing its rows
    again. `problem[rows]` is the problem for some of the rows.

    Its methods work on *lifted* costs and decisions. In that form every problem is a minimisation,
    and `(costs * decisions).sum(-1)` is the whole objective. Lifting negates rewards, and sets the
    costs of unavailable items to zero. If the oracle has known costs (see `Oracle.with_objective`),
    lifting also appends a cost of 1 (or -1 for rewards), and each lifted decision ends with the
    known part of its objective. A lifted row has `width` entries.

    Args:
        oracle: The oracle. Calling the constructor is the same as `oracle.bind()`, with no `given`.

    Attributes:
        oracle: The oracle that was bound.
        given: The checked values by name, each with its rows flattened into the first dimension.
        shape: The leading dimensions that the costs must have. It is None if there is no `given`,
            so that all rows share one feasible set.
        available: Which of each row's costs count, as bools of shape `(rows, dim)`. None means all.
        kept: The indices of the rows that `drop_infeasible` kept, or None if it was not used.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import TopK
        >>> problem = TopK(3, maximize=True).bind({"k": [1, 2]})
        >>> lifted = problem.lift(torch.tensor([[3.0, 1.0, 4.0], [3.0, 1.0, 4.0]]))
        >>> lifted[0]
        tensor([-3., -1., -4.])
        >>> problem.minimize(lifted)
        tensor([[0., 0., 1.],
                [1., 0., 1.]])
        >>> problem[1].minimize(lifted[1])
        tensor([1., 0., 1.])
    """

    given: Mapping[str, Tensor] = {}
    shape: Shape | None = None
    available: Tensor | None = None
    kept: Tensor | None = None
    # What `Oracle.minimize` gets besides the costs. Its tensors have an entry for each row.
    _keywords: Mapping[str, Any] = {}
    # Under `torch.func.vmap`, the keywords hold this many batches of rows.
    _batches = 1
    _is_for_training = False
    _known_best: tuple[Tensor, Tensor] | None = None

    def __init__(self, oracle: "Oracle") -> None:
        self.oracle = oracle

    @property
    def sign(self) -> int:
        """1 for costs and -1 for rewards. A lifted objective times this is the original one."""
        return -1 if self.oracle.maximize else 1

    @property
    def width(self) -> int:
        """The length of a lifted row, which is `dim`, or `dim + 1` if there are known costs."""
        return self.oracle.dim + (self.oracle._known_costs is not None)

    @property
    def varies(self) -> bool:
        """Whether each row has its own feasible set, from `given`."""
        return self.shape is not None

    @property
    def open_variables(self) -> list[str]:
        """The names in `Oracle.open_variables`, except those that `given` bounds in every row."""
        return self.oracle._open_variables(self._keywords)

    @property
    def knows_best(self) -> bool:
        """Whether `with_best` has stored the best decisions for the true costs."""
        return self._known_best is not None

    @property
    def can_compile(self) -> bool:
        """Whether `torch.compile` can keep `lift`, `best` and `minimize` in its graph.

        It cannot for a pool, for a graph with cycles, or if variables lack bounds or have loose
        ones. With `given`, it can for most built-in problems other than linear programs.
        """
        oracle = self.oracle
        if oracle._is_open or oracle._clips_costs or oracle._reach is not None:
            return False
        is_plain = all(v is None or isinstance(v, (Tensor, int)) for v in self._keywords.values())
        return type(self) is Problem and is_plain and (oracle._is_built_in or not self.varies)

    def lift(self, costs: Tensor, name: str = "costs") -> Tensor:
        """Check costs, and convert them to the lifted form that the other methods take.

        Args:
            costs: The costs, `(..., dim)`. Those of available items must be finite.
            name: What to call the costs in an error message.

        Returns:
            The lifted costs, `(..., width)`, in at least float32. Gradients flow through.

        Examples:
            A 1 is appended for the known part of the objective, and rewards are negated:

            >>> import torch
            >>> from cilo_torch.oracles import Box
            >>> problem = Box(0, 1, maximize=True).with_objective(known_costs=[2]).bind()
            >>> problem.lift(torch.tensor([5.0]))
            tensor([-5., -1.])
        """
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
        _require_finite(name, costs)
        if oracle._known_costs is not None:
            costs = nn.functional.pad(costs, (0, 1), value=1.0)
        return -costs if oracle.maximize else costs

    def lift_forecast(self, predicted: Tensor) -> Tensor:
        """Check and lift a model's output, so that `minimize` and `variables` can take it.

        Args:
            predicted: The predicted costs, `(..., dim)`, or the scenarios of a `Plan`.
        """
        return self.lift(predicted, "predicted costs")

    def as_forecast(self, values: Tensor) -> Tensor:
        """Return the forecast that is sure of these values, such as the true ones.

        Args:
            values: A value for each item, plain or lifted.
        """
        return values

    def decide(self, predicted: Tensor) -> Tensor:
        """Return the lifted decisions for a model's output, in float64.

        Args:
            predicted: The predicted costs, `(..., dim)`, or the scenarios of a `Plan`.
        """
        return self.minimize(self.lift_forecast(predicted.double()))

    def realised(self, decisions: Tensor, true: Tensor) -> Tensor:
        """Return each decision's true objective, `(...)`, as `Oracle.realised` describes.

        Args:
            decisions: The decisions, plain or lifted.
            true: The true costs, `(..., dim)`, not lifted.
        """
        if decisions.shape not in (true.shape, (*true.shape[:-1], self.width)):
            raise ValueError(
                f"the decisions have shape {tuple(decisions.shape)}, but the true costs have "
                f"shape {tuple(true.shape)}"
            )
        if decisions.shape[-1] < self.width:
            completed = self.lift_decisions(decisions.reshape(-1, self.oracle.dim))
            decisions = completed.reshape(*true.shape[:-1], -1)
        return self.sign * self._paid(decisions, self.lift(true.double(), "true costs"))

    def lift_pair(self, predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        """Check and lift predicted and true costs, and give them the same dtype.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.

        Returns:
            Both lifted, each `(..., width)`. Gradients flow through the predicted costs only.
        """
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
        """Check that decisions made elsewhere, such as in a log, are feasible, and lift them.

        Records are often rounded, so a decision may miss a constraint by 0.1%.

        Args:
            decisions: The decisions, `(rows, dim)`. With known costs, each may have the known part
                of its objective as one more entry. Otherwise that part is worked out, and any
                variables that the decision does not fix are assumed to have had their best values.

        Returns:
            The lifted decisions, `(rows, width)`, in float64 on the CPU.

        Raises:
            InfeasibleError: For decisions that the problem does not allow. With a solver of your
                own, this is certain to be noticed only in decisions of zeros and ones.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> problem = Simplex(2).with_objective(known_costs=[5, 7]).bind()
            >>> problem.lift_decisions(torch.tensor([[0.0, 1.0]]))
            tensor([[0., 1., 7.]], dtype=torch.float64)
        """
        if decisions.ndim != 2 or decisions.shape[1] not in (self.oracle.dim, self.width):
            raise ValueError(
                f"decisions must have shape (rows, {self.oracle.dim}), with an entry for each "
                f"cost, got {tuple(decisions.shape)}"
            )
        require_finite("decisions", decisions)
        if self.shape is not None:
            self._require_rows(decisions, "decisions")
        return self.oracle._lift_taken(self.to("cpu"), decisions.detach().cpu().double())

    def masked(self, values: Tensor) -> Tensor:
        """Set the entries of unavailable items to zero.

        Args:
            values: A value for each item, `(..., dim)`.
        """
        if self.available is None or not values.numel():
            return values
        stacked = values.reshape(-1, *self.available.shape)
        return stacked.where(self.available.to(values.device), 0).reshape(values.shape)

    def unlift(self, decisions: Tensor, like: Tensor) -> Tensor:
        """Convert lifted decisions to the form that calling the oracle returns.

        Args:
            decisions: Lifted decisions, `(..., width)`.
            like: The original costs. If they are floating point, the result takes their dtype.

        Returns:
            The decisions, `(..., dim)`.
        """
        if self.oracle._known_costs is not None:
            decisions = decisions[..., :-1]
        return decisions.to(like.dtype) if like.is_floating_point() else decisions

    def minimize(self, costs: Tensor) -> Tensor:
        """Find the best lifted decisions for lifted costs.

        If a row's costs make the problem unbounded, it gets the best decision within artificial
        limits and no error is raised. See `require_bounded` and `Oracle.with_limits`.

        Args:
            costs: Lifted costs, `(..., width)`. They may have extra dimensions before those of the
                problem's rows, such as one for random samples.

        Returns:
            The lifted decisions, of the same shape and with no gradient.

        Examples:
            The last entry is the known cost of the chosen item:

            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> problem = Simplex(2).with_objective(known_costs=[5, 7]).bind()
            >>> problem.minimize(problem.lift(torch.tensor([4.0, 1.0])))
            tensor([0., 1., 7.])
        """
        if is_compiling() and self.can_compile:
            return self._minimize_in_graph(costs.detach())
        return self.from_variables(untracked(self._solve_variables, costs))

    def for_training(self) -> Self:
        """Return the problem as losses and layers solve it, which is usually this one.

        If `Oracle.with_limits` found loose bounds, its decisions stay within the limits, unless
        some row's `given` allows no such decision. Its `best` also takes negative costs on a graph
        with cycles, since a loss may be given a log's estimates, and reports no regret.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Box
            >>> problem = Box(2, 1e6).with_limits(torch.tensor([[1.0]])).bind()
            >>> negative = torch.tensor([-1.0])
            >>> problem.minimize(negative).item(), problem.for_training().minimize(negative).item()
            (1000000.0, 20.0)
        """
        if self.oracle._reach is None and not self.oracle._clips_costs:
            return self
        problem = copy.copy(self)
        problem._is_for_training = True

        def limit(_: Tensor) -> None:
            limited = self.oracle._within_reach()
            rows = {name: values.cpu() for name, values in self.given.items()}
            with suppress(InfeasibleError):
                problem._keywords = self._keywords and limited._prepared(rows)
                problem.oracle = limited

        if self.oracle._reach is not None:
            untracked(limit, torch.empty(0))
        return problem

    def repeated(self, count: int) -> RepeatedSolves:
        """Make a `RepeatedSolves`, for a loss that solves the same rows several times in a step.

        Args:
            count: The number of rows in the batch.
        """
        return RepeatedSolves(self, count)

    def solves_on_cpu(self, costs: Tensor) -> bool:
        """Say whether these costs would be solved on the CPU, even if they are on another device.

        Args:
            costs: The costs to be solved.
        """
        return costs.is_cpu or not self.oracle._works_on(costs, self._keywords)

    def best(self, true: Tensor) -> Tensor:
        """Find the best lifted decisions for the true costs, or reuse those from `with_best`.

        Args:
            true: Lifted true costs, `(..., width)`.

        Returns:
            The lifted decisions, of the same shape and with no gradient.

        Raises:
            ValueError: If a row's costs make the problem unbounded, or are negative on a graph with
                cycles. `minimize` tolerates both.
        """
        if self._known_best is not None and self._known_best[0] is true:
            return self._known_best[1]
        self.require_bounded(true, "true costs", lenient=False)
        return self.minimize(self.as_forecast(true))

    def with_best(self, true: Tensor, decisions: Tensor | None) -> Self:
        """Return a copy whose `best(true)` returns `decisions` without solving.

        Args:
            true: Lifted true costs, `(..., width)`. `best` must be passed this same tensor object.
            decisions: Their best lifted decisions, of the same shape. If this is None, or lacks the
                entry for known costs, the problem is returned unchanged.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> true = torch.tensor([[3.0, 1.0]])
            >>> problem = Simplex(2).bind().with_best(true, torch.tensor([[0.0, 1.0]]))
            >>> problem.knows_best, problem.best(true)
            (True, tensor([[0., 1.]]))
        """
        if decisions is None:
            return self
        if decisions.shape != (*true.shape[:-1], self.width):
            expected = (*true.shape[:-1], self.oracle.dim)
            if decisions.shape == expected:  # They lack their known cost.
                return self
            raise ValueError(
                f"true decisions have shape {tuple(decisions.shape)}, "
                f"but true costs have shape {expected}"
            )
        _require_finite("true decisions", decisions)
        problem = object.__new__(type(self))  # `copy.copy` would slow a small training step.
        vars(problem).update(vars(self), _known_best=(true, decisions.detach().to(true.dtype)))
        return problem

    def worst_tied(self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE) -> Tensor:
        """Minimise the predicted costs, and break ties towards the worst true cost.

        Args:
            predicted: Lifted predicted costs, `(..., width)`.
            true: Lifted true costs, of the same shape.
            tol: The tolerance for a tie, as in `Oracle.worst_tied`.

        Returns:
            The lifted decisions, `(..., width)`, in float64.
        """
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
        """Find what each row's predicted decision really costs, and the least that it could cost.

        The difference between the two is the row's *regret*.

        Args:
            predicted: Lifted predicted costs, `(..., width)`.
            true: Lifted true costs, of the same shape.
            tol: The tolerance for a tie, as in `Oracle.worst_tied`.

        Returns:
            The lifted true objective of the decision from `worst_tied`, and that of the best
                decision. Each is `(...)`, in float64.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> predicted, true = torch.tensor([1.0, 2.0]), torch.tensor([5.0, 3.0])
            >>> paid, lowest = Simplex(2).bind().objectives(predicted, true)
            >>> paid.item(), lowest.item()
            (5.0, 3.0)
        """
        exact = true.double()
        paid = self._paid(self.worst_tied(predicted, exact, tol), exact)
        lowest = self._paid(self.best(true if self.knows_best else exact), exact)
        if not self.oracle._is_built_in and (lowest - paid).sum() > 0.01 * lowest.abs().sum():
            raise ValueError(
                "the oracle's solver does not optimise: under the true costs, its decisions for "
                "the predicted costs are better than its decisions for the true costs. Check the "
                f"solver, and that maximize={self.oracle.maximize} is right"
            )
        return paid, lowest

    def require_bounded(self, costs: Tensor, name: str = "costs", *, lenient: bool = True) -> None:
        """Raise a `ValueError` if the costs of some row make the problem unbounded.

        Args:
            costs: Lifted costs, `(..., width)`.
            name: What to call the costs in the message.
            lenient: Whether an oracle from `Oracle.with_limits` gives a `LimitWarning` instead.
                False is for true costs, whose best decision must be known. It also refuses negative
                costs on a graph with cycles.
        """
        if self.oracle._is_open:
            untracked(partial(self._check_bounded, name, lenient), costs)
        if self.oracle._clips_costs and not (lenient or self._is_for_training) and costs.numel():
            untracked(partial(self._check_exact, name), costs)

    def unbounded_rows(self, costs: Tensor) -> tuple[list[int], str]:
        """Find the rows whose costs make the problem unbounded, so that no decision is best.

        Args:
            costs: Lifted costs, `(..., width)`.

        Returns:
            The indices of those rows, with the leading dimensions flattened, and the cause in the
                first of them. Both are empty if there is no such row.
        """
        if not (self.oracle._is_open and costs.numel()):
            return [], ""
        costs = self.variable_costs(costs.detach()).reshape(-1, self.oracle._variable_count)
        return self.oracle._runaways(costs, self._keywords_for(costs))

    def variables(self, costs: Tensor) -> Tensor:
        """Find the best values of the problem's own variables, as in `Oracle.variables`.

        Args:
            costs: Lifted costs, `(..., width)`.

        Returns:
            All variables in one tensor, `(..., variables)`. `variable_names` gives their names.
        """
        return untracked(self._solve_variables, costs)

    def named(self, variables: Tensor) -> dict[str, Tensor]:
        """Split the result of `variables` by name, as `Oracle.variables` does.

        Args:
            variables: The values of all variables, `(..., variables)`.
        """
        naming = self.oracle._naming
        return {"decision": variables} if naming is None else naming.arrays(variables)

    def outcome(self, variables: Tensor, true: Tensor) -> dict[str, Tensor]:
        """Return, by name, the values that a backtest can carry into the next period.

        That is the variables, and for a `Newsvendor` also "leftover".

        Args:
            variables: The values of all variables, `(..., variables)`.
            true: What came true, `(..., dim)`.
        """
        return self.named(variables)

    def variable_costs(self, costs: Tensor) -> Tensor:
        """Convert lifted costs to a cost for each of the problem's own variables.

        This is Mc + d in the terms of `Oracle.with_objective`, negated for rewards.

        Args:
            costs: Lifted costs, `(..., width)`.

        Returns:
            The variables' costs, `(..., variables)`. Gradients flow through.
        """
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
        """Convert values of the problem's own variables to lifted decisions.

        Args:
            variables: The values, `(..., variables)`.

        Returns:
            The lifted decisions, `(..., width)`. Gradients flow through.
        """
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
        """List lifted costs under which all decisions probably have the same objective.

        A model that predicts such costs decides nothing, so some losses guard against them. The
        candidates are a constant cost and the problem's equations, such as the balance of flow at
        each node of a graph. They are only guesses, so test them before relying on them.

        Returns:
            Sparse matrices of shape `(count, width)`, in which each row is one such cost vector.
        """
        oracle = self.oracle
        is_mixed = oracle._cost_map is not None and oracle._picked is None
        equations = [] if is_mixed else oracle._equations()
        return tying_families(equations, oracle._picked, oracle.dim, self.width)

    def hull(self) -> "Hull":
        """Describe the convex hull of each row's feasible set as cvxpy constraints, in a `Hull`.

        Raises:
            ValueError: For an integer program, a knapsack, a tour, a graph with cycles or a solver
                of your own. For the first three, use `Oracle.relaxed` first.
        """
        return self.oracle._hull(self)

    def linear_constraints(self) -> tuple[sparse.sparray, np.ndarray, np.ndarray]:
        """Describe each row's feasible set by linear constraints on the problem's variables.

        The constraints are

            lower ≤ (w, Aw) ≤ upper

        where (w, Aw) is the vector of variables w followed by the product Aw. They describe the
        relaxation (see `Oracle.relaxed`), so they do not require whole numbers.

        Returns:
            The sparse matrix A of shape `(constraints, variables)`, then `lower` and `upper`. Each
                bound is an array of shape `(variables + constraints,)` that all rows share, or has
                one such vector for each row.

        Raises:
            ValueError: If no single matrix describes all rows, as with a solver of your own, a
                graph with cycles, or a knapsack whose weights come from `given`.

        Examples:
            Two shares lie between 0 and 1, and their sum is exactly 1:

            >>> from cilo_torch.oracles import Simplex
            >>> matrix, lower, upper = Simplex(2).bind().linear_constraints()
            >>> matrix.toarray(), lower, upper
            (array([[1., 1.]]), array([0., 0., 1.]), array([1., 1., 1.]))
        """
        given = {name: rows.cpu().numpy() for name, rows in self.given.items()}
        return self.oracle._linear_constraints(given, self._keywords)

    def solve_variables(self, costs: Tensor) -> Tensor:
        """Minimise costs that are stated for the problem's own variables.

        Args:
            costs: A cost for each variable, `(rows, variables)`, as from `variable_costs`.

        Returns:
            The best values of the variables, of the same shape.
        """
        self._require_solvable(costs)
        return self.oracle._solve(costs, self._keywords_for(costs))

    def digest(self) -> str:
        """Hash the values in `given`, so that a cache can tell whether they have changed."""
        digest = hashlib.sha256()
        for name, values in sorted(self.given.items()):
            digest.update(name.encode() + values.cpu().double().numpy().tobytes())
        return digest.hexdigest()

    def to(self, device: torch.device | str) -> Self:
        """Return the problem with its rows' data on a device, which saves moving it in each solve.

        Args:
            device: The device of the costs that will be solved.
        """
        return self._mapped(lambda values: values.to(device), self.shape)

    def __getitem__(self, rows: Tensor | slice | int) -> Self:
        if self.shape is None:
            return self
        if isinstance(rows, slice) and rows.step is None:  # Views need no indices from the host.
            start, stop, _ = rows.indices(math.prod(self.shape))
            return self._mapped(lambda values: values[rows], (max(stop - start, 0),))
        chosen = torch.arange(math.prod(self.shape), device=getattr(rows, "device", "cpu"))[rows]
        places = chosen.reshape(-1)
        return self._mapped(lambda values: values[places.to(values.device)], tuple(chosen.shape))

    def __repr__(self) -> str:
        return f"Problem({self.oracle!r}, given={list(self.given)}, shape={self.shape})"

    def _paid(self, decisions: Tensor, true: Tensor) -> Tensor:
        """`realised`, where all is lifted and lower is better."""
        return (true * decisions.to(true)).sum(-1)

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
        """A loss can make NaN from finite input. On a GPU, checking would force a sync."""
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

    def _minimize_in_graph(self, costs: Tensor) -> Tensor:
        """`minimize` as one operation, which `tracing.py` defines."""
        if costs.numel() == 0:
            return torch.zeros_like(costs)
        if self.shape is not None:
            self._require_rows(costs, "costs")
        numbers = {name: int(v) for name, v in self._keywords.items() if isinstance(v, int)}
        tensors = {name: v for name, v in self._keywords.items() if name not in numbers}
        return torch.ops.cilo_torch.minimize(
            costs.reshape(-1, self.width),
            list(tensors.values()),
            list(numbers.values()),
            "\n".join([*tensors, *numbers]),
            self.oracle._reference,
        ).reshape(costs.shape)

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

    def _check_exact(self, name: str, lifted: Tensor) -> None:
        costs = self.variable_costs(lifted).reshape(-1, self.oracle._variable_count)
        self.oracle._require_exact(costs, self._keywords_for(costs), name)

    def _check_bounded(self, name: str, lenient: bool, lifted: Tensor) -> None:
        rows, cause = self.unbounded_rows(lifted)
        if not rows:
            return
        others = f" (and {len(rows) - 1} more)" * (len(rows) > 1)
        message = f"row {rows[0]}{others} of the {name} makes the problem unbounded: {cause}"
        if not (lenient and self.oracle._has_limits):
            raise ValueError(
                f"{message}. Check the signs of those costs, or give the variable a bound"
            )
        warnings.warn(
            f"{message}. The decision stops at the limit that was set for training, so check "
            "it before you use it, or give the variable a bound",
            LimitWarning,
            stacklevel=2,
        )


GivenValues = Mapping[str, Any] | Problem | None
"""The type of every `given` argument, which holds the problem data that differs from row to row.

It is a dict from names to tensors, arrays or lists with an entry for each row, or a `Problem` from
`Oracle.bind`. None means that all rows share the problem that the oracle was built with.
"""


def _require_finite(name: str, values: Tensor) -> None:
    """A compiled graph has no values to look at. A solve on the CPU checks its own costs."""
    if not is_compiling():
        untracked(partial(require_finite, name), values)


def select(keywords: Mapping[str, Any], rows: Tensor | None) -> Mapping[str, Any]:
    if rows is None:
        return keywords
    return {
        name: values[rows] if isinstance(values, Tensor) else values
        for name, values in keywords.items()
    }
