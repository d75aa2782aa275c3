"""A model for a known demand, restated over scenarios and for a fixed first stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.highs import Highs
from cilo_torch.oracles._solvers.lp.inputs import Inputs
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector, with_infinities

# In the restated inputs, these stand beside the names in `given`.
SCENARIOS, FIRST = "(scenarios)", "(first stage)"

_TIE_BREAK, _SMALL, _LARGE = 1e-7, 1e-4, 1e8


@dataclass(frozen=True)
class Stages:
    """The model, whose `inputs` are `SCENARIOS`, with an entry for each item, and then `given`.

    Attributes:
        first: The variables that are decided first. All others are the second stage.
    """

    polytope: Polytope
    costs: Vector
    inputs: Inputs
    first: Indices

    @property
    def items(self) -> int:
        return self.inputs.shapes[SCENARIOS][0]

    @property
    def second(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.costs)), self.first)

    def over_scenarios(self, count: int) -> tuple[Self, Indices]:
        """The first stage once, then a second stage for each scenario. Also each line's origin."""
        shared, own = self._rows()
        matrix, variables = self.polytope.matrix, len(self.costs)
        blocks = [
            [matrix[shared][:, self.first], None],
            [
                sparse.kron(np.ones((count, 1)), matrix[own][:, self.first]),
                sparse.kron(sparse.eye_array(count), matrix[own][:, self.second]),
            ],
        ]
        once = -np.ones(1, int)
        parts = [(self.first, once), (self.second, np.arange(count))]
        parts += [(variables + shared, once), (variables + own, np.arange(count))]
        lines = np.concatenate([np.tile(each, len(copies)) for each, copies in parts])
        scenario = np.concatenate([copies.repeat(len(each)) for each, copies in parts])

        moved, offsets = self._ends(lines)
        is_uncertain = moved.col < self.items
        columns = np.where(
            is_uncertain,
            moved.col * count + np.tile(scenario, 2)[moved.row],
            moved.col + self.items * (count - 1),
        )
        nominal, rest = np.split(self.inputs.defaults, [self.items])
        defaults = np.concatenate([nominal.repeat(count), rest])
        inputs = Inputs(
            self.inputs.shapes | {SCENARIOS: (self.items, count)},
            defaults,
            sparse.csc_array((moved.data, (moved.row, columns)), (len(offsets), len(defaults))),
            offsets,
        )
        costs = np.concatenate(
            [self.costs[self.first], np.tile(self.costs[self.second], count) / count]
        )
        polytope = self._of_lines(sparse.block_array(blocks, format="csr"), lines)
        return type(self)(polytope, costs, inputs, np.arange(len(self.first))), lines

    def after(self, nominal: Vector) -> tuple[Self, Indices]:
        """The second stage, with `FIRST` among its inputs. It is built for this first stage."""
        own, matrix = self._rows()[1], self.polytope.matrix
        lines = np.concatenate([self.second, len(self.costs) + own])
        polytope = self._of_lines(matrix[own][:, self.second], lines)
        moved, offsets = self._ends(lines)
        # The first stage's part of each row moves to its ends, wherever the row has one.
        ends = np.concatenate(polytope.line_bounds())
        is_set = np.isin(np.arange(len(ends)), moved.row)
        bounds = sparse.csr_array((len(self.second), len(self.first)))
        taken = sparse.vstack([bounds, matrix[own][:, self.first]] * 2, format="csr")
        taken = sparse.csr_array(taken * (np.isfinite(ends) | is_set)[:, None])
        taken.eliminate_zeros()
        inputs = Inputs(
            self.inputs.shapes | {FIRST: (len(self.first),)},
            np.concatenate([self.inputs.defaults, nominal]),
            sparse.hstack([moved, -taken], format="csc"),
            np.where(is_set, offsets, np.nan_to_num(ends, posinf=0, neginf=0)),
        )
        shifted = polytope.with_line_bounds(*(ends - taken @ nominal).reshape(2, -1))
        return type(self)(shifted, self.costs[self.second], inputs, np.arange(0)), lines

    def untied_costs(self) -> Vector:
        """Costs that favour one of any tied first stages, so that no start can decide a tie."""
        sizes = np.abs(self.costs)
        costs = self.costs / (sizes[sizes > 0].min() if sizes.any() else 1)
        own = np.abs(costs[self.first]).clip(min=1)
        costs[self.first] += _TIE_BREAK * own * np.random.default_rng(0).uniform(1, 2, len(own))
        return costs

    def solved_warm(self, costs: Vector, values: Mapping[str, Vector], wanted: int) -> Vector:
        """The first `wanted` variables that minimise `costs`, for each row of `values`.

        It is NaN for a row with no answer, and wherever HiGHS's fixed tolerances would not do.
        """
        rows, inputs, stated = len(values[SCENARIOS]), self.inputs, self.polytope
        if values[SCENARIOS].ndim == 3:
            values = {**values, SCENARIOS: _aligned(values[SCENARIOS])}
        numbers = np.tile(inputs.defaults, (rows, 1))
        numbers[:, inputs.columns(values)] = np.hstack(
            [each.reshape(rows, -1) for each in values.values()]
        )
        moved, both = np.unique(inputs.matrix.indices), np.stack(stated.line_bounds())
        lines = np.unique(moved % both.shape[1])
        bounds = np.tile(both[:, lines], (rows, 1, 1))
        side, line = np.divmod(moved, both.shape[1])
        shifted = inputs.offsets[moved] + (sparse.csr_array(inputs.matrix)[moved] @ numbers.T).T
        bounds[:, side, np.searchsorted(lines, line)] = shifted
        largest = np.abs(shifted).max(1)
        is_plain = ((largest > _SMALL) | (largest == 0)) & (largest < _LARGE)
        found = np.full((rows, wanted), np.nan)
        sizes = np.abs(stated.matrix.data[stated.matrix.data != 0])
        is_plain &= ((sizes > _SMALL) & (sizes < 1 / _SMALL)).all() & (np.abs(costs).max() < _LARGE)
        if is_plain.any() and not stated.integer.any():
            ends = Ends(lines, *with_infinities(bounds[is_plain]).swapaxes(0, 1))
            stated = stated.with_line_bounds(*with_infinities(both))
            found[is_plain] = Highs(stated).run_through(costs, ends, wanted)
        return found

    def uncertain_lines(self) -> Indices:
        return np.unique(
            self.inputs.matrix[:, : self.items].indices % (len(self.inputs.offsets) // 2)
        )

    def stored(self) -> dict[str, Any]:
        arrays = {"costs": torch.tensor(self.costs), "first": torch.tensor(self.first)}
        return {"polytope": self.polytope.stored(), "inputs": self.inputs.stored(), **arrays}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        polytope, inputs = (
            Polytope.from_stored(stored["polytope"]),
            Inputs.from_stored(stored["inputs"]),
        )
        return cls(polytope, stored["costs"].numpy(), inputs, stored["first"].numpy())

    def _rows(self) -> tuple[Indices, Indices]:
        """The constraints that all scenarios share, and those that each has its own of."""
        matrix = self.polytope.matrix
        is_own = abs(matrix[:, self.second]).sum(1) > 0
        is_own |= np.isin(len(self.costs) + np.arange(len(is_own)), self.uncertain_lines())
        return np.flatnonzero(~is_own), np.flatnonzero(is_own)

    def _ends(self, lines: Indices) -> tuple[sparse.coo_array, Vector]:
        ends = np.concatenate([lines, lines + len(self.inputs.offsets) // 2])
        return sparse.csr_array(self.inputs.matrix)[ends].tocoo(), self.inputs.offsets[ends]

    def _of_lines(self, matrix: sparse.csr_array, lines: Indices) -> Polytope:
        count = matrix.shape[1]
        lower, upper = (bounds[lines] for bounds in self.polytope.line_bounds())
        integer = self.polytope.integer[lines[:count]]
        return Polytope(matrix, lower[count:], upper[count:], lower[:count], upper[:count], integer)


def _aligned(scenarios: Vector) -> Vector:
    """Each row's scenarios in the order most like the last row's, which saves pivots."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import.

    scenarios, signs = scenarios.copy(), np.sign(scenarios - scenarios.mean(2, keepdims=True))
    for row in range(1, len(scenarios)):
        order = linear_sum_assignment(signs[row - 1].T @ signs[row], maximize=True)[1]
        scenarios[row], signs[row] = scenarios[row][:, order], signs[row][:, order]
    return scenarios
