"""Which oracles may stand for one that was described."""

import cvxpy as cp
import pytest

from cilo_torch import oracles
from cilo_torch.oracles import describe, require_match

PLAIN = oracles.LinearProgram(bounds=[(0, 1)] * 2, integrality=1)


def with_cuts():
    return PLAIN.with_cuts(lambda w: [([1, 1], 1)] if w.sum() > 1 else [])


def conic():
    price, w = cp.Parameter(2), cp.Variable(2)
    return oracles.from_cvxpy(cp.Problem(cp.Minimize(price @ w), [cp.norm(w) <= 1]), price)


def odd_labels():
    return oracles.ShortestPath([(int, str), (str, float)], int, float)


@pytest.mark.parametrize(
    ("make", "words"), [(with_cuts, "lazy cuts"), (conic, "cvxpy"), (odd_labels, "ShortestPath")]
)
def test_what_could_not_be_stored_must_be_passed_again(make, words):
    stored = describe(make())
    for fitting in (make(), oracles.Pool(make()), oracles.from_function(abs, 2)):
        require_match(stored, fitting)
    with pytest.raises(ValueError, match=f"trained on .*{words}.* is a LinearProgram"):
        require_match(stored, PLAIN)


def test_a_stored_problem_or_your_own_solver_may_be_replaced_by_one_of_its_size():
    for stored in map(describe, (oracles.Simplex(2), oracles.from_function(abs, 2))):
        require_match(stored, PLAIN)
        with pytest.raises(ValueError, match=r"trained with dim=2.* has dim=3"):
            require_match(stored, oracles.Simplex(3))
