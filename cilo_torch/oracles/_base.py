"""The contract that every oracle keeps."""

import copy
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from cilo_torch._checks import at_most, finite_array, require_finite, whole_number
from cilo_torch.oracles._autograd import OptimalValue, eager, untracked
from cilo_torch.oracles._naming import Naming
from cilo_torch.oracles._ties import worst_of_ties

TIE_TOLERANCE = 1e-6
MOST_COSTS = 100_000_000


class LimitWarning(RuntimeWarning):
    """A decision stopped at a limit from `Oracle.with_limits`, since its costs had no best one."""


class Oracle(nn.Module):
    """Maps costs c to a decision w that minimises (or maximises) c·w over a fixed set.

    Attributes:
        dim: The number of costs in a row.
        maximize: Whether the costs are rewards.
    """

    # A subclass solves one thing: the minimum of a finite (rows, variables) batch. Losses see one
    # thing too, the *lifted* problem: always a minimisation, and linear in its costs. Lifting
    # negates rewards, and turns an objective (Mc + d)·w into [c, 1]·[Mᵀw, d·w].

    _has_limits = False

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

    @eager
    def forward(self, costs: Tensor) -> Tensor:
        """The best decisions, (..., dim) -> (..., dim), with no gradient."""
        decisions = self._minimize(self._lift_to_decide(costs))
        return self._unlift(decisions, costs)

    @eager
    def value(self, costs: Tensor) -> Tensor:
        """The best objective, (..., dim) -> (...). Its gradient is the decision."""
        lifted = self._lift_to_decide(costs)
        return self._sign * OptimalValue.apply(lifted, self._minimize(lifted))

    @eager
    def worst_tied(self, predicted: Tensor, true: Tensor, tol: float = TIE_TOLERANCE) -> Tensor:
        """Of the decisions that are best for `predicted`, the one that is worst for `true`.

        With each row of costs scaled to a largest magnitude of 1, a decision ties with the best
        when it loses at most `tol` in predicted objective for each unit it loses in true objective.
        Where a row's costs differ widely in size, that loss must also be within `tol` of the
        predicted costs in which the two decisions differ, so a huge cost elsewhere has no say.
        """
        self._lift_to_decide(predicted, "predicted costs")
        decisions = self._minimize_worst(*self._lift_pair(predicted, true), tol)
        return self._unlift(decisions, predicted)

    @eager
    def variables(self, costs: Tensor) -> dict[str, Tensor]:
        """The problem's own variables at the optimum, by name.

        Under a `cost_map` these are w, where calling the oracle gives Mᵀw.
        """
        variables = untracked(self._solve_variables, self._lift_to_decide(costs))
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

    def with_limits(self, costs: Tensor) -> Self:
        """A copy for training on an unbounded set. For a bounded set it is the oracle itself.

        Each variable that has no bound gets a limit, at least ten times beyond its values in the
        best decisions for these `costs`. A row that has a best decision still gets it. A row that
        has none gets the best one within the limits, with a `LimitWarning` in place of an error.
        Limits from an earlier call are never narrowed.
        """
        return self

    @property
    def open_variables(self) -> list[str]:
        """The variables that a predicted cost can send to infinity. A bounded set has none."""
        return []

    def extra_repr(self) -> str:
        return f"dim={self.dim}, maximize={self.maximize}"

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_constants": {}}

    # What a subclass provides.

    def _solve_cpu(self, costs: Tensor) -> Tensor:
        return self._solve_tensor(costs)

    def _solve_tensor(self, costs: Tensor) -> Tensor:
        raise NotImplementedError

    def _solve_worst(self, predicted: Tensor, true: Tensor, tol: float) -> Tensor:
        """Break ties for the worse. The rows are float64, and of at most unit size."""
        return self._solve(torch.add(predicted, true, alpha=-tol))

    def _runaways(self, lifted: Tensor) -> tuple[list[int], str]:
        """The rows that have no best decision, and the cause in the first. Solves limit them."""
        return [], ""

    def _arguments(self) -> dict[str, Any]:
        """Plain data from which the constructor rebuilds this oracle, less `maximize`."""
        raise NotImplementedError

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any], maximize: bool) -> Self:
        return cls(**arguments, maximize=maximize)

    # The lifted problem, for losses and metrics.

    @property
    def _sign(self) -> int:
        return -1 if self.maximize else 1

    def _lift(self, costs: Tensor, name: str = "costs") -> Tensor:
        """Check the costs and lift them, in at least float32. Gradients flow through."""
        if not isinstance(costs, Tensor):
            raise TypeError(f"{name} must be a tensor, got {type(costs).__name__}")
        if costs.shape[-1:] != (self.dim,):
            raise ValueError(
                f"each row of {name} must have {self.dim} entries, "
                f"but the shape is {tuple(costs.shape)}"
            )
        if costs.dtype not in (torch.float32, torch.float64):
            costs = costs.float()
        untracked(partial(require_finite, name), costs)
        if self._known_costs is not None:
            costs = nn.functional.pad(costs, (0, 1), value=1.0)
        return -costs if self.maximize else costs

    def _lift_to_decide(self, costs: Tensor, name: str = "costs") -> Tensor:
        lifted = self._lift(costs, name)
        self._require_bounded(lifted, name, self._has_limits)
        return lifted

    def _require_bounded(self, lifted: Tensor, name: str = "costs", warn: bool = False) -> None:
        def check(lifted: Tensor) -> None:
            rows, cause = self._runaways(lifted)
            if not rows:
                return
            others = f" (and {len(rows) - 1} more)" * (len(rows) > 1)
            message = f"row {rows[0]}{others} of the {name} makes the problem unbounded: {cause}"
            if not warn:
                raise ValueError(f"{message}. Check the signs of those costs, or give it a bound")
            warnings.warn(
                f"{message}. The decision stops at the limit that was set for training, so check "
                "it before you use it, or give the variable a bound",
                LimitWarning,
                stacklevel=2,
            )

        untracked(check, lifted)

    def _lift_pair(self, predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        """Lift predicted and true costs to one dtype. The true costs are a target: no gradient."""
        if np.shape(predicted) != np.shape(true):
            raise ValueError(
                f"predicted costs have shape {tuple(np.shape(predicted))}, but true costs have "
                f"shape {tuple(np.shape(true))}; both must be (..., {self.dim})"
            )
        predicted = self._lift(predicted, "predicted costs")
        true = self._lift(true, "true costs").detach()
        if predicted.dtype != true.dtype:
            return predicted.double(), true.double()
        return predicted, true

    def _best(self, true: Tensor, decisions: Tensor | None) -> Tensor:
        """The lifted decisions for lifted true costs: the caller's, where those are enough."""
        if decisions is None:
            self._require_bounded(true, "true costs")
            return self._minimize(true)
        expected = (*true.shape[:-1], self.dim)
        if decisions.shape not in (expected, true.shape):
            raise ValueError(
                f"true decisions have shape {tuple(decisions.shape)}, "
                f"but true costs have shape {expected}"
            )
        if decisions.shape != true.shape:  # They lack their known cost.
            return self._minimize(true)
        untracked(partial(require_finite, "true decisions"), decisions)
        return decisions.detach().to(true.dtype)

    def _minimize(self, lifted: Tensor) -> Tensor:
        """Lifted costs to lifted decisions, unchecked."""
        return self._lift_variables(untracked(self._solve_variables, lifted))

    def _minimize_worst(self, predicted: Tensor, true: Tensor, tol: float) -> Tensor:
        """As `_minimize`, in float64 and with ties going to the worst true cost."""
        if not 0 < tol < 1:
            raise ValueError(f"tol must lie between 0 and 1, got {tol}")

        def solve(*pair: Tensor) -> Tensor:
            first, second = (unit_rows(self._variable_costs(costs.double())) for costs in pair)
            worst = worst_of_ties(self._solve, self._solve_worst, first, second, tol)
            return worst.reshape(*pair[0].shape[:-1], -1)

        if predicted.numel() == 0:
            return torch.zeros_like(predicted, dtype=torch.float64)
        return self._lift_variables(untracked(solve, predicted, true))

    def _unlift(self, decisions: Tensor, like: Tensor) -> Tensor:
        if self._known_costs is not None:
            decisions = decisions[..., :-1]
        return decisions.to(like.dtype) if like.is_floating_point() else decisions

    # Between the lifted problem and the variables.

    def _set_objective(self, cost_map: ArrayLike | None, known_costs: ArrayLike | None) -> None:
        count = self._variable_count
        matrix = None if cost_map is None else finite_array("cost_map", cost_map)
        known = None if known_costs is None else finite_array("known_costs", known_costs)
        if matrix is not None and (matrix.ndim != 2 or len(matrix) != count or not matrix.size):
            raise ValueError(f"cost_map must have shape ({count}, dim), got {matrix.shape}")
        if known is not None and known.shape != (count,):
            raise ValueError(f"known_costs must have shape ({count},), got {known.shape}")
        self.dim = count if matrix is None else matrix.shape[1]
        self._cost_map = matrix
        self._known_costs = known if known is not None and known.any() else None
        self._constants = {}

    def _variable_costs(self, lifted: Tensor) -> Tensor:
        rows = lifted.reshape(-1, lifted.shape[-1])
        if self._cost_map is None and self._known_costs is None:
            return rows
        # Autocast leaves float64 alone.
        rows = rows.double()
        costs = rows[:, : self.dim]
        if self._cost_map is not None:
            costs = costs @ self._constant("_cost_map", rows).T
        if self._known_costs is not None:
            costs = costs + rows[:, -1:] * self._constant("_known_costs", rows)
        return costs

    def _lift_variables(self, variables: Tensor) -> Tensor:
        if self._cost_map is None and self._known_costs is None:
            return variables
        decisions = exact = variables.double()
        if self._cost_map is not None:
            decisions = exact @ self._constant("_cost_map", exact)
        if self._known_costs is not None:
            known = exact @ self._constant("_known_costs", exact)
            decisions = torch.cat([decisions, known.unsqueeze(-1)], -1)
        return decisions.to(variables.dtype)

    def _solve_variables(self, lifted: Tensor) -> Tensor:
        shape = (*lifted.shape[:-1], self._variable_count)
        if lifted.numel() == 0:
            return lifted.new_zeros(shape)
        return self._solve(self._variable_costs(lifted)).reshape(shape).to(lifted.dtype)

    def _solve(self, costs: Tensor) -> Tensor:
        return self._solve_cpu(costs) if costs.is_cpu else self._solve_tensor(costs)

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


def require_oracle(oracle: object) -> Oracle:
    if not isinstance(oracle, Oracle):
        raise TypeError(
            f"oracle must come from cilo_torch.oracles, got {type(oracle).__name__}; "
            "oracles.from_function wraps a solver of your own"
        )
    return oracle


def unit_rows(costs: Tensor) -> Tensor:
    """Each row divided by its largest magnitude. Rows of zeros stay zero."""
    size = costs.abs().amax(-1, keepdim=True)
    return costs / torch.where(size > 0, size, 1.0)
