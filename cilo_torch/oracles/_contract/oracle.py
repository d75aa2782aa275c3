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
from cilo_torch.oracles._contract.binding import bind_values, prepared
from cilo_torch.oracles._contract.description import describe
from cilo_torch.oracles._contract.effort import Effort
from cilo_torch.oracles._contract.given import Given, require_names
from cilo_torch.oracles._contract.hull import Hull, Lines, linear_hull
from cilo_torch.oracles._contract.keywords import keywords_of, require_keywords
from cilo_torch.oracles._contract.naming import Naming
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._contract.taken import check_by_solving, lift_taken
from cilo_torch.oracles._contract.ties import TIE_TOLERANCE
from cilo_torch.oracles._contract.tracing import can_compile, reference_to, solve_in_graph

MOST_COSTS = 100_000_000
_NOTICEABLE_TILT = 1e-3


class Oracle(nn.Module):
    """The base class of all oracles, which map a batch of costs to the best decisions.

    For each row of costs c, calling an oracle returns

        w(c) = argmin { c·w : w in W }

    where w is a decision, and the *feasible set* W holds the decisions that are allowed. With
    `maximize=True` the costs are rewards, and it returns the argmax.

    The keyword `given` lets W differ from row to row. It is a dict of data that is known before
    deciding, such as each row's capacity. Each value has the leading dimensions of the costs, and
    gets no gradient. `accepts` lists the possible names. A name that is left out keeps the value
    that the oracle was built with, so `given=None` solves the problem as it was built.

    For an oracle of your own, subclass this and write `minimize`.

    Args:
        dim: The number of costs in a row.
        maximize: Whether the costs are rewards.

    Attributes:
        dim: The number of costs in a row, which is also the length of a decision.
        maximize: Whether the costs are rewards.
        stopped_early: How many solves have stopped at the time limit or gap of `with_effort`,
            without proof that their decision is the best.

    Examples:
        >>> import torch
        >>> from cilo_torch.oracles import Oracle
        >>> class Cheapest(Oracle):
        ...     def minimize(self, costs):
        ...         return torch.nn.functional.one_hot(costs.argmin(1), self.dim)
        >>> Cheapest(3)(torch.tensor([3.0, 1.0, 4.0]))
        tensor([0., 1., 0.])
        >>> Cheapest(3, maximize=True)(torch.tensor([3.0, 1.0, 4.0]))
        tensor([0., 0., 1.])
    """

    # `Problem` works closely with this class, and reads its private attributes too.
    _is_built_in = _is_open = _has_limits = _is_binary = _is_integer = False
    # Whether it counts a negative cost as zero, so that its decision may not be the best.
    _clips_costs = False
    # Whether `available` has a flag for each cost. Otherwise it has one for each variable.
    _flags_costs = False
    _effort = Effort()
    _problem_type = Problem
    stopped_early = 0
    # If the cost map only gives each cost to one variable, the indices of those variables.
    _picked: NDArray[np.int64] | None = None
    # If `with_limits` found a loose bound, each variable's largest magnitude in training.
    _reach: NDArray[np.float64] | None = None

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
        """Find the cheapest decision for each row. A subclass writes this method.

        It always minimises, because rewards arrive negated. To solve a problem, call the oracle
        itself, which checks the inputs and then calls this method.

        Args:
            costs: Finite costs of any sign, `(rows, dim)`. They are float32 or float64, and need no
                gradient.
            **given: Each row's own data, as tensors on the device of `costs` with an entry for each
                row. The parameters that a subclass declares here are the names that `given` may
                have.

        Returns:
            The decisions, `(rows, dim)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define minimize(costs, **given)")

    def prepare(self, /, *_: Any, **given: Any) -> dict[str, Any]:
        """Turn `given` into the keywords of `minimize`. By default it returns them unchanged.

        It runs once for each `bind`. Override it to do work that many solves share, or to raise an
        `InfeasibleError` for rows that allow no decision.

        Args:
            **given: The checked values, as tensors on the CPU with an entry for each row.

        Returns:
            The keywords for `minimize`. Each tensor must have an entry for each row. Any other
                value is shared by all rows, and is passed on whole.
        """
        return given

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, each with a `Given` that says what it must hold.

        By default they are the parameters of `minimize` after the costs, with values of any shape.
        Override this property to have shapes and values checked.
        """
        return self._keywords()[0]

    def bind(
        self,
        given: GivenValues = None,
        like: Tensor | None = None,
        *,
        drop_infeasible: bool = False,
    ) -> Problem:
        """Check and prepare each row's data once, for any number of solves.

        Args:
            given: Each row's data by name, or a `Problem` that already holds it. With None, all
                rows share the problem that the oracle was built with.
            like: Costs, `(..., dim)`, whose leading dimensions the values must have. With None, the
                leading dimensions are read from the values.
            drop_infeasible: Whether to leave out the rows that allow no decision instead of raising
                an error. `problem.kept` then lists the remaining rows.

        Returns:
            A `Problem`, which can be indexed by rows and passed as `given` anywhere.

        Raises:
            InfeasibleError: If some rows allow no decision, and `drop_infeasible` is False.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import TopK
            >>> oracle = TopK(3, maximize=True)
            >>> problem = oracle.bind({"k": [1, 5, 2]}, drop_infeasible=True)
            >>> problem.kept  # Row 1 asks for 5 of 3 items.
            tensor([0, 2])
            >>> oracle(torch.tensor([[3.0, 1.0, 4.0], [3.0, 1.0, 4.0]]), given=problem)
            tensor([[0., 0., 1.],
                    [1., 0., 1.]])
        """
        if given is None:
            return self._problem_type(self)
        shape = tuple(like.shape[:-1]) if isinstance(like, Tensor) else None
        if isinstance(given, Problem):
            return self._rebound(given, shape)
        if not isinstance(given, Mapping):
            raise TypeError(f"given must be a dict of tensors by name, got {type(given).__name__}")
        unbound = self._problem_type(self)
        return bind_values(unbound, given, shape, drop_infeasible) if given else unbound

    def forward(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """Find the best decision for each row of costs. Calling the oracle runs this method.

        Args:
            costs: The costs, `(..., dim)`.
            given: Each row's own problem data, as a dict or from `bind`. None means there is none.

        Returns:
            The decisions, `(..., dim)`, on the device of the costs and with no gradient. They have
                the dtype of the costs, or float32 if the costs are integers.
        """
        if not _is_in_graph(given):
            return self._decide(costs, given)
        decisions = solve_in_graph(self, costs, given)[..., : self.dim]
        return decisions.to(costs.dtype) if costs.is_floating_point() else decisions

    def value(self, costs: Tensor, given: GivenValues = None) -> Tensor:
        """Find the objective of each row's best decision, including any known costs.

        Args:
            costs: The costs, `(..., dim)`.
            given: Each row's own problem data, as in `forward`.

        Returns:
            The objectives, `(...)`. The gradient of each with respect to its costs is the decision.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import TopK
            >>> TopK(3, 2, maximize=True).value(torch.tensor([3.0, 1.0, 4.0]))
            tensor(7.)
        """
        if not _is_in_graph(given):
            return self._value(costs, given)
        lifted = solve_in_graph(self, costs, given)
        decisions, known = lifted[..., : self.dim], lifted[..., self.dim :].sum(-1)
        # An item that is not available may have any cost, even NaN.
        return (costs.where(decisions != 0, 0) * decisions).sum(-1) + known

    @eager
    def realised(self, decisions: Tensor, true: Tensor, given: GivenValues = None) -> Tensor:
        """Work out what each decision really cost, or earned. Every score is made from this.

        Args:
            decisions: Decisions, as calling the oracle returns them. If they leave any variables
                with known costs open, those are taken to have their best values. Whether the
                problem allows the decisions is not otherwise checked.
            true: What came true, `(..., dim)`.
            given: Each row's own problem data, as in `forward`.

        Returns:
            The objectives, `(...)`, in float64.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> oracle = Simplex(2)
            >>> oracle.realised(oracle(torch.tensor([1.0, 2.0])), torch.tensor([5.0, 3.0])).item()
            5.0
        """
        true = torch.as_tensor(true)
        return self.bind(given, true).realised(torch.as_tensor(decisions), true)

    def own_value(self, name: str) -> Tensor:
        """Return the value that a name in `given` has where a row leaves it out.

        Args:
            name: One of the names in `accepts`.

        Raises:
            ValueError: If the oracle was built with no such value.
        """
        if (value := (describe(self)["arguments"] or {}).get(name)) is None:
            raise ValueError(f"this {type(self).__name__} has no value of its own for {name!r}")
        return torch.as_tensor(value, dtype=torch.float64)

    def point(self, forecast: Tensor) -> Tensor:
        """Return one value for each item of a forecast, `(..., dim)`.

        Args:
            forecast: What the oracle is called on. Costs are returned as they are, and a `Plan`
                takes the mean of its scenarios.
        """
        return forecast

    def sized_for(self, items: int) -> Self:
        """Return the oracle for this many items if it was built for any number, and else itself.

        Args:
            items: The number of items in the data.
        """
        return self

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
        """Of the decisions that are best for `predicted`, find the one that is worst for `true`.

        Metrics score this decision, so that a prediction cannot do well by luck when it ties many
        decisions, as a row of zeros does.

        To judge ties, each row of costs is scaled to a largest magnitude of 1. A decision then ties
        with the best if it loses at most `tol` in predicted objective for each unit that it loses
        in true objective. If a row's costs differ widely in size, the predicted loss must also be
        at most `tol` times the predicted costs in which the two decisions differ. So one huge cost
        does not make all the others tie.

        Args:
            predicted: The predicted costs, `(..., dim)`.
            true: The true costs, of the same shape.
            tol: The tolerance for a tie, between 0 and 1.
            given: Each row's own problem data, as in `forward`.

        Returns:
            The decisions, `(..., dim)`.

        Examples:
            The first two items tie, and the second really costs more:

            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> Simplex(3).worst_tied(torch.tensor([1.0, 1.0, 2.0]), torch.tensor([3.0, 5.0, 9.0]))
            tensor([0., 1., 0.])
        """
        problem, _ = self._ready(predicted, given, "predicted costs")
        decisions = problem.worst_tied(*problem.lift_pair(predicted, true), tol)
        return problem.unlift(decisions, predicted)

    @eager
    def variables(self, costs: Tensor, given: GivenValues = None) -> dict[str, Tensor]:
        """Find the best values of the problem's own variables, by name.

        A decision has one entry for each predicted cost, but the problem may have other variables.
        Under the cost map M of `with_objective`, calling the oracle gives Mᵀw, while this method
        gives the variables w.

        Args:
            costs: The costs, `(..., dim)`.
            given: Each row's own problem data, as in `forward`.

        Returns:
            A dict of tensors, each with the leading dimensions of the costs followed by the
                variable's shape. An oracle from `from_cvxpy` or `from_file` uses your names. Any
                other has the single key `"decision"`.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Box
            >>> buy_or_sell = Box(0, 1, dim=2).with_objective(cost_map=[[1], [-1]])
            >>> buy_or_sell(torch.tensor([4.0]))
            tensor([-1.])
            >>> buy_or_sell.variables(torch.tensor([4.0]))
            {'decision': tensor([0., 1.])}
        """
        if is_recording():
            variables = solve_in_graph(self, costs, given, variables=True)
        else:
            problem, lifted = self._ready(costs, given)
            variables = problem.variables(lifted)
        return self.bind().named(variables)

    def with_objective(
        self, *, cost_map: ArrayLike | None = None, known_costs: ArrayLike | None = None
    ) -> Self:
        """Return a copy in which the variables' costs are only partly predicted.

        The copy's objective is

            (Mc + d)·w

        where w holds the problem's variables and c the predicted costs. The *cost map* M turns c
        into a cost for each variable, and the *known costs* d need no prediction. Calling the copy
        returns Mᵀw, which has an entry for each predicted cost, and `variables` returns w.

        Args:
            cost_map: M, of shape `(variables, dim)`, where `dim` becomes the copy's number of
                costs. None keeps the present map, which is at first the identity.
            known_costs: d, of shape `(variables,)`. They are added to any known costs that the
                oracle already has. None adds nothing.

        Examples:
            Buy or sell one unit at a predicted price, with a fee of 1 either way:

            >>> import torch
            >>> from cilo_torch.oracles import Box
            >>> trade = Box(0, 1, dim=2).with_objective(cost_map=[[1], [-1]], known_costs=[1, 1])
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
        """Return a copy that is safe to train with when some bounds are missing or very loose.

        If a variable has no bound, some costs have no best decision, since it can grow for ever. In
        the copy, each unbounded variable gets a *limit*, at least ten times its largest magnitude
        in the best decisions for `costs`. A row that has a best decision still gets it. A row that
        has none gets the best one within the limits, with a `LimitWarning` instead of an error.
        Limits from an earlier call are never narrowed.

        Bounds and right-hand sides are *loose* if they let a variable go ten times beyond such a
        limit, as 1e9 usually does. Losses and layers then solve within limits on all variables,
        while the copy's own decisions, and metrics, stay exact for the problem as it was stated.

        Args:
            costs: Typical costs, `(..., dim)`, such as those of the training set. Each row must
                have a best decision.
            given: Those rows' own problem data, as in `forward`.

        Returns:
            The copy, or the oracle itself if no bound is missing or loose.

        Examples:
            Buy at least 2 units. At a negative price, no amount would be enough:

            >>> import torch, warnings
            >>> from cilo_torch.oracles import LimitWarning, LinearProgram
            >>> oracle = LinearProgram(bounds=[(2, None)]).with_limits(torch.tensor([[1.0]]))
            >>> with warnings.catch_warnings(action="ignore", category=LimitWarning):
            ...     oracle(torch.tensor([[3.0], [-3.0]]))
            tensor([[ 2.],
                    [20.]])
        """
        return self

    def with_effort(self, *, time_limit: float | None = None, gap: float = 0.0) -> Self:
        """Return a copy whose integer solves may stop early, with the best decision found so far.

        This applies to integer programs, to `TravellingSalesman`, and to knapsacks that the HiGHS
        solver handles. Other oracles stay exact. The copy's `stopped_early` counts the solves that
        stopped early. Both settings replace any earlier ones, so pass them together.

        Args:
            time_limit: The seconds allowed for one row, or None for no limit. A solve always goes
                on until it has some feasible decision. With a limit, the answers depend on the
                machine's speed.
            gap: A solve stops once it has proven that no decision is better by more than this
                fraction of the objective that it has found. It must be at least 0 and below 1.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import TravellingSalesman
            >>> hasty = TravellingSalesman(4).with_effort(time_limit=1.0, gap=0.05)
            >>> hasty.value(torch.tensor([5.0, 1.0, 1.0, 1.0, 1.0, 5.0]))
            tensor(4.)
        """
        oracle = copy.deepcopy(self)
        oracle._effort, oracle.stopped_early = Effort(time_limit, gap), 0
        return oracle

    def relaxed(self) -> "Oracle":
        """Return the *relaxation*: the same problem with fractions allowed for whole numbers.

        The relaxation is far quicker to solve, so train a loss on it, and judge the model on the
        original oracle. It leaves out the lazy constraints of `LinearProgram.with_cuts`. A tour is
        relaxed to fractions of edges that add up to 2 at each city.

        Returns:
            The relaxed oracle. If allowing fractions changes nothing, as for `TopK` or a continuous
                linear program, it is the oracle itself.

        Raises:
            ValueError: If the oracle is not one of the built-in problems or a linear program.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Knapsack
            >>> knapsack = Knapsack(weights=[2, 2], capacity=3, maximize=True)
            >>> knapsack(torch.tensor([5.0, 3.0]))
            tensor([1., 0.])
            >>> knapsack.relaxed()(torch.tensor([5.0, 3.0]))
            tensor([1.0000, 0.5000])
        """
        if not self._is_built_in:
            raise ValueError(
                f"this {type(self).__name__.lstrip('_')} runs a solver that cannot be relaxed; "
                "build a separate oracle for the problem with fractions allowed, and train on that"
            )
        if not self._is_integer:
            return self
        relaxed = self._relaxation()
        relaxed._set_objective(self._cost_map, self._known_costs)
        relaxed._reach = self._reach
        return relaxed

    @property
    def exact(self) -> "Oracle":
        """The oracle to score and decide with: this one, or for a `Pool` the one that it wraps."""
        return self

    def tuned_to(self, costs: Tensor) -> Self:
        """Return an oracle for the same problem that may be quicker on costs like these.

        A `LinearProgram` starts its solves from the best decision for the mean of these costs. The
        objectives stay the same, though a tie may go to another decision.

        Args:
            costs: Typical costs, `(..., dim)`.

        Returns:
            A tuned copy, or the oracle itself if tuning gains nothing.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import LinearProgram
            >>> costs = torch.tensor([[1.0, 3.0], [1.0, 4.0]])
            >>> oracle = LinearProgram(A_ub=[[1, 2]], b_ub=[4], maximize=True)
            >>> oracle.tuned_to(costs).value(costs)
            tensor([6., 8.])
        """
        return self

    def resized(self, dim: int) -> Self:
        """Return the same problem for another number of items, such as more candidates.

        Args:
            dim: The new number of items.

        Raises:
            ValueError: If the oracle holds data for each item, such as weights, bounds or known
                costs. A plain `TopK` or `Simplex` holds none.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import Simplex
            >>> Simplex(2).resized(3)(torch.tensor([3.0, 4.0, 1.0]))
            tensor([0., 0., 1.])
        """
        raise ValueError(
            f"this {type(self).__name__.lstrip('_')} was built for {self.dim} items, so it cannot "
            f"take {dim}; build a new oracle of that size"
        )

    @property
    def open_variables(self) -> list[str]:
        """The names of the variables that a predicted cost can send to infinity.

        The list is empty if the feasible set is bounded. Otherwise, see `with_limits`.
        """
        return self._open_variables({})

    @property
    def has_loose_bounds(self) -> bool:
        """Whether `with_limits` found bounds so loose that losses and layers keep within limits."""
        return self.exact._reach is not None

    def extra_repr(self) -> str:
        """Describe the oracle's settings for `repr`."""
        return f"dim={self.dim}, maximize={self.maximize}"

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_constants": {}, "_reference": "", "_limited": None}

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
            return self._problem_type(self)
        if shape not in (None, problem.shape):
            raise ValueError(
                f"the costs have rows of shape {shape}, but the values in given are for rows of "
                f"shape {problem.shape}"
            )
        if problem.oracle is self:
            return problem
        ours, theirs = (oracle._accepted(problem.given) for oracle in (self, problem.oracle))
        if any(ours[name] != theirs[name] for name in problem.given):
            raise ValueError(
                f"given is a Problem that was bound to {problem.oracle}, whose rows take different "
                "data from this oracle's; pass the values as a dict, or bind them to this oracle"
            )
        rows = {name: values.cpu() for name, values in problem.given.items()}
        return prepared(self._problem_type(self), rows, problem.shape, drop_infeasible=False)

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
        """Break ties towards the worst true cost. Rows are float64, with magnitudes up to 1."""
        # Subtracting tol × true breaks ties, but may be too slight for the solver to notice. So a
        # larger multiple is tried too, and its answer is kept where it is the better one.
        tilted = torch.add(predicted, true, alpha=-tol)
        slight = self._solve(tilted, keywords)
        steep = self._solve(torch.add(predicted, true, alpha=-max(tol, _NOTICEABLE_TILT)), keywords)
        return torch.where((tilted * (steep - slight)).sum(1, keepdim=True) < 0, steep, slight)

    def _deciding_costs(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        """Zero the costs that change no decision, so that they do not set a row's scale."""
        return costs

    def _relaxation(self) -> "Oracle":
        raise NotImplementedError

    def _within(self, reach: NDArray[np.float64]) -> "Oracle":
        """The same problem, with no variable larger in magnitude than its `reach`."""
        raise NotImplementedError

    def _within_reach(self) -> "Oracle":
        assert self._reach is not None
        if vars(self).get("_limited") is None:  # Outside the module tree, and made anew in a copy.
            vars(self)["_limited"] = limited = self._within(self._reach)
            limited._reach = None
        return vars(self)["_limited"]

    def _admits(self, variables: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray | None:
        """Whether each row allows each of these decisions, (rows, count). None if not known."""
        return None

    def _equations(self) -> list[Any]:
        """Sparse matrices E for which Ew is likely to be the same for all decisions w."""
        return []

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        """`Problem.linear_constraints`. The values in `given` are NumPy arrays."""
        raise ValueError(
            "CaVE needs the problem's linear constraints, with one matrix for all rows, and "
            f"this {type(self).__name__.lstrip('_')} has none. State the problem as a "
            "LinearProgram, or use a loss such as SPO+, which takes any oracle"
        )

    def _hull(self, problem: Problem) -> Hull:
        if self._is_integer or not self._is_built_in:
            raise ValueError(
                "Regularized needs a convex description of the feasible set, but this oracle has "
                "whole-number variables or a solver of its own. Pass oracle.relaxed() to allow "
                "fractions, or use Perturbed, which takes any oracle"
            )
        return linear_hull(*problem.linear_constraints())

    def _lift_taken(self, problem: Problem, decisions: Tensor) -> Tensor:
        return lift_taken(problem, decisions, self._check_taken)

    def _check_taken(self, problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
        """Refuse the decisions that are infeasible, and find the known costs of the others."""
        return check_by_solving(problem, taken, needs_known)

    def _open_variables(self, keywords: Mapping[str, Any]) -> list[str]:
        return []

    def _runaways(self, costs: Tensor, keywords: Mapping[str, Any]) -> tuple[list[int], str]:
        """The rows whose costs make the problem unbounded, and the cause in the first of them."""
        return [], ""

    def _require_exact(self, costs: Tensor, keywords: Mapping[str, Any], name: str) -> None:
        """With `_clips_costs`, raise an error if the best decision of some row is unknown."""

    def _arguments(self) -> dict[str, Any]:
        """Plain data from which the constructor rebuilds this oracle, less `maximize`."""
        raise NotImplementedError

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        return cls(**arguments, maximize=maximize)

    @property
    def _sign(self) -> int:
        return -1 if self.maximize else 1

    @property
    def _is_named(self) -> NDArray[np.bool_]:
        """False for each variable that only stands for a constant, or for a term such as |w|."""
        count = self._variable_count
        return np.ones(count, bool) if self._naming is None else self._naming.covers(count)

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
    """Whether to solve as one graph operation. `torch.compile` runs other calls eagerly."""
    if torch.compiler.is_dynamo_compiling():
        return can_compile(given)
    return is_recording()
