"""Any bounded linear or integer program."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from cilo_torch._checks import as_array
from cilo_torch.oracles._base import Oracle
from cilo_torch.oracles._lp.choice import choose_simplex
from cilo_torch.oracles._lp.highs import Highs, require_bounded, require_feasible, solve_each
from cilo_torch.oracles._lp.polytope import Polytope, Vector
from cilo_torch.oracles._lp.tableau import Tableau
from cilo_torch.oracles._lp.tensor import TensorSimplex
from cilo_torch.oracles._naming import Naming


class LinearProgram(Oracle):
    """Decisions with A_ub w ≤ b_ub, A_eq w = b_eq and bounds, as in `scipy.optimize.linprog`.

    A batched simplex method starts every row from one feasible basis, and certifies its answer.
    HiGHS solves any row that fails, every integer program, and problems too large for a tableau.

    >>> LinearProgram(A_ub=[[1, 2]], b_ub=[4], maximize=True)(torch.tensor([1.0, 3.0]))
    tensor([0., 2.])

    Args:
        A_ub: The inequalities' coefficients, dense or sparse.
        b_ub: Their limits.
        A_eq: The equalities' coefficients, dense or sparse.
        b_eq: Their values.
        bounds: One (lower, upper) pair, or one for each variable. None is no bound.
        integrality: 1 for a variable that is a whole number and 0 otherwise, for each or for all.
        maximize: Whether the costs are rewards.

    Attributes:
        solved_rows: How many rows of costs it has solved.
        highs_rows: How many of those HiGHS solved.
    """

    def __init__(
        self,
        A_ub: Any = None,
        b_ub: Any = None,
        A_eq: Any = None,
        b_eq: Any = None,
        bounds: Any = (0, None),
        integrality: Any = None,
        *,
        maximize: bool = False,
    ) -> None:
        polytope = Polytope.from_scipy(A_ub, b_ub, A_eq, b_eq, bounds, integrality)
        inequalities = int(np.isinf(polytope.row_lower).sum())

        def row_name(row: int) -> str:
            return f"A_ub row {row}" if row < inequalities else f"A_eq row {row - inequalities}"

        self._prepare(polytope, maximize, None, row_name)

    @classmethod
    def _of(cls, *arguments: Any, **keywords: Any) -> Self:
        """One that is built by the arguments of `_prepare`."""
        program = cls.__new__(cls)
        program._prepare(*arguments, **keywords)
        return program

    def _prepare(
        self,
        polytope: Polytope,
        maximize: bool,
        naming: Naming | None,
        row_name: Callable[[int], str] | None = None,
        epigraph_costs: Vector | None = None,
    ) -> None:
        """Check the problem, and find its starting basis.

        Variables with no name stand for convex terms such as |w|. They may be unbounded, in the
        direction that their `epigraph_costs` penalise.
        """
        count = len(polytope.lower)
        Oracle.__init__(self, count, maximize=maximize)
        self._naming, self._epigraph_costs = naming, epigraph_costs
        named = np.ones(count, bool) if naming is None else naming.covers(count)
        name_of = "variable {}".format if naming is None else naming.label
        polytope = polytope.normalized(name_of)
        require_feasible(polytope, row_name)
        self._polytope = polytope.without_free_rows()
        require_bounded(self._polytope, named, name_of)

        # Users' costs are mostly positive, and their rewards too.
        known = np.zeros(count) if epigraph_costs is None else epigraph_costs
        self._simplex = choose_simplex(self._polytope, np.where(named, self._sign, 0.0), known)
        movable = self._polytope.lower < self._polytope.upper
        self._movable = None if movable.all() else movable
        self._on_device: dict[torch.device, TensorSimplex] = {}
        self.solved_rows = self.highs_rows = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_on_device": {}}

    def _variable_costs(self, lifted: Tensor) -> Tensor:
        # A fixed variable's cost changes no decision, so it must not set the scale of a row.
        costs = super()._variable_costs(lifted)
        return costs if self._movable is None else costs * self._constant("_movable", costs)

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return self._solve_on(None, costs, Highs.solve_in_turn)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        return self._solve_on(costs.device, costs, Highs.solve_in_turn)

    def _solve_worst(self, predicted: Tensor, true: Tensor, tol: float) -> Tensor:
        # The batched method's tolerances are fine enough for one stage, and HiGHS's are not.
        def in_two_stages(highs: Highs, costs: Vector, true: Vector) -> Vector:
            return highs.solve_worst(costs + tol * true, true, tol)

        device = None if predicted.is_cpu else predicted.device
        return self._solve_on(device, torch.add(predicted, true, alpha=-tol), in_two_stages, true)

    def _solve_on(
        self, device: torch.device | None, costs: Tensor, rest: Callable[..., Vector], *more: Tensor
    ) -> Tensor:
        """Run tensor code on a device, or else the kernel. HiGHS solves the `rest`, row by row."""
        if self._epigraph_costs is not None:
            # Losses also ask for the worst decisions, which must not run off along an epigraph.
            penalties = self._constant("_epigraph_costs", costs)
            costs = torch.where(costs * penalties < 0, 0.0, costs)
        self.solved_rows += len(costs)
        if self._simplex is None:
            decisions, left = torch.empty_like(costs), costs.new_ones(len(costs), dtype=torch.bool)
        else:
            start = self._simplex.start
            simplex = self._simplex if device is None else self._simplex_on(device, start)
            decisions, certified = simplex.solve(costs)
            decisions = decisions.to(costs.dtype)
            if certified.all():
                return decisions
            left = ~certified
        rows = [as_array(tensor[left]) for tensor in (costs, *more)]
        self.highs_rows += len(rows[0])
        decisions[left] = torch.from_numpy(solve_each(self._polytope, rest, *rows)).to(decisions)
        return decisions

    def _simplex_on(self, device: torch.device, start: Tableau) -> TensorSimplex:
        if device not in self._on_device:
            with torch.inference_mode(False):
                self._on_device[device] = TensorSimplex(start, device)
        return self._on_device[device]

    def _arguments(self) -> dict[str, Any]:
        epigraph = self._epigraph_costs
        return {
            "polytope": self._polytope.stored(),
            "naming": self._naming and self._naming.stored(),
            "epigraph_costs": None if epigraph is None else torch.tensor(epigraph),
        }

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        naming, epigraph = arguments["naming"], arguments["epigraph_costs"]
        return cls._of(
            Polytope.from_stored(arguments["polytope"]),
            maximize,
            naming and Naming.from_stored(naming),
            epigraph_costs=None if epigraph is None else epigraph.numpy(),
        )
