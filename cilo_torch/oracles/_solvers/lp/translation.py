"""From the values in `given` to bounds on the tidy, rescaled problem that solvers see."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.ends import Ends
from cilo_torch.oracles._solvers.lp.inputs import Inputs, ends_of
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector, with_infinities
from cilo_torch.oracles._solvers.lp.wording import Wording


class Translation:
    """For one choice of names. A constraint on one variable is a bound of that variable here.

    Args:
        scaled: The problem that solvers see, whose variables are the user's over `units`.
        also: Lines to include even if no name moves them.
    """

    def __init__(
        self,
        inputs: Inputs,
        names: tuple[str, ...],
        wording: Wording,
        scaled: Polytope,
        units: Vector,
        also: Indices,
    ) -> None:
        self.inputs, self.columns = inputs, inputs.columns(names)
        stated, count = wording.stated, len(units)
        moved = np.unique(inputs.matrix[:, self.columns].indices)
        dependence, others = sparse.csr_array(inputs.matrix)[moved], inputs.defaults.copy()
        others[self.columns] = 0
        self.matrix = dependence[:, self.columns]
        self.offsets = (inputs.offsets[moved] + dependence @ others)[:, None]
        self.must_be_finite = np.isfinite(with_infinities(ends_of(stated)[moved]))[:, None]

        # Where each stated line went, and what its ends are divided by on the way.
        matrix = stated.canonical_matrix()
        targets, divisors = np.full(count + matrix.shape[0], -1), np.ones(count + matrix.shape[0])
        targets[:count], divisors[:count] = np.arange(count), units
        in_units = replace(stated, matrix=sparse.csr_array(matrix * units)).with_rows(wording.rows)
        targets[count + wording.rows] = count + np.arange(len(wording.rows))
        divisors[count + wording.rows] = in_units.row_extremes()[1] / scaled.row_extremes()[1]
        singles = np.flatnonzero(np.diff(matrix.indptr) == 1)
        variables, factors = (
            part[matrix.indptr[singles]] for part in (matrix.indices, matrix.data)
        )
        targets[count + singles], divisors[count + singles] = variables, factors * units[variables]

        sides, lines = np.divmod(moved, len(targets))
        self.divisors = divisors[lines, None]
        self.lines = np.union1d(targets[lines], also).astype(np.int64)
        places = np.searchsorted(self.lines, targets[lines])
        is_upper = (sides == 1) != (divisors[lines] < 0)
        self.sources = [_layers(np.flatnonzero(is_upper == side), places) for side in (0, 1)]

        # What the other ends still demand of those lines.
        ends = ends_of(stated)
        ends[moved] = np.where(sides == 1, np.inf, -np.inf)
        rest = stated.with_line_bounds(*ends.reshape(2, -1)).normalized(wording.variable_name)
        rest = rest.with_rows(wording.rows).in_units(units)
        self.rest = np.stack(rest.line_bounds())[:, self.lines, None]

    def ends(self, values: Vector) -> Ends:
        """For (rows, entries) values, in the order of the names."""
        stated = with_infinities(self.offsets + self.matrix @ values.T)
        self._refuse_lost_bounds(stated)
        stated /= self.divisors
        bounds = np.repeat(self.rest, len(values), 2)
        for bound, layers, tighter in zip(
            bounds, self.sources, (np.maximum, np.minimum), strict=True
        ):
            for sources, places in layers:
                bound[places] = tighter(bound[places], stated[sources])
        lower, upper = bounds
        if (crossed := lower > upper).any():  # By rounding alone, they still meet.
            lower = np.where(crossed & np.isclose(lower, upper, rtol=1e-12, atol=0), upper, lower)
        return Ends(self.lines, np.ascontiguousarray(lower.T), np.ascontiguousarray(upper.T))

    def _refuse_lost_bounds(self, stated: Vector) -> None:
        """The directions in which the set is open were found once, so no row may add one."""
        is_lost = np.isnan(stated) | (np.isinf(stated) & self.must_be_finite)
        for row, end in np.argwhere(is_lost.T)[:1] if is_lost.any() else ():
            name = self.inputs.name_at(self.columns[self.matrix[[end]].indices[0]])
            raise ValueError(
                f"given[{name!r}] is infinite in row {row}, where the problem was built with a "
                "finite value. Build it without that bound, or give a finite one"
            )


def _layers(sources: Indices, places: Indices) -> list[tuple[Indices, Indices]]:
    """The sources in groups, within each of which no two go to one place."""
    layers = []
    while len(sources):
        targets, first = np.unique(places[sources], return_index=True)
        layers.append((sources[first], targets))
        sources = np.delete(sources, first)
    return layers
