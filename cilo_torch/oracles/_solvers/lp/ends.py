"""The bounds and right-hand sides in which rows of costs differ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector


@dataclass(frozen=True)
class Ends:
    """Each row's own bounds on some lines. A line is a variable or, after those, a constraint.

    Attributes:
        lower: (rows, lines), and so is `upper`.
    """

    lines: Indices
    lower: Vector
    upper: Vector

    def __getitem__(self, rows: Any) -> "Ends":
        return Ends(self.lines, self.lower[rows], self.upper[rows])

    def crossed(self) -> NDArray[np.bool_]:
        return (self.lower > self.upper) | (self.lower == np.inf) | (self.upper == -np.inf)

    def spread(self, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
        """The bounds of the first lines for each row, from the ones that all rows share."""
        inside = self.lines < len(lower)
        whole = np.repeat(np.stack([lower, upper])[:, None], len(self.lower), 1)
        whole[:, :, self.lines[inside]] = self.lower[:, inside], self.upper[:, inside]
        return whole[0], whole[1]

    def set_of(self, row: int, shared: Polytope) -> Polytope:
        lower, upper = self[[row]].spread(*shared.line_bounds())
        return shared.with_line_bounds(lower[0], upper[0])

    def variables_of(self, shared: Polytope) -> Polytope:
        """With the variables' bounds as (rows, variables)."""
        lower, upper = self.spread(shared.lower, shared.upper)
        return replace(shared, lower=lower, upper=upper)
