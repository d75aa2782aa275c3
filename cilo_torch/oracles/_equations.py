"""An oracle's equations, as lifted costs under which its decisions probably tie."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from cilo_torch.oracles._base import Oracle


def tying_families(oracle: "Oracle", width: int) -> list[sparse.csr_array]:
    """A constant cost, then the equations that hold for the predicted variables alone."""
    families = [sparse.csr_array(np.ones((1, oracle.dim)))]
    if oracle._cost_map is None:
        families += [sparse.csr_array(rows, copy=True) for rows in oracle._equations()]
    elif oracle._picked is not None:
        families += [
            _within(sparse.csr_array(rows), oracle._picked) for rows in oracle._equations()
        ]
    for family in families:
        family.resize((family.shape[0], width))
    return [family for family in families if family.nnz]


def _within(rows: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """The rows that have no entry outside these columns."""
    inside = sparse.csr_array(rows[:, columns])
    return inside[np.diff(inside.indptr) == np.diff(rows.indptr)]
