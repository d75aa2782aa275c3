"""Any linear or integer program."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._contract.description import storable
from cilo_torch.oracles._contract.effort import Effort, on_behalf_of
from cilo_torch.oracles._contract.given import Given
from cilo_torch.oracles._contract.hull import Hull, Lines
from cilo_torch.oracles._contract.keywords import keywords_of, require_keywords
from cilo_torch.oracles._contract.naming import Naming
from cilo_torch.oracles._contract.problem import GivenValues, Problem
from cilo_torch.oracles._problems.built_in import BuiltIn
from cilo_torch.oracles._problems.by_constraints import check_by_constraints
from cilo_torch.oracles._problems.loose import limited_if_loose
from cilo_torch.oracles._solvers.lp.bases import Again
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.lazy import FindCuts, solve_lazily
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector
from cilo_torch.oracles._solvers.lp.program import Held, OwnSets, Program
from cilo_torch.oracles._solvers.lp.sets import Sets
from cilo_torch.oracles._solvers.lp.solver import PLAIN, Way

# It marks the values of `given` that go to the function of `with_cuts` as they are.
_RAW = "given: "


@storable
class LinearProgram(BuiltIn):
    """An oracle for any linear or integer program, stated as for `scipy.optimize.linprog`.

    For each row of costs c, it finds the vector of variables w that solves

        minimise c·w  subject to  A_ub w ≤ b_ub,  A_eq w = b_eq,  lower ≤ w ≤ upper

    A batched simplex method starts all rows from one feasible point, and checks that each answer is
    optimal. The HiGHS solver handles any row that fails this check, every integer program, and
    problems that are too large for the batched method.

    The feasible set may be unbounded. It is then an error only if a row of costs has no best
    decision. To train on such a set, see `Oracle.with_limits`.

    For data that differs from row to row, `given` takes `b_ub`, `b_eq`, `lower` and `upper`, each
    with a whole vector for each row. It also takes `available`, a bool for each cost, `(..., dim)`.
    The variables that an unavailable cost multiplies are held at zero, whatever their bounds. A
    constraint on a single variable counts as a bound, and all other constraints still hold.

    Rows and columns are first rescaled by powers of two, so units do not matter. The batched method
    takes up to 2,000 constraints, and about 2 million entries of constraints × variables, unless a
    trial shows that HiGHS needs far fewer steps. Without `given`, a sparse form takes up to 8
    million if at most 2% are not zero. For a larger program, HiGHS starts from the previous row's
    answer, unless a tie would make the result depend on that.

    Each answer is checked against the problem's own data, and refined until it passes. A constraint
    holds to 1e-12 of the size of its own terms, or up to 1e-9 where rounded data makes constraints
    disagree. No variable can improve the objective by more than 1e-7 of its own cost, so one huge
    cost hides no others. A bound of 1e20 or more means no bound.

    An integer program is refused if a "big-M" coefficient, such as M in x ≤ My, is too large for
    HiGHS's tolerances, from about 1e8 times the other amounts in its constraint. With a time limit
    and over 1,000 whole variables, HiGHS solves the relaxation, and then the 500 variables that it
    is least sure of. That number doubles while time is left.

    In `given`, a value may be infinite only if it was infinite when the oracle was built. `bind`
    keeps each row's starting point, up to 256 MB in all. Past that, each solve finds it again.

    Args:
        A_ub: The inequalities' coefficients, `(inequalities, dim)`, dense or sparse. None means
            that there are no inequalities.
        b_ub: The inequalities' right-hand sides, `(inequalities,)`.
        A_eq: The equalities' coefficients, `(equalities, dim)`, dense or sparse. None means that
            there are no equalities.
        b_eq: The equalities' right-hand sides, `(equalities,)`.
        bounds: One (lower, upper) pair for all variables, or a pair for each. None in a pair means
            no bound on that side.
        integrality: 1 for a variable that must be a whole number and 0 otherwise, as one value for
            all variables or one for each. With None, all are continuous.
        maximize: Whether the costs are rewards.
        time_limit: The seconds that one integer solve may take, or None for no limit. See
            `Oracle.with_effort`.
        gap: An integer solve stops once its objective is proven to be within this fraction of the
            best.

    Attributes:
        solved_rows: How many rows of costs it has solved.
        highs_rows: How many of those rows HiGHS solved.

    Examples:
        Maximise x + 3y for x + 2y ≤ 4, and then for x + 2y ≤ 10:

        >>> import torch
        >>> from cilo_torch.oracles import LinearProgram
        >>> program = LinearProgram(A_ub=[[1, 2]], b_ub=[4], maximize=True)
        >>> program(torch.tensor([1.0, 3.0]))
        tensor([0., 2.])
        >>> program(torch.tensor([1.0, 3.0]), given={"b_ub": [10]})
        tensor([0., 5.])
    """

    # Whether its matrix holds all of its constraints.
    _is_linear = True
    _flags_costs = True
    # Names in `given` that only a function of `with_cuts` reads. Its relaxation ignores them.
    _names_for_cuts: Sequence[str] = ()

    def __init__(
        self,
        A_ub: Any = None,
        b_ub: Any = None,
        A_eq: Any = None,
        b_eq: Any = None,
        bounds: tuple[float | None, float | None] | Any = (0, None),
        integrality: Any = None,
        *,
        maximize: bool = False,
        time_limit: float | None = None,
        gap: float = 0.0,
    ) -> None:
        polytope = Polytope.from_scipy(A_ub, b_ub, A_eq, b_eq, bounds, integrality)
        self._prepare(polytope, maximize, None)
        self._effort = Effort(time_limit, gap)

    @classmethod
    def _of(cls, *arguments: Any, **keywords: Any) -> Self:
        """Build a program from the arguments of `_prepare`, and not from scipy's."""
        program = cls.__new__(cls)
        program._prepare(*arguments, **keywords)
        return program

    def _prepare(
        self,
        polytope: Polytope,
        maximize: bool,
        naming: Naming | None,
        epigraph_costs: Vector | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        """Check the problem, and find its starting basis.

        Variables with no name stand for convex terms such as |w|. They get no limits, since they
        are unbounded only in the direction that their `epigraph_costs` penalise.
        """
        count = len(polytope.lower)
        BuiltIn.__init__(self, count, maximize=maximize)
        self._naming, self._epigraph_costs = naming, epigraph_costs
        named = self._is_named
        row_name: Callable[[int], str] | None = None
        if naming is None:  # It is in scipy's form.
            inputs, row_name = inputs or Inputs.of_scipy(polytope), _scipy_row_names(polytope)
        elif naming.constraints:
            row_name = naming.constraints.__getitem__
        self._program = Program(
            polytope,
            "variable {}".format if naming is None else naming.label,
            row_name,
            named,
            # Users' costs are mostly positive, and their rewards too.
            np.where(named, self._sign, 0.0),
            np.zeros(count) if epigraph_costs is None else epigraph_costs,
            inputs,
        )
        self._polytope = self._program.polytope
        movable = self._polytope.lower < self._polytope.upper
        self._movable = None if movable.all() else movable
        self._is_open = self._program.rays is not None
        self._is_integer = bool(polytope.integer.any())
        self.solved_rows = self.highs_rows = 0

    @property
    def accepts(self) -> dict[str, Given]:
        """The names that `given` may have, each with the shape of one row's value.

        They are `b_ub`, `b_eq`, `lower` and `upper`, as far as the program has them. For an oracle
        from `from_file` or `from_cvxpy`, they are the names that you listed there. Every program
        also takes `available`, unless you listed something of your own under that name.
        """
        names = self._input_names | dict.fromkeys(self._names_for_cuts, Given(None, "any"))
        items = self.dim if self._flags_costs else self._variable_count
        names.setdefault("available", Given((items,), "flag"))
        return names

    def own_value(self, name: str) -> Tensor:
        """Return the bound or right-hand side that the program was built with."""
        inputs = self._program.inputs
        return inputs.default(name) if inputs and name in inputs.shapes else super().own_value(name)

    @cached_property
    def _input_names(self) -> dict[str, Given]:
        shapes = self._program.inputs.shapes if self._program.inputs else {}
        return {name: Given(shape, "bound") for name, shape in shapes.items()}

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        """Check that each row is feasible, and find a point from which its solves can start."""
        given = {name: rows for name, rows in given.items() if name not in self._names_for_cuts}
        if not given:
            return {}
        values = {name: rows.reshape(len(rows), -1).numpy() for name, rows in given.items()}
        has_flags = "available" in values and "available" not in self._input_names
        sets = self._program.bind(
            values, self._held(values.pop("available")) if has_flags else None
        )
        return {"sets": sets, "rows": torch.arange(len(sets.repaired.ends.lower), device="cpu")}

    def _held(self, available: NDArray[np.bool_]) -> Held:
        if self._cost_map is None or not self._flags_costs:
            return Held(np.arange(self._variable_count), ~available)
        # A cost may also multiply the variable that carries a constant term, which must stay 1.
        places = np.flatnonzero(self._cost_map.any(1) & self._is_named)
        return Held(places, ~available @ sparse.csr_array(self._cost_map[places] != 0).T)

    def with_limits(self, costs: Tensor, given: GivenValues = None) -> Self:
        """Return a copy with limits where bounds are missing or loose. See `Oracle.with_limits`."""
        if self._program.rays is None:
            return limited_if_loose(self, costs, given)
        problem = self.bind(given, costs)
        lifted = problem.lift(costs).double().cpu()
        problem.require_bounded(lifted, lenient=False)
        oracle = copy.deepcopy(self)
        oracle._program.limit_beyond(
            problem.variables(lifted).reshape(-1, self._variable_count).numpy()
        )
        if self._has_limits:
            oracle._program.limit_to(np.maximum(oracle._program.limits, self._program.limits))
        oracle._has_limits = True
        limits = np.nan_to_num(oracle._program.limits, posinf=0)
        return limited_if_loose(oracle, costs, given, limits)

    def _within(self, reach: Vector) -> Self:
        # As constraints, since `given` may replace the bounds.
        stated, inputs = self._program.wording.stated, self._program.inputs
        places = np.flatnonzero(np.isfinite(reach))

        def program(reach: Vector) -> "LinearProgram":
            most = np.where(stated.integer, np.ceil(reach), reach)[places]
            rows = sparse.eye_array(len(reach), format="csr")[places]
            polytope = replace(
                stated,
                matrix=sparse.vstack([stated.matrix, rows], format="csr"),
                row_lower=np.append(stated.row_lower, -most),
                row_upper=np.append(stated.row_upper, most),
            )
            more = inputs and inputs.with_more_rows(len(places))
            return LinearProgram._of(
                polytope, self.maximize, self._naming, self._epigraph_costs, more
            )

        try:
            limited = program(reach)
        except ValueError:  # The values that it was built with ask for more than those in `given`.
            limited = program(np.maximum(reach, np.abs(self._program.point)))
        oracle = copy.copy(self)
        oracle._program, oracle._polytope = limited._program, limited._polytope
        oracle._is_open = limited._is_open
        return oracle

    def with_cuts(self, find_cuts: Callable[..., Any]) -> "LinearProgram":
        """Return a copy with *lazy constraints*, which are added only when a solution breaks them.

        Use this when there are too many constraints to list. Each row is solved, `find_cuts`
        returns constraints that the solution breaks (the *cuts*), and the row is solved again with
        them. This repeats until there are no more cuts. The program must be bounded without them.

        Args:
            find_cuts: A function that takes a solution `w`, as a NumPy vector of all variables. It
                returns a list of `(coefficients, limit)` pairs, one for each broken constraint
                `coefficients @ w <= limit`, or an empty list if `w` is allowed. Any further
                parameters receive the row's values of the same names in `given`, which may be the
                program's own names or new ones.

        Examples:
            >>> import torch
            >>> from cilo_torch.oracles import LinearProgram
            >>> def not_both(w):
            ...     return [([1, 1], 1)] if w.sum() > 1 else []
            >>> program = LinearProgram(bounds=[(0, 1)] * 2, integrality=1, maximize=True)
            >>> program(torch.tensor([2.0, 3.0]))
            tensor([1., 1.])
            >>> program.with_cuts(not_both)(torch.tensor([2.0, 3.0]))
            tensor([0., 1.])
        """
        if not callable(find_cuts):
            raise TypeError(f"find_cuts must be a function, got {find_cuts!r}")
        if self._is_open or not self._is_linear:
            cause = (
                "is unbounded without them; give every variable finite bounds"
                if self._is_open
                else "already has some; return all the cuts from one find_cuts function"
            )
            raise ValueError(f"lazy constraints cannot be added to this program, which {cause}")
        oracle: Any = copy.deepcopy(self)
        oracle.__class__, oracle._find_cuts, oracle._is_integer = _WithCuts, find_cuts, True
        oracle._names_for_cuts = [n for n in keywords_of(find_cuts)[0] if n not in self.accepts]
        return oracle

    def _relaxation(self) -> "LinearProgram":
        arguments = self._arguments()
        arguments["polytope"]["integer"] = torch.zeros(self._variable_count, dtype=torch.bool)
        relaxed = LinearProgram._from_arguments(arguments, self.maximize)
        relaxed._names_for_cuts = self._names_for_cuts
        return relaxed

    def _admits(self, variables: np.ndarray, keywords: Mapping[str, Any]) -> np.ndarray | None:
        if not self._is_linear:
            return None
        matrix, *bounds = self._lines(keywords)
        lower, upper = np.atleast_2d(*bounds)
        values = np.hstack([variables, variables @ matrix.T])
        slack = 1e-12 * np.hstack([np.abs(variables), np.abs(variables) @ abs(matrix).T])
        admitted = np.ones((len(lower), len(variables)), bool)
        may_break = (values + slack < lower.max(0)) | (values - slack > upper.min(0))
        for line in np.flatnonzero(may_break.any(0)):
            admitted &= values[:, line] + slack[:, line] >= lower[:, [line]]
            admitted &= values[:, line] - slack[:, line] <= upper[:, [line]]
        return admitted

    def tuned_to(self, costs: Tensor) -> Self:
        """Return an oracle that may be quicker on costs like these. See `Oracle.tuned_to`."""
        problem = self.bind()
        own = problem.variable_costs(problem.lift(costs).detach().cpu().double())
        own = self._deciding_costs(own.reshape(-1, self._variable_count), {})
        if not len(own) or (program := self._program.tuned_to(own)) is self._program:
            return self
        oracle = copy.copy(self)
        oracle._program = program
        return oracle

    def _open_variables(self, keywords: Mapping[str, Any]) -> list[str]:
        if self._program.rays is None:
            return []
        runs = self._program.rays.runs
        if (own := _own(keywords)) is not None:
            runs = runs & (own[0].open is not None and own[0].open.runs[own[1]].any(0))
        is_predicted = True if self._cost_map is None else self._cost_map.any(1)
        return self._program.wording.variable_names(np.flatnonzero(runs & is_predicted))

    def _runaways(self, costs: Tensor, keywords: Mapping[str, Any]) -> tuple[list[int], str]:
        return self._program.runaways(self._deciding_costs(costs, keywords), _own(keywords))

    def _deciding_costs(self, costs: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        if self._movable is not None and "sets" in keywords:
            costs = costs * torch.as_tensor(keywords["sets"].movable, device=costs.device)
        elif self._movable is not None:
            costs = costs * self._constant("_movable", costs)
        if self._epigraph_costs is None:
            return costs
        # Losses also solve for negated costs, which would send a helper for |w| to infinity.
        return torch.where(costs * self._constant("_epigraph_costs", costs) < 0, 0.0, costs)

    def _lines(self, keywords: Mapping[str, Any]) -> tuple[Any, Vector, Vector]:
        """A matrix A, and each row's bounds on (w, Aw)."""
        if (own := _own(keywords)) is None:
            return self._polytope.matrix, *self._polytope.line_bounds()
        scaled, units = own[0].repaired.solver.polytope, self._program.units
        lower, upper = own[0].repaired.ends[own[1]].spread(*scaled.line_bounds())
        factors = np.append(units, np.ones(len(scaled.row_lower)))
        return scaled.matrix * (1 / units), lower * factors, upper * factors

    def _linear_constraints(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> Lines:
        return self._lines(keywords)

    def _hull(self, problem: Problem) -> Hull:
        deciding = partial(self._deciding_costs, keywords=problem._keywords)
        return replace(super()._hull(problem), is_decision=self._is_named, deciding=deciding)

    def _check_taken(self, problem: Problem, taken: Tensor, needs_known: bool) -> Tensor:
        if not self._is_linear:
            return super()._check_taken(problem, taken, needs_known)
        names = self._program.wording.line_name
        return check_by_constraints(problem, taken, names, self._polytope.integer)

    def _solve_cpu(self, costs: Tensor, **keywords: Any) -> Tensor:
        return self._solve_counted(costs, keywords, PLAIN)

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        sets = keywords.get("sets")
        return (self._program.solver if sets is None else sets.repaired.solver).works_on(costs)

    def _solve_on_device(self, costs: Tensor, **keywords: Any) -> Tensor:
        return self._solve_counted(costs, keywords, Way(is_fused=True))

    def _solve_again(
        self, costs: Tensor, keywords: Mapping[str, Any], memory: dict[str, Any], rows: Tensor
    ) -> Tensor:
        is_overridden = type(self).minimize is not LinearProgram.minimize
        if is_overridden or (not costs.is_cpu and self._works_on(costs, keywords)):
            return self._solve(costs, keywords)
        way = Way(again=Again(memory, rows.numpy()))
        return self._solve_counted(costs.cpu(), keywords, way).to(costs.device)

    def _solve_counted(self, costs: Tensor, keywords: Mapping[str, Any], way: Way) -> Tensor:
        solver = keywords.get("sets", self._program.solver)
        before, deciding = solver.highs_rows, self._deciding_costs(costs, keywords)
        with on_behalf_of(self):
            decisions = self._program.solve(deciding, way, _own(keywords))
        self.solved_rows += len(costs)
        self.highs_rows += solver.highs_rows - before
        return decisions.to(costs.dtype)

    def _equations(self) -> list[Any]:
        own = self._polytope
        fixed = sparse.eye_array(len(own.lower), format="csr")[own.lower == own.upper]
        return [own.matrix[own.row_lower == own.row_upper], fixed]

    def _arguments(self) -> dict[str, Any]:
        epigraph, inputs = self._epigraph_costs, self._program.inputs
        return {
            "polytope": self._program.wording.stated.stored(),
            "naming": self._naming and self._naming.stored(),
            "epigraph_costs": None if epigraph is None else torch.tensor(epigraph),
            "inputs": inputs.stored() if inputs and self._naming else None,
            "limits": torch.tensor(self._program.limits) if self._has_limits else None,
        } | ({} if self._flags_costs else {"flags_costs": False})

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        naming, epigraph = arguments["naming"], arguments["epigraph_costs"]
        oracle = cls._of(
            Polytope.from_stored(arguments["polytope"]),
            maximize,
            naming and Naming.from_stored(naming),
            None if epigraph is None else epigraph.numpy(),
            Inputs.from_stored(arguments["inputs"]) if arguments.get("inputs") else None,
        )
        oracle._flags_costs = arguments.get("flags_costs", True)
        if arguments.get("limits") is not None:
            oracle._program.limit_to(arguments["limits"].numpy())
            oracle._has_limits = True
        return oracle


class _WithCuts(LinearProgram):
    """`LinearProgram.with_cuts` makes one."""

    _find_cuts: FindCuts
    _is_linear = False

    def prepare(self, /, **given: Tensor) -> dict[str, Any]:
        names, takes_any = keywords_of(self._find_cuts)
        raw = {_RAW + name: rows for name, rows in given.items() if takes_any or name in names}
        return super().prepare(**given) | raw

    def tuned_to(self, costs: Tensor) -> "_WithCuts":
        return self

    def _works_on(self, costs: Tensor, keywords: Mapping[str, Any]) -> bool:
        return False

    def _solve_counted(self, costs: Tensor, keywords: Mapping[str, Any], way: Way) -> Tensor:
        given = {n.removeprefix(_RAW): v for n, v in keywords.items() if n.startswith(_RAW)}
        require_keywords(self._find_cuts, given)
        rows, lines = as_array(self._deciding_costs(costs, keywords)), self._lines(keywords)
        with on_behalf_of(self):
            decisions = solve_lazily(
                rows, lines, self._polytope.integer, self._program.units, self._find_cuts, given
            )
        self.solved_rows += len(rows)
        self.highs_rows += len(rows)
        return torch.from_numpy(decisions).to(costs)


def _own(keywords: Mapping[str, Any]) -> OwnSets | None:
    sets: Sets | None = keywords.get("sets")
    return None if sets is None else (sets, keywords["rows"].cpu().numpy())


def _scipy_row_names(polytope: Polytope) -> Callable[[int], str]:
    inequalities = int(np.isinf(polytope.row_lower).sum())
    return lambda row: f"A_ub row {row}" if row < inequalities else f"A_eq row {row - inequalities}"
