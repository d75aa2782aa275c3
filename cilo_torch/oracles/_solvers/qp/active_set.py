"""The quick path: Moreau's active-set method, on many rows at once."""

import threading
from typing import Any

import numpy as np
from scipy import sparse

from cilo_torch.oracles._solvers.lp.polytope import Vector
from cilo_torch.oracles._solvers.qp.form import Form

_MOST_ROWS = 32
# The method needs a positive definite P. Any other gets this multiple of the identity added.
_RIDGE = 1e-5
# The method is dense, so past these numbers of variables an interior-point method is quicker.
_MOST_DEFINITE, _MOST_SINGULAR = 250, 64


class ActiveSet:
    """Moreau's solvers for one form. Its interior-point method would hang in a forked worker."""

    def __init__(self, form: Form) -> None:
        self.form, count = form, form.P.shape[0]
        is_definite = count <= _MOST_DEFINITE and np.linalg.eigvalsh(form.P.toarray())[0] > 1e-8
        self.is_suitable = is_definite or count <= _MOST_SINGULAR
        self._ridge = 0.0 if is_definite else _RIDGE
        self._solvers: dict[tuple[int, int], Any] = {}

    def solve(self, q: Vector, b: Vector) -> tuple[Vector, Vector]:
        """Each row's variables and multipliers, unchecked."""
        x, z, start = np.zeros_like(q), np.zeros_like(b), 0
        while start < len(q):
            # A solver is built for one number of rows, and a few powers of two make up any batch.
            size = min(_MOST_ROWS, 1 << ((len(q) - start).bit_length() - 1))
            rows, solver = slice(start, start + size), self._solver(size)
            found = solver.solve(q[rows], b[rows])
            if self._ridge:  # Centred on the first answer, the ridge hardly moves the second.
                found = solver.solve(q[rows] - self._ridge * np.nan_to_num(found.x), b[rows])
            x[rows], z[rows], start = found.x, found.z, start + size
        return x, z

    def _solver(self, size: int) -> Any:
        import moreau

        if (key := (threading.get_ident(), size)) not in self._solvers:
            A, equalities = self.form.A, self.form.equalities
            P = sparse.csr_array(self.form.P + self._ridge * sparse.eye_array(A.shape[1]))
            cones = moreau.Cones(
                num_zero_cones=equalities, num_nonneg_cones=A.shape[0] - equalities
            )
            settings = moreau.Settings(
                solver="active_set",
                device="cpu",
                batch_size=size,
                active_set_settings=moreau.ActiveSetSettings(primal_tol=1e-12),
            )
            solver = moreau.CompiledSolver(
                *A.shape[::-1], P.indptr, P.indices, A.indptr, A.indices, cones, settings
            )
            solver.setup(P.data, A.data)
            self._solvers[key] = solver
        return self._solvers[key]
