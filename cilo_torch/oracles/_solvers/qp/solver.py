"""Scaling a batch of quadratic programs, and trying each solver until an answer passes."""

from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._contract.hull import Lines
from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.qp.active_set import ActiveSet
from cilo_torch.oracles._solvers.qp.form import Form
from cilo_torch.oracles._solvers.qp.interior import Interior

_MOST_FORMS = 8
# It stands for a bound that only other rows have.
_NO_BOUND = 1e20


class QuadraticSolver:
    """Minimises ½x·Px + q·x, for a positive semidefinite P, under each row's constraints."""

    def __init__(self, P: sparse.csr_array) -> None:
        self._size = abs(P).max()
        self._P = P / self._size
        self._forms: dict[bytes, tuple[Form, Vector, ActiveSet, Interior]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_forms": {}}

    def solve(self, q: Vector, lines: Lines) -> Vector:
        """Each row's best variables, or NaN if no answer passed the check."""
        matrix, lower, upper = lines
        lower, upper = (np.broadcast_to(b, (len(q), b.shape[-1])) for b in (lower, upper))
        is_equal = (lower == upper).all(0)
        kinds = np.stack([is_equal, *(~is_equal & np.isfinite(b).any(0) for b in (upper, lower))])
        form, norms, active_set, interior = self._form(matrix, kinds)
        b = np.hstack([upper[:, kinds[0]], upper[:, kinds[1]], -lower[:, kinds[2]]]) / norms
        radius = _radius(q / self._size, b, form.equalities)
        q, b = q / (self._size * radius), (b / radius).clip(max=_NO_BOUND)
        least, most = (bounds[:, : q.shape[1]] / radius for bounds in (lower, upper))

        def checked(rows: Any, x: Vector, z: Vector) -> Vector:
            # A variable at its bound is put exactly there, since its cost may be huge.
            x = np.where(x < least[rows] + 1e-12, least[rows], x)
            x = np.where(x > most[rows] - 1e-12, most[rows], x)
            with np.errstate(all="ignore"):
                return np.where(form.is_solved(q[rows], b[rows], x, z)[:, None], x, np.nan)

        found = np.full_like(q, np.nan)
        if active_set.is_suitable:
            found = checked(slice(None), *active_set.solve(q, b))
        for row in np.flatnonzero(np.isnan(found).any(1)):
            for x, z in interior.attempts(q[row], b[row]):
                found[row] = checked([row], x[None], z[None])
                if not np.isnan(found[row]).any():
                    break
        return found * radius + 0.0  # Adding zero turns −0 into 0.

    def _form(self, matrix: Any, kinds: np.ndarray) -> tuple[Form, Vector, ActiveSet, Interior]:
        matrix = matrix.tocsr()
        key = b"".join(a.tobytes() for a in (kinds, matrix.data, matrix.indices, matrix.indptr))
        if (parts := self._forms.get(key)) is None:
            lines = sparse.vstack([sparse.eye_array(matrix.shape[1]), matrix], format="csr")
            A = sparse.vstack([lines[kinds[0]], lines[kinds[1]], -lines[kinds[2]]])
            norms = abs(A).max(axis=1).toarray().ravel()
            norms[norms == 0] = 1
            form = Form(self._P, sparse.csr_array(A * (1 / norms[:, None])), int(kinds[0].sum()))
            if len(self._forms) >= _MOST_FORMS:
                self._forms = {}
            self._forms[key] = parts = form, norms, ActiveSet(form), Interior(form)
        return parts


def _radius(q: Vector, b: Vector, equalities: int) -> Vector:
    """The likely size of each row's decisions, (rows, 1), as a power of two."""
    # Constraints that exclude zero say how large a decision must be. Failing those, it grows
    # until the quadratic term outweighs the costs, or until it meets the nearest constraint.
    forced = np.hstack([np.abs(b[:, :equalities]), -b[:, equalities:]]).max(1)
    stops = np.column_stack([b, np.abs(q).max(1)])
    nearest = np.where(stops > 0, stops, np.inf).min(1)
    radius = np.where(forced > 0, forced, np.where(np.isfinite(nearest), nearest, 1.0))
    return np.exp2(np.log2(radius).round())[:, None]
