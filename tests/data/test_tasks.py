import pytest
import torch
from torch.testing import assert_close

from cilo_torch import data, metrics


def least_squares_regret(task):
    design, new = (torch.nn.functional.pad(x, (0, 1), value=1) for x, _ in (task.train, task.test))
    weights = torch.linalg.lstsq(design.double(), task.train[1].double()).solution
    return metrics.Regret(task.oracle)(new.double() @ weights, task.test[1]).item()


@pytest.mark.parametrize("make", [data.hinge, data.planted, data.polynomial, data.missing_features])
def test_a_seed_fixes_the_draw(make):
    first, again, other = (make(40, test_rows=7, seed=seed) for seed in (1, 1, 2))
    assert [len(split[1]) for split in (first.train, first.val, first.test)] == [40, 10, 7]
    assert torch.equal(first.train[1], again.train[1])
    assert not torch.equal(first.train[1], other.train[1])


@pytest.mark.parametrize(("degree", "noise", "published"), [(1, 0.5, 0.156), (6, 0, 0.0691)])
def test_polynomial_is_as_hard_as_elmachtoub_and_grigas_found(degree, noise, published):
    tasks = (
        data.polynomial(degree=degree, noise=noise, test_rows=2000, seed=seed) for seed in range(51)
    )
    regrets = sorted(map(least_squares_regret, tasks))
    assert regrets[25] == pytest.approx(published, rel=0.15)


def test_tasks_are_linear_where_they_say_so():
    assert (
        least_squares_regret(data.hinge(slope=-4)) < 1e-3 < 0.2 < least_squares_regret(data.hinge())
    )
    assert least_squares_regret(data.missing_features(seen=31)) < 1e-6


def test_one_of_the_planted_paths_is_always_best():
    task = data.planted()
    features, expected = task.test
    assert_close(task.oracle.value(expected), 8 * (4 * features[:, 5]).clamp(max=2))


def test_each_row_of_the_hinge_has_its_own_bounds():
    task = data.hinge_bounds(4000, test_rows=50)
    features, _, given = task.train
    lower, width = given["lower"], given["upper"] - given["lower"]
    assert_close(
        torch.stack([*lower.aminmax(), *width.aminmax()]).float(),
        torch.tensor([-2, 1, 0.5, 2]),
        atol=0.01,
        rtol=0,
    )
    assert torch.cat([features, lower, width], 1).T.corrcoef().triu(1).abs().max() < 0.06
    _, costs, given = task.test
    assert_close(
        task.oracle(costs, given), torch.where(costs < 0, given["upper"], given["lower"]).float()
    )


def test_trips_join_every_pair_of_the_two_corners():
    *_, given = data.trips(400, test_rows=1).train
    pairs = set(zip(given["source"].tolist(), given["target"].tolist(), strict=True))
    assert pairs == {(source, target) for source in (0, 1, 5, 6) for target in (18, 19, 23, 24)}
