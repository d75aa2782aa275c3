"""Saying, in the user's own names and numbers, why a problem has no answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cilo_torch._kernel import Indices
from cilo_torch.oracles._solvers.lp.polytope import Polytope, Vector


@dataclass(frozen=True)
class Wording:
    """It pickles, so the functions that give names must pickle too.

    Attributes:
        stated: The problem as the user wrote it.
        rows: The place in it of each row that solvers see.
    """

    stated: Polytope
    rows: Indices
    variable_name: Callable[[int], str]
    row_names: list[str] | None

    def row_name(self, row: int) -> str:
        stated = int(self.rows[row])
        return f"constraint {stated}" if self.row_names is None else self.row_names[row]

    def variable_names(self, places: Indices) -> list[str]:
        return [*map(self.variable_name, places.tolist())]

    def line_name(self, line: int) -> str:
        count = len(self.stated.lower)
        return self.variable_name(line) if line < count else self.row_name(line - count)

    def conflict(self, rows: list[int] | None) -> str:
        """Why a set is empty. With None, it is for lack of whole numbers."""
        if rows is None:
            return "fractions satisfy its constraints, but no whole numbers do"
        names = [] if self.row_names is None else [*map(self.row_name, rows[:8])]
        listed = ", ".join(names) + ", …" * (len(rows) > 8) if names else "all the constraints"
        return f"no values within the variables' bounds satisfy {listed}"

    def badly_scaled(self, units: Vector, rows: list[int]) -> ValueError:
        """Blames the largest coefficient of whichever of these rows is the most uneven."""
        advice = (
            "Make it as small as the model allows, give the variables tight bounds, or write the "
            "problem in other units"
        )
        scaled = self.stated.with_rows(self.rows).in_units(units)
        if not scaled.matrix.nnz:
            return ValueError("the problem's bounds differ too much in size to solve it reliably")
        smallest, largest = scaled.row_extremes()
        is_suspect = np.isin(np.arange(len(largest)), rows) | (not rows)
        row = int((largest / smallest * is_suspect).argmax())
        column = int(abs(scaled.matrix[[row]]).argmax())
        value = self.stated.matrix[self.rows[row], column]
        return ValueError(
            f"the problem cannot be solved reliably, because its numbers differ too much in size: "
            f"the coefficient {value:g} of {self.variable_name(column)} in {self.row_name(row)} "
            f"hides smaller amounts within the solver's tolerances. {advice}"
        )
