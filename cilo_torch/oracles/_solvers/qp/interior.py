"""The sure path: Clarabel's interior-point method, one row at a time."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.qp.form import Form

# A right-hand side this far from the decisions is first left out, as it would cost accuracy.
_FAR = 1e4


class Interior:
    """Clarabel's matrices for one form."""

    def __init__(self, form: Form) -> None:
        self._P, self._A = sparse.triu(form.P, format="csc"), form.A.tocsc()
        self._equalities = form.equalities

    def attempts(self, q: Vector, b: Vector) -> Iterator[tuple[Vector, Vector]]:
        """One row's variables and multipliers, unchecked, under one scaling after another."""
        yield from self._attempts(q, b)
        # Where P is singular, the slightest cost can carry a decision all the way to a constraint.
        if len(ahead := b[b > 0]) and (nearest := ahead.min()) > 1:
            for x, z in self._attempts(q / nearest, b / nearest):
                yield nearest * x, nearest * z

    def _attempts(self, q: Vector, b: Vector) -> Iterator[tuple[Vector, Vector]]:
        import clarabel

        largest, is_near = max(np.abs(q).max(), 1.0), b < _FAR
        scales = dict.fromkeys([largest, largest**0.5, 1.0, 1e-4])
        for kept in [is_near] if is_near.all() else [is_near, np.ones_like(is_near)]:
            A = self._A if kept.all() else self._A[kept]
            cones = [
                clarabel.ZeroConeT(self._equalities),
                clarabel.NonnegativeConeT(A.shape[0] - self._equalities),
            ]
            for scale, is_careful in [(s, careful) for careful in (False, True) for s in scales]:
                settings = clarabel.DefaultSettings()
                settings.verbose, settings.max_threads = False, 1
                settings.tol_gap_abs = settings.tol_gap_rel = 1e-15 if is_careful else 1e-11
                settings.tol_feas = 1e-13 if is_careful else 1e-11
                if is_careful:
                    settings.static_regularization_constant = 1e-12
                    settings.max_step_fraction = 0.9
                    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-20
                P = self._P if scale == 1 else self._P / scale
                found = clarabel.DefaultSolver(P, q / scale, A, b[kept], cones, settings).solve()
                z = np.zeros_like(b)
                z[kept] = found.z
                yield np.array(found.x), scale * z
                if found.status == clarabel.SolverStatus.PrimalInfeasible and scale == largest:
                    break
