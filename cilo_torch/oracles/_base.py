"""The contract that every oracle keeps."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from cilo_torch._autograd import OptimalValue, eager, is_recording
from cilo_torch._checks import at_most, finite_array, require_finite, whole_number
from cilo_torch.oracles._binding import bind_values, prepared
from cilo_torch.oracles._effort import Effort
from cilo_torch.oracles._given import Given, require_names
from cilo_torch.oracles._keywords import keywords_of, require_keywords
from cilo_torch.oracles._naming import Naming
from cilo_torch.oracles._problem import GivenValues, Problem
from cilo_torch.oracles._ties import TIE_TOLERANCE
from cilo_torch.oracles._tracing import can_compile, reference_to, solve_in_graph

MOST_COSTS = 100_000_000
_NOTICEABLE_TILT = 1e-3


class Oracle(nn.Module):
    """Maps costs c to a decision w that minimises (or maximises) c·w over a feasible set.

    The keyword `given` gives each row a set of its own. It is a dict from a name to values whose
    leading dimensions are those of the costs. A name that is left out keeps the value that the
    oracle was built with. For an oracle of your own, write `minimize`:

    >>> class Cheapest(Oracle):
    ...     def minimize(self, costs):
    ...         return nn.functional.one_hot(costs.argmin(1), self.dim)
    >>> Cheapest(3, maximize=True)(torch.tensor([3.0, 1.0, 4.0]))
    tensor([0., 0., 1.])

    Attributes:
        dim: The number of costs in a row.
        maximize: Whether the costs are rewards.
        stopped_early: How many solves have ended at the limits of `with_effort`, without proof
            that their decision is the best.
    """

    # The names with an underscore are shared with `Problem`, which is this class's other half.
    _is_built_in = _is_open = _has_limits = _is_binary = _is_integer = False
    _effort = Effort()
    stopped_early = 0
    # Each cost's variable, where the cost map does no more than pick those.
    _picked: NDArray[np.int64] | None = None

    def __init__(self, dim: int, *, maximize: bool = False) -> None:
        super().__init__()
        if not isinstance(maximize, bool | np.bool_):
            raise TypeError(f"maximize must be True or False, got {maximize!r}")
        self.dim = self._variable_count = whole_number("dim", dim)
        at_most("costs in a row", self.dim, MOST_COSTS)
        self.maximize = bool(maximize)
        self._cost_map: NDArray[np.float64] | None = None
        self._known_costs: NDArray[np.float64] | None = None
        self._naming: Naming | None = None
        self._constants: dict[tuple[str, torch.device, torch.dtype], Tensor] = {}
        self._reference = reference_to(self)

    def minimize(self, costs: Tensor, /, **given: Any) -> Tensor:
        """The decisions with the lowest cost, (rows, dim) -> (rows, dim). A subclass writes this.

        It is always a minimisation, since rewards arrive negated. The costs are finite, of any
        sign, float32 or float64, and need no gradient. Each keyword is a tensor on their device,
        with an entry for each row. Its parameters' names are those that `given` may have.
        """
        raise NotImplementedError(f"{type(self).__name__} must define minimize(costs, **given)")

    def prepare(self, /, *_: Any, **given: Any) -> dict[str, Any]:
        """Turn `given` into the keywords of `minimize`, once for each `bind`.

        A subclass can raise an `InfeasibleError` here, or do work that many solves share. It gets
        tensors on the CPU. Those that it returns must have an entry for each row, and any other
        value is passed on whole.
        """
        return given

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, and what each must hold."""
        return self._keywords()[0]

    def bind(
        self,
        given: GivenValues = None,
        like: Tensor | None = None,
        *,
        drop_infeasible: bool = False,
    ) -> Problem:
        """Check and prepare each row's data, once for any number of solves.

        Args:
            given: The values by name, or a `Problem` that holds them.
            like: Costs, whose leading dimensions the values must have.
            drop_infeasible: Whether to leave out the rows that allow no decision, in place of an
                `InfeasibleError`. `problem.kept` then lists the others.
        """
        if given is None:
            return Problem(self)
        shape = tuple(like.shape[:-1]) if isinstance(like, Tensor) else None
        if isinstance(given, Problem):
            return self._rebound(given, shape)
        if not isinstance(given, Mapping):
            raise TypeError(f"given must be a dict of tensors by name, got {type(given).__name__}")
        return bind_values(self, given, shape, drop_infeasible) if given else Problem(self)

    def forward(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """The best decisions, (..., dim) -> (..., dim), with no gradient."""
        if not _is_in_graph(given):
            return self._decide(costs, given)
        decisions = solve_in_graph(self, costs, given)[..., : self.dim]
        return decisions.to(costs.dtype) if costs.is_floating_point() else decisions

    def value(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """The best objective, (..., dim) -> (...). Its gradient is the decision."""
        if not _is_in_graph(given):
            return self._value(costs, given)
        lifted = solve_in_graph(self, costs, given)
        decisions, known = lifted[..., : self.dim], lifted[..., self.dim :].sum(-1)
        # An item that is not available may have any cost, even NaN.
        return (costs.where(decisions != 0, 0) * decisions).sum(-1) + known

    @eager
    def _decide(self, costs: Tensor, given: GivenValues) -> Tensor:
        problem, lifted = self._ready(costs, given)
        return problem.unlift(problem._minimize_lifted(lifted), costs)

    @eager
    def _value(self, costs: Tensor, given: GivenValues) -> Tensor:
        problem, lifted = self._ready(costs, given)
        return problem.sign * OptimalValue.apply(lifted, problem._minimize_lifted(lifted))

    @eager
    def worst_tied(
        self,
        predicted: Tensor,
        true: Tensor,
        tol: float = TIE_TOLERANCE,
        *,
        given: GivenValues = None,
    ) -> Tensor:
        """Of the decisions that are best for `predicted`, the one that is worst for `true`.

        With each row of costs scaled to a largest magnitude of 1, a decision ties with the best
        when it loses at most `tol` in predicted objective for each unit it loses in true objective.
        Where a row's costs differ widely in size, that loss must also be within `tol` of the
        predicted costs in which the two decisions differ, so a huge cost elsewhere has no say.
        """
        problem, _ = self._ready(predicted, given, "predicted costs")
        decisions = problem.worst_tied(*problem.lift_pair(predicted, true), tol)
        return problem.unlift(decisions, predicted)

    @eager
    def variables(self, costs: Tensor, given: GivenValues = None) -> dict[str, Tensor]:
        """The problem's own variables at the optimum, by name.

        Under a `cost_map` these are w, where calling the oracle gives Mᵀw.
        """
        if is_recording():
            variables = solve_in_graph(self, costs, given, variables=True)
        else:
            problem, lifted = self._ready(costs, given)
            variables = problem.variables(lifted)
        return {"decision": variables} if self._naming is None else self._naming.arrays(variables)

    def with_objective(
        self, *, cost_map: ArrayLike | None = None, known_costs: ArrayLike | None = None
    ) -> Self:
        """A copy whose objective is (Mc + d)·w, where only c is predicted.

        Args:
            cost_map: M, of shape (variables, dim). By default the present map, or the identity.
            known_costs: d, one for each variable. They add to any that it already has.

        >>> from cilo_torch.oracles import Box
        >>> trade = Box([0, 0], [1, 1]).with_objective(cost_map=[[1], [-1]], known_costs=[1, 1])
        >>> trade.value(torch.tensor([[-3.0], [0.5]]))
        tensor([-2.,  0.])
        """
        oracle = copy.deepcopy(self)
        oracle._set_objective(self._cost_map if cost_map is None else cost_map, known_costs)
        if self._known_costs is not None:
            added = 0 if oracle._known_costs is None else oracle._known_costs
            oracle._set_objective(oracle._cost_map, self._known_costs + added)
        return oracle

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        """A copy for training on an unbounded set. For a bounded set it is the oracle itself.

        Each variable that has no bound gets a limit, at least ten times beyond its values in the
        best decisions for these `costs`. A row that has a best decision still gets it. A row that
        has none gets the best one within the limits, with a `LimitWarning` in place of an error.
        Limits from an earlier call are never narrowed.
        """
        return self

    def with_effort(self, *, time_limit: float | None = None, gap: float = 0.0) -> Self:
        """A copy whose integer solves may stop early, with the best decision found by then.

        `stopped_early` counts such solves. It applies to integer programs, to tours, and to
        knapsacks that go to HiGHS. Other oracles stay exact.

        Args:
            time_limit: The seconds for one row. A solve goes on until it has some feasible
                decision. The answers then depend on the machine's speed.
            gap: A solve stops once its decision is provably within this share of the best
                objective.
        """
        oracle = copy.deepcopy(self)
        oracle._effort, oracle.stopped_early = Effort(time_limit, gap), 0
        return oracle

    def relaxed(self) -> "Oracle":
        """The same problem without whole numbers, which is far quicker to solve.

        Train a loss on it, and judge the model on this oracle. A tour is relaxed to shares of edges
        that add up to 2 at each city, and lazy constraints are left out. An oracle whose best
        decisions need no whole numbers returns itself.
        """
        if not self._is_built_in:
            raise ValueError(
                f"this {type(self).__name__.lstrip('_')} runs a solver that cannot be relaxed; "
                "state the relaxation as an oracle of its own"
            )
        if not self._is_integer:
            return self
        relaxed = self._relaxation()
        relaxed._set_objective(self._cost_map, self._known_costs)
        return relaxed

    @property
    def exact(self) -> "Oracle":
        """The oracle to judge and to decide with. It is this one, unless this is a `Pool`."""
        return self

    def tuned_to(self, costs: Tensor) -> Self:
        """An oracle for the same problem that may solve costs like these (..., dim) sooner.

        A `LinearProgram` starts its solves from the best decision for their mean. Objectives stay
        the same, though a tie may go to another decision. If nothing is gained, it returns itself.
        """
        return self

    def resized(self, dim: int) -> Self:
        """The same problem for another number of items, such as a larger group of candidates.

        It needs an oracle that holds nothing for each item, as `TopK` and `Simplex` do.
        """
        raise ValueError(
            f"this {type(self).__name__.lstrip('_')} was built for {self.dim} items, so it cannot "
            f"take {dim}"
        )

    @property
    def open_variables(self) -> list[str]:
        """The variables that a predicted cost can send to infinity. A bounded set has none."""
        return self._open_variables({})

    def extra_repr(self) -> str:
        return f"dim={self.dim}, maximize={self.maximize}"

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_constants": {}, "_reference": ""}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_reference": reference_to(self)})

    def _ready(
        self, costs: Tensor, given: GivenValues, name: str = "costs"
    ) -> tuple[Problem, Tensor]:
        problem = self.bind(given, costs)
        lifted = problem.lift(costs, name)
        problem.require_bounded(lifted, name)
        return problem, lifted

    def _rebound(self, problem: Problem, shape: tuple[int, ...] | None) -> Problem:
        problem = getattr(problem, "exact", problem)  # It may have been bound to a `Pool`.
        if problem.shape is None:
            return Problem(self)
        if shape not in (None, problem.shape):
            raise ValueError(
                f"the costs have rows of shape {shape}, but the values in given are for rows of "
                f"shape {problem.shape}"
            )
        if problem.oracle is self:
            return problem
        ours, theirs = (oracle._accepted(problem.given) for oracle in (self, problem.oracle))
        if any(ours[name] != theirs[name] for name in problem.given):
            raise ValueError(f"given was bound to {problem.oracle}, which is another problem")
        rows = {name: values.cpu() for name, values in problem.given.items()}
        return prepared(self, rows, problem.shape, drop_infeasible=False)

    def _accepted(self, given: Mapping[str, Any]) -> Mapping[str, Given]:
        accepts = self.accepts
        # A subclass that lists what it accepts means only those.
        if type(self).accepts is Oracle.accepts and self._keywords()[1]:
            return dict.fromkeys(given, Given(None, "any"))
        require_names(given, accepts, type(self).__name__.lstrip("_"))
        return accepts

    def _keywords(self) -> tuple[dict[str, Given], bool]:
        return keywords_of(self.minimize)

    def _prepared(self, rows: dict[str, Tensor]) -> Mapping[str, Any]:
        return self.prepare(**rows)

    def _solve(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        """`minimize`, which may change its costs in place, and whose answer is checked."""
        try:
            answer = self.minimize(costs.clone(), **keywords)
        except TypeError:
            require_keywords(self.minimize, keywords)
            raise
        name = f"{type(self).__name__}.minimize"
        if not isinstance(answer, Tensor | np.ndarray) or answer.shape != costs.shape:
            raise ValueError(
                f"{name} must return decisions of the costs' shape, {tuple(costs.shape)}, but it "
                f"returned {getattr(answer, 'shape', type(answer).__name__)}"
            )
        decisions = torch.as_tensor(answer).detach().to(costs)
        require_finite(f"the decisions from {name}", decisions)
        return decisions

    def _solve_again(
        self, costs: Tensor, keywords: Mapping[str, Any], memory: dict[str, Any], rows: Tensor
    ) -> Tensor:
        """`_solve` for these `rows` of a batch. It may keep things for the batch in `memory`."""
        return self._solve(costs, keywords)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        """Whether it solves on the accelerator that holds these costs."""
        return True

    def _solve_worst(
        self, predicted: Tensor, true: Tensor, tol: float, keywords: Mapping[str, Any]
    ) -> Tensor:
        """Break ties for the worse. The rows are float64, and of at most unit size."""
        # The solver may not notice so slight a tilt. A steeper one counts where it finds a tie.
        tilted = torch.add(predicted, true, alpha=-tol)
        slight = self._solve(tilted, keywords)
        steep = self._solve(torch.add(predicted, true, alpha=-max(tol, _NOTICEABLE_TILT)), keywords)
        return torch.where((tilted * (steep - slight)).sum(1, keepdim=True) < 0, steep, slight)

    def _deciding_costs(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        """With zero for any cost that changes no decision, so that it sets no row's scale."""
        return costs

    def _relaxation(self) -> "Oracle":
        raise NotImplementedError

    def _admits(self, variables: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray | None:
        """Which rows allow each of some other rows' decisions, (rows, count), if that is quick."""
        return None

    def _equations(self) -> list[Any]:
        """Sparse matrices E for which Ew is likely to be the same for all decisions w."""
        return []

    def _open_variables(self, keywords: Mapping[str, Any]) -> list[str]:
        return []

    def _runaways(self, costs: Tensor, keywords: Mapping[str, Any]) -> tuple[list[int], str]:
        """The rows that have no best decision, and the cause in the first. Solves limit them."""
        return [], ""

    def _arguments(self) -> dict[str, Any]:
        """Plain data from which the constructor rebuilds this oracle, less `maximize`."""
        raise NotImplementedError

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        return cls(**arguments, maximize=maximize)

    @property
    def _sign(self) -> int:
        return -1 if self.maximize else 1

    def _set_objective(self, cost_map: ArrayLike | None, known_costs: ArrayLike | None) -> None:
        count = self._variable_count
        matrix = None if cost_map is None else finite_array("cost_map", cost_map)
        known = None if known_costs is None else finite_array("known_costs", known_costs)
        if matrix is not None and (matrix.ndim != 2 or len(matrix) != count or not matrix.size):
            raise ValueError(f"cost_map must have shape ({count}, dim), got {matrix.shape}")
        if known is not None and known.shape != (count,):
            raise ValueError(f"known_costs must have shape ({count},), got {known.shape}")
        self.dim = count if matrix is None else matrix.shape[1]
        self._cost_map, self._picked = matrix, None
        if matrix is not None and np.count_nonzero(matrix) == self.dim:
            picked = matrix.argmax(0)
            if (matrix[picked, range(self.dim)] == 1).all() and len(set(picked)) == self.dim:
                self._picked = picked
        self._known_costs = known if known is not None and known.any() else None
        self._constants = {}

    def _constant(self, name: str, like: Tensor) -> Tensor:
        """The NumPy attribute `name`, copied once to the device and precision of `like`.

        As a buffer, the problem's data would be rounded by `model.half()`.
        """
        key = (name, like.device, like.dtype)
        if key not in self._constants:
            array = getattr(self, name)
            dtype = like.dtype if array.dtype.kind == "f" else None
            with torch.inference_mode(False):
                self._constants[key] = torch.tensor(array, dtype=dtype, device=like.device)
        return self._constants[key]


def _is_in_graph(given: GivenValues) -> bool:
    """`torch.compile` can also leave the graph for a call that does not fit in it."""
    if torch.compiler.is_dynamo_compiling():
        return can_compile(given)
    return is_recording()
