"""An oracle's equations, as lifted costs under which its decisions probably tie."""

import numpy as np
from scipy import sparse


def tying_families(
    equations: list[sparse.sparray], picked: np.ndarray | None, dim: int, width: int
) -> list[sparse.csr_array]:
    """A constant cost, then the equations that hold for the `picked` variables alone."""
    families = [sparse.csr_array(np.ones((1, dim)))]
    for equation in equations:
        rows = sparse.csr_array(equation, copy=True)
        families.append(rows if picked is None else _within(rows, picked))
    for family in families:
        family.resize((family.shape[0], width))
    return [family for family in families if family.nnz]


def _within(rows: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """The rows that have no entry outside these columns."""
    inside = sparse.csr_array(rows[:, columns])
    return inside[np.diff(inside.indptr) == np.diff(rows.indptr)]
